"""A signal's handler, and whoever catches what it raises, finds a change whole or absent."""

import asyncio
import copy
import faulthandler
import itertools
import signal
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import majorant as mj
from majorant._interrupts import uninterrupted

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX signals")


def mixed():
    return [np.zeros(6)[::2], np.zeros((2, 2), np.float32)]


SUBJECTS = {
    "plain": lambda: mj.Adam(np.zeros(3), 1.0),
    "tracked": lambda: mj.AMSGrad(mixed(), 1.0, track=True),
    "threads": lambda: mj.Adam(np.zeros(20_000), 1.0, track=True),
    "recorded": lambda: mj.Adam(mixed(), 1.0, record=True, domain=mj.Ball(0.5)),
    "boxed": lambda: mj.RMSProp(mixed(), 1.0, domain=mj.Box(-0.1, 0.1)),
    "dense": lambda: mj.FullRMSProp(mixed(), 1.0, record=True, domain=mj.Ball(0.5)),
    "shampoo": lambda: mj.Shampoo(np.zeros((2, 2)), 1.0, track=True),
    "last": lambda: mj.LastIterate(mj.Adam, mixed(), np.ones(9), domain=mj.Ball(0.5), record=True),
}


def stepper(optimizer):
    grads = [np.arange(1, p.size + 1, dtype=p.dtype).reshape(p.shape) for p in optimizer.params]
    return partial(optimizer.step, grads)


def contents(optimizer):
    state = {key: np.asarray(value).tobytes() for key, value in optimizer.state_dict().items()}
    return [param.tobytes() for param in optimizer.params], state


def started(name, steps=1):
    optimizer = SUBJECTS[name]()
    for _ in range(steps):
        stepper(optimizer)()
    return optimizer


@contextmanager
def handling(number, handler):
    before = signal.signal(number, handler)
    try:
        yield
        assert signal.getsignal(number) is handler
        assert signal.getsignal(signal.SIGINT) is interrupt_handler
    finally:
        signal.signal(number, before)


interrupt_handler = signal.getsignal(signal.SIGINT)


def signalled_at(line, action):
    """Send SIGTERM just before that many lines have run. Returns whether there were so many."""
    lines, before = itertools.count(), sys.gettrace()

    def trace(_frame, event, _argument):
        if event == "line" and next(lines) == line:
            signal.raise_signal(signal.SIGTERM)
        return trace

    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(before)
    return next(lines) > line


def outcomes_at_every_line(make, change, look):
    """Check each line of `change(make())`, and return how often it was whole and absent."""
    subject = make()
    absent = look(subject)
    change(subject)()
    whole, seen, outcomes = look(subject), [], []

    def handler(*_):
        seen.append(look(subject))  # As a handler that saves a checkpoint does.
        raise SystemExit

    with handling(signal.SIGTERM, handler):
        for line in itertools.count():
            subject = make()
            try:
                with np.errstate():
                    assert not signalled_at(line, change(subject)), "the signal was swallowed"
                break
            except SystemExit:
                assert seen.pop() == look(subject)
            outcomes.append([absent, whole].index(look(subject)))
            if not outcomes[-1]:
                change(subject)()
                assert look(subject) == whole
    return set(outcomes)


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_step_is_whole_or_absent_at_every_line(name, monkeypatch):
    monkeypatch.setattr("majorant._team._CLOSE_SECONDS", 0)  # So that each run has the same lines.
    assert outcomes_at_every_line(partial(started, name), stepper, contents) == {0, 1}


@pytest.mark.parametrize("name", ["recorded", "shampoo", "last"])
def test_loading_is_whole_or_absent_at_every_line(name):
    state = started(name, 2).state_dict()

    def loader(optimizer):
        return partial(optimizer.load_state_dict, state)

    assert outcomes_at_every_line(SUBJECTS[name], loader, contents) == {0, 1}


@pytest.mark.parametrize("kind", [mj.EnvelopeStream, mj.VariationStream])
def test_a_stream_takes_a_term_whole_or_not_at_all(kind):
    def make():
        stream = kind(diagonal=True)
        stream.update([1.0, 2.0])
        return stream

    def look(stream):
        return stream.steps, copy.copy(stream).update([2.0, 1.5]).tolist()

    assert outcomes_at_every_line(make, lambda s: partial(s.update, [3.0, 1.0]), look) == {0, 1}


def is_free(lock):
    answers = []
    thread = threading.Thread(
        target=lambda: answers.append(lock.acquire(False) and not lock.release())
    )
    thread.start()
    thread.join()
    return answers[0]


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_timer_that_raises_leaves_an_unbroken_run(name):
    expected = [contents(started(name, steps)) for steps in range(9)]
    random, errors = np.random.default_rng(0), np.geterr()
    with handling(signal.SIGALRM, signal.default_int_handler):
        for delay in 10 ** random.uniform(-5.5, -3, 60):
            optimizer = started(name)
            step = stepper(optimizer)
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(7):
                    step()
                for _ in range(10_000):
                    time.sleep(1e-3)
            assert contents(optimizer) == expected[optimizer.state_dict()["steps"]]
            assert is_free(getattr(optimizer, "optimizer", optimizer)._lock)
            assert np.geterr() == errors


def test_every_held_signal_is_handled_once_and_afterwards():
    events = []

    def handler(number, _frame):
        events.append(number)
        raise TimeoutError

    def action():
        signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGTERM)
        events.append("done")

    with handling(signal.SIGTERM, handler), handling(signal.SIGUSR1, handler):
        with pytest.raises(TimeoutError):
            uninterrupted(action)
        assert events == ["done", signal.SIGUSR1, signal.SIGTERM]


def test_asyncio_hears_a_held_signal_once():
    async def main():
        heard, loop = [], asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGUSR1, heard.append, 1)
        uninterrupted(signal.raise_signal, signal.SIGUSR1)
        await asyncio.sleep(0.02)
        return heard

    assert asyncio.run(main()) == [1]


def test_a_handler_that_is_chained_in_c_stays(tmp_path):
    heard = []
    with (
        handling(signal.SIGUSR1, lambda *_: heard.append(1)),
        (tmp_path / "dump").open("w") as dump,
    ):
        faulthandler.register(signal.SIGUSR1, dump, chain=True)
        started("recorded")
        signal.raise_signal(signal.SIGUSR1)
        faulthandler.unregister(signal.SIGUSR1)
    assert heard == [1]
    assert "test_a_handler_that_is_chained" in (tmp_path / "dump").read_text()


def test_numpy_set_to_raise_cannot_stop_a_step_partway():
    theta = np.zeros(2)
    optimizer = mj.LastIterate(mj.SGD, theta, np.ones(3), domain=mj.Ball(1.0))
    with np.errstate(all="raise"):
        optimizer.step(np.array([3.0, 1e-310]))
    assert theta == pytest.approx([-2 / 3, 0])

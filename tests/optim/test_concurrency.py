"""Steps from several threads, and in forked children. Each test has a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, threading
import numpy as np
import majorant as mj

SIZE = 300_001

def train(seed, steps=30):
    theta, grad = np.zeros(SIZE), np.random.default_rng(seed).standard_normal(SIZE)
    opt = mj.Adam(theta, track=True)
    for t in range(steps):
        opt.step(grad * np.cos(t))
    return theta, opt

def in_threads(*functions):
    threads = [threading.Thread(target=function) for function in functions]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

def in_child(check):
    if (pid := os.fork()) == 0:
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")


def output_of(script, threads=4):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    environment = os.environ | {"NUMBA_NUM_THREADS": str(threads)}
    run = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


def test_optimizers_in_separate_threads_match_a_serial_run():
    script = """
        together = {}
        in_threads(*(lambda k=k: together.update({k: train(k)[0]}) for k in range(6)))
        print(*(np.array_equal(together[seed], train(seed)[0]) for seed in range(6)))
    """
    assert output_of(script) == ["True"] * 6


def test_steps_of_one_optimizer_from_several_threads_are_all_taken():
    script = """
        theta = np.zeros(2 * SIZE)[::2]
        opt = mj.SGD(theta, lr=1, track=True)
        grads = [np.full(SIZE, k) for k in (1.0, 2.0, 3.0)]
        in_threads(*(lambda g=g: [opt.step(g) for _ in range(50)] for g in grads))
        print(opt.steps, theta.min(), theta.max(), opt.energy / SIZE)
    """
    assert output_of(script) == ["150", "-300.0", "-300.0", "700.0"]


def test_results_do_not_depend_on_the_number_of_threads():
    script = """
        import hashlib
        theta, opt = train(0)
        print(hashlib.sha256(theta).hexdigest(), opt.variation, opt.energy)
        print(threading.active_count())
    """
    one, seven = output_of(script, threads=1), output_of(script, threads=7)
    assert one[:2] == seven[:2]
    assert float(one[2]) == pytest.approx(float(seven[2]), rel=1e-12)
    assert (one[3], seven[3]) == ("1", "7")


@needs_fork
def test_a_forked_child_steps_with_threads_of_its_own():
    script = """
        expected, _ = train(0)
        matches = lambda: np.array_equal(train(0)[0], expected)
        print(in_child(lambda: matches() and threading.active_count() > 1), matches())
    """
    assert output_of(script) == ["0", "True"]


@needs_fork
def test_a_fork_during_another_threads_step_gets_whole_state():
    script = """
        theta, grad, done = np.zeros(SIZE), np.ones(SIZE), threading.Event()
        opt = mj.SGD(theta, lr=1)

        def keep_stepping():
            while not done.wait(1e-4):
                opt.step(grad)

        def step_and_check():
            opt.step(grad)
            return (theta == -opt.steps).all()

        def keep_forking():
            print(*(in_child(step_and_check) for _ in range(20)))
            done.set()

        opt.step(grad)
        in_threads(keep_stepping, keep_forking)
    """
    assert output_of(script) == ["0"] * 20


def test_a_thread_may_step_after_the_main_thread_has_ended():
    script = """
        def late():
            threading.main_thread().join()
            print(train(0)[1].steps)
        threading.Thread(target=late).start()
    """
    assert output_of(script) == ["30"]


@needs_fork
def test_a_fork_while_other_threads_build_their_first_optimizers():
    script = """
        threads = [threading.Thread(target=train, args=(seed, 1)) for seed in range(2)]
        for thread in threads:
            thread.start()
        print(*(in_child(lambda: train(0, 1)[1].steps == 1) for _ in range(3)))
    """
    assert output_of(script) == ["0"] * 3


@needs_fork
def test_a_schedule_may_wait_for_a_thread_that_forks():
    script = """
        def schedule(step):
            in_threads(lambda: print(in_child(lambda: True)))
            return 1.0
        mj.SGD(np.zeros(1), schedule).step(np.ones(1))
    """
    assert output_of(script) == ["0"]


def test_steps_go_on_when_no_thread_can_start():
    script = """
        def refuse(thread):
            raise RuntimeError("can't start new thread")
        threading.Thread.start = refuse
        print(train(0, 1)[0].all())
    """
    assert output_of(script) == ["True"]

"""A subject runs in a worker: whatever it does there, and wherever it was defined."""

import ctypes
import importlib
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

import majorant_verify
from majorant_verify.checking import checker
from majorant_verify.commands.app import app
from majorant_verify.workers import serving
from majorant_verify.workers.journal import watched
from majorant_verify.workers.worker import Lost, Worker
from zoo import plain

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs signals, libc and /proc")

check = partial(majorant_verify.check, spec="sgd", seed=0, out=False, dtypes="float64")

MINE = """
import os
FACTOR = 1
class Descent:
    def __init__(self, params, lr):
        self.params, self.lr = params, lr
    def step(self, grads):
        for p, g in zip(self.params, grads):
            p -= FACTOR * self.lr * g
"""


def on_empty_tensors(action):
    class Subject(plain.SGD):
        def step(self, grads):
            if not all(g.size for g in grads):
                action()
            super().step(grads)

    return Subject


@pytest.mark.parametrize(
    ("action", "label"),
    [
        (lambda: os._exit(0), "Exit: the process ended with status 0"),
        (lambda: ctypes.string_at(0), "Crash: the process was ended by SIGSEGV"),
        (lambda: threading.Event().wait(), "Hang: a call had not returned after 1 s"),
        (lambda: sum(range(10**15)), "Hang: a call had not returned after 1 s"),
    ],
    ids=["exit", "crash", "deadlock", "loop in C"],
)
def test_a_death_is_a_finding_with_its_input_and_the_run_goes_on(action, label, monkeypatch):
    monkeypatch.setattr(checker, "SHRINK_SECONDS", 0)
    timeout = {"timeout": 1} if "Hang" in label else {}
    report = check(on_empty_tensors(action), checks=["empty", "resume"], refuses="empty", **timeout)
    assert report.verdicts == {"empty": "violated", "resume": "holds"}
    [failure] = report.failures
    assert failure.mismatch.failure.label == label
    assert not all(tensor.size for tensor in failure.trial.tensors)
    assert ("in step" in report.log) == ("Crash" in label)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield tmp_path / "mine.py"
    sys.modules.pop("mine", None)


def test_a_death_is_shrunk_and_replayed_until_it_is_mended(mine, monkeypatch):
    monkeypatch.setattr(checker, "SHRINK_SECONDS", 0.3)
    mine.write_text(f"{MINE}        os._exit(7)")
    [failure] = check("mine:Descent", checks="shapes", out=None).failures
    assert failure.steps == 1
    assert subprocess.run([sys.executable, failure.script]).returncode == 7
    replay = partial(CliRunner().invoke, app, ["replay", str(failure.counterexample)])
    assert ((run := replay()).exit_code, "status 7" in run.output) == (1, True)
    mine.write_text(MINE)
    assert replay().exit_code == 0


def test_the_worker_has_the_code_as_the_caller_has_it_now(mine, monkeypatch):
    mine.write_text(MINE)
    module, quick = importlib.import_module("mine"), partial(check, checks="shapes")
    assert quick(module.Descent).ok
    module.FACTOR = 2
    assert not quick(module.Descent).ok
    mine.write_text(MINE.replace("-=", "+=  "))
    assert not quick(importlib.reload(module).Descent).ok

    def mended(self, grads):
        for p, g in zip(self.params, grads, strict=True):
            p -= self.lr * g

    monkeypatch.setattr(module.Descent, "step", mended)
    report = quick(module.Descent)
    assert (report.ok, "Descent.step was patched" in str(report)) == (True, True)


def test_what_cannot_be_sent_runs_here_and_the_report_says_so():
    lock = threading.Lock()
    report = check(on_empty_tensors(lock.locked), checks="empty")
    assert (report.ok, "It ran in this process" in str(report)) == (True, True)


def test_what_a_subject_prints_goes_to_the_log_of_a_worker_that_is_reused(tmp_path, capfd):
    def chatter():
        ctypes.CDLL(None).puts(b"from C")
        print(os.getpid(), repr(sys.stdin.read()), file=sys.stderr)

    first, second = (check(on_empty_tensors(chatter), checks="empty", out=tmp_path) for _ in "12")
    assert (first.ok, first.log, capfd.readouterr()) == (True, second.log, ("", ""))
    assert ("from C\n" in first.log, f"{os.getpid()} " in first.log) == (True, False)
    assert first.log in (tmp_path / "output.log").read_text("utf-8")
    assert check(plain.SGD, checks="empty", out=tmp_path).ok
    assert not (tmp_path / "output.log").exists()


def test_a_factory_that_exits_does_not_end_the_search_for_its_library(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(checker, "SHRINK_SECONDS", 0)
    assert "status 3" in str(check(lambda params, lr: os._exit(3), checks="empty"))


def stopped_then_slow():
    with watched(None):
        subprocess.Popen(["sh", "-c", f"sleep 1.5; kill -CONT {os.getpid()}"])
        os.kill(os.getpid(), signal.SIGSTOP)
    for _ in range(6):
        with watched(None):
            time.sleep(0.25)


def stammer():
    answers = sys._getframe(2).f_locals["answers"]
    answers.write(serving.ANSWER + b"\x80\x05B\xff\x00\x00\x00the start of an answer")
    answers.flush()
    os._exit(0)


def test_only_one_call_and_only_time_in_which_it_could_run_counts_towards_the_timeout():
    worker = Worker()
    assert worker.call(stopped_then_slow, 1, bytearray()) is None
    with pytest.raises(Lost, match="Exit"):
        worker.call(stammer, 1, bytearray())


@pytest.mark.parametrize("ending", [None, "SIGINT", "SIGKILL"])
def test_a_script_needs_no_guard_and_leaves_no_process(ending, tmp_path):
    (tmp_path / "script.py").write_text(
        f"{MINE}        open('pid', 'w').write(str(os.getpid()))\n"
        f"        {'sum(range(10**15))' if ending else ''}\n"
        "import majorant_verify, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "report = majorant_verify.check(Descent, 'sgd', checks='shapes', out=False)\n"
        "print(report.ok, report.warnings)"
    )
    command, pid = [sys.executable, "-W", "error", "script.py"], None
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as script:
        while not pid and script.poll() is None:
            time.sleep(0.05)
            with suppress(OSError, ValueError):
                pid = int((tmp_path / "pid").read_text())
        if ending:
            script.send_signal(getattr(signal, ending))
        printed = script.communicate(timeout=120)
    assert ending or printed == ("True []\n", "")
    status = Path("/proc", (tmp_path / "pid").read_text(), "status")
    with suppress(OSError):  # It is gone.
        for _ in range(1000):
            time.sleep(0.01 * ("zombie" not in status.read_text()))
        assert "zombie" in status.read_text()

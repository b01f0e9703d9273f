"""A process that does jobs, seen from outside. It may hang, exit or crash.

It has pipes of its own: in a `ProcessPoolExecutor` one death loses the work of all. It is not
forked, which JAX and CUDA do not survive, and it does not run `__main__`, which may have no guard.
"""

import os
import pickle
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from typing import Any

from majorant_verify.workers import serving
from majorant_verify.workers.journal import INSIDE, PROGRESS, Journal

_MAIN = f"import sys; sys.path[:] = sys.argv[2:]; from {serving.__name__} import serve; serve()"
_POLL_SECONDS = 0.1
LONGEST_LOG = 2**20


@dataclass
class Lost(Exception):
    """The worker did not answer. The rest is what its journal had."""

    label: str
    """It reads like an exception, whose type is Hang, Exit or Crash."""
    inside: bool
    input: Any
    progress: int

    @property
    def hung(self) -> bool:
        return self.label.startswith("Hang")

    @property
    def killed(self) -> bool:
        """From outside, most likely, as when memory runs out."""
        return self.label.endswith("SIGKILL")


class Worker:
    """Its process starts with the first job, and anew with the first after a loss."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._process: Popen[bytes] | None = None
        self._journal: Journal | None = None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def progress(self) -> int:
        return self._journal.counters[PROGRESS] if self._journal else 0

    def call(self, job: Callable[[], Any], timeout: float, log: bytearray) -> Any:
        """Return or raise what the job does, or raise `Lost`. `log` gets the end of its output."""
        try:
            if not self.alive:
                self._start()
            result, error = pickle.loads(self._awaited(pickle.dumps(job), timeout, log))
        except BaseException:
            self.stop()
            raise
        if error:
            raise error
        return result

    def kill(self) -> None:
        """With whatever it has started. Any thread may call this."""
        if process := self._process:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()

    def stop(self) -> None:
        self.kill()
        self._stack.close()
        if self._process:
            with suppress(OSError), self._process:  # This closes its pipes, and waits for it.
                self._process = None

    def _start(self) -> None:
        self.stop()
        enter = self._stack.enter_context
        self._stack.callback(shutil.rmtree, folder := tempfile.mkdtemp(), ignore_errors=True)
        notes = enter(Path(folder, "journal").open("w+b", buffering=0))  # noqa: SIM115
        self._printed = enter(Path(folder, "log").open("a+b", buffering=0))  # noqa: SIM115
        # Linux ends the process with the thread that made it, so that thread has to last.
        self._journal, self._courier = Journal(notes), enter(ThreadPoolExecutor(1))
        command = [sys.executable, "-u", "-X", "faulthandler", "-c", _MAIN, notes.name, *sys.path]
        self._process = self._courier.submit(
            lambda: Popen(
                command, stdin=PIPE, stdout=PIPE, stderr=self._printed, start_new_session=True
            )
        ).result()

    def _awaited(self, job: bytes, timeout: float, log: bytearray) -> bytes:
        process, journal = self._process, self._journal
        assert process and journal  # noqa: PT018
        journal.clear()
        answer = self._courier.submit(_exchange, process, (sys.path, Path.cwd(), job))
        stalled, before, used = 0.0, [0], 0.0
        while stalled <= timeout and not wait([answer], _POLL_SECONDS).done and self.alive:
            counters, (running, seconds) = journal.counters.tolist(), _usage(process.pid)
            # A wait for a core does not count, and by counting polls nor does a suspended machine.
            spent = min(seconds - used, _POLL_SECONDS) if running else _POLL_SECONDS
            stalled = stalled + spent if counters[INSIDE] and counters == before else 0
            before, used = counters, seconds
            if self._printed.seek(0, os.SEEK_END) > LONGEST_LOG:
                self._drain(log)
        answered = answer.result() if answer.done() else None
        hung = f"Hang: a call had not returned after {timeout:g} s"
        label = "" if answered else hung if stalled > timeout else _ending(process)
        self._drain(log)
        if answered:
            return answered
        self.kill()
        process.wait()
        counters = journal.counters.tolist()
        raise Lost(label, bool(counters[INSIDE]), journal.noted(), counters[PROGRESS])

    def _drain(self, log: bytearray) -> None:
        if size := self._printed.seek(0, os.SEEK_END):
            self._printed.seek(max(size - LONGEST_LOG, 0))
            log += self._printed.read(LONGEST_LOG)
            del log[:-LONGEST_LOG]
            self._printed.truncate(0)


def _exchange(process: Popen[bytes], request: object) -> bytes | None:
    assert process.stdin and process.stdout  # noqa: PT018
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        # Python's start-up may have printed something.
        any(line.endswith(serving.ANSWER) for line in process.stdout)
        return bytes(pickle.load(process.stdout))
    return None


def _usage(pid: int) -> tuple[bool, float]:
    """Whether a process has work for a core, and its CPU time. Only Linux tells."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return fields[0] in b"RTt", (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return False, 0.0


def _ending(process: Popen[bytes]) -> str:
    try:
        status = process.wait(5)
    except TimeoutExpired:
        return "Crash: the process closed its pipes"
    names = {-number: number.name for number in signal.Signals}
    if status in names:
        return f"Crash: the process was ended by {names[status]}"
    return f"Exit: the process ended with status {status}"

"""Does units of work in processes on this machine."""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from majorant_verify.tally import Batch
from majorant_verify.worker import Unit, work

_CONTEXT = multiprocessing.get_context("spawn")

_cases_done: Any = None


class Processes:
    """Each worker is a pool of its own, since a process that dies takes its whole pool with it."""

    def __init__(self, jobs: int, scratch: str) -> None:
        self._jobs, self._scratch = jobs, scratch
        self._idle: list[_Worker] = []
        self._busy: dict[Future[Batch], _Worker] = {}

    def capacity(self) -> int:
        return self._jobs

    def submit(self, unit: Unit) -> Future[Batch]:
        worker = self._idle.pop() if self._idle else _Worker()
        worker.cases_done.value = 0
        try:
            future = worker.pool.submit(_work, unit, self._scratch)
        except BrokenProcessPool:  # It was killed while it had nothing to do.
            return self.submit(unit)
        self._busy[future] = worker
        return future

    def progress(self, future: Future[Batch]) -> int:
        return int(self._busy[future].cases_done.value)

    def collect(self, future: Future[Batch]) -> Batch | None:
        worker = self._busy.pop(future)
        if isinstance(future.exception(), BrokenProcessPool):
            worker.pool.shutdown()
            return None
        self._idle.append(worker)
        return future.result()

    def close(self) -> None:
        for worker in [*self._idle, *self._busy.values()]:
            worker.pool.shutdown()


@contextmanager
def started(jobs: int) -> Iterator[Processes]:
    others = set(multiprocessing.active_children())
    with tempfile.TemporaryDirectory() as scratch:
        processes = Processes(jobs, scratch)
        try:
            yield processes
        finally:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            processes.close()


class _Worker:
    def __init__(self) -> None:
        self.cases_done = _CONTEXT.RawValue("q")
        self.pool = ProcessPoolExecutor(1, _CONTEXT, _start, (self.cases_done,))


def _start(cases_done: Any) -> None:
    global _cases_done
    _cases_done = cases_done
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops the workers.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work(unit: Unit, scratch: str) -> Batch:
    def count_case() -> None:
        _cases_done.value += 1

    return work(unit, scratch, count_case)

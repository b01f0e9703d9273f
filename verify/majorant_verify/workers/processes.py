"""Does units of work in processes on this machine.

Each has a pipe of its own. In a `ProcessPoolExecutor`, one death loses the work of all the others,
and a death in the middle of an answer leaves the pool waiting for ever.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any

from majorant_verify.verifying.tally import Batch
from majorant_verify.verifying.units import Unit, work

_CONTEXT = multiprocessing.get_context("spawn")


class Processes:
    def __init__(self, jobs: int, scratch: str) -> None:
        self._jobs, self._scratch, self._waiters = jobs, scratch, ThreadPoolExecutor(jobs)
        self._workers: list[_Worker] = []
        self._busy: dict[Future[Batch | None], _Worker] = {}

    def capacity(self) -> int:
        return self._jobs

    def submit(self, unit: Unit) -> Future[Batch | None]:
        idle = [w for w in self._workers if w not in self._busy.values() and w.process.is_alive()]
        if not idle:
            self._workers.append(_Worker(self._scratch))
        worker = (idle or self._workers)[-1]
        worker.cases_done.value = 0
        future = self._waiters.submit(worker.do, unit)
        self._busy[future] = worker
        return future

    def progress(self, future: Future[Batch | None]) -> int:
        return int(self._busy[future].cases_done.value)

    def collect(self, future: Future[Batch | None]) -> Batch | None:
        worker = self._busy.pop(future)
        if future.result() is None:
            worker.stop()
            self._workers.remove(worker)
        return future.result()

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
        self._waiters.shutdown()


@contextmanager
def started(jobs: int) -> Iterator[Processes]:
    with tempfile.TemporaryDirectory() as scratch, closing(Processes(jobs, scratch)) as processes:
        yield processes


class _Worker:
    def __init__(self, scratch: str) -> None:
        self.cases_done = _CONTEXT.RawValue("q")
        self._pipe, far_end = _CONTEXT.Pipe()
        # Should an interrupt fall between its start and its listing, a daemon still ends with us.
        arguments = far_end, self.cases_done, scratch
        self.process = _CONTEXT.Process(target=_serve, args=arguments, daemon=True)
        self.process.start()
        far_end.close()

    def do(self, unit: Unit) -> Batch | None:
        try:
            self._pipe.send(unit)
            batch: Batch = self._pipe.recv()
        except (EOFError, OSError):
            return None
        return batch

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


def _serve(pipe: Connection, cases_done: Any, scratch: str) -> None:
    def count_case() -> None:
        cases_done.value += 1

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops the workers.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError):
        while True:
            pipe.send(work(pipe.recv(), scratch, count_case))


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

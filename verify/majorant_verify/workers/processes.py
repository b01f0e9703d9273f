"""Does many jobs at once, in workers on this machine that have run nothing else."""

import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from majorant_verify.workers.worker import Worker


class Processes:
    def __init__(self, jobs: int, timeout: float, log: bytearray, scratch: str) -> None:
        self._workers, self._waiters = [Worker() for _ in range(jobs)], ThreadPoolExecutor(jobs)
        self._timeout, self._log, self._scratch = timeout, log, scratch
        self._busy: dict[Future[Any], Worker] = {}

    def capacity(self) -> int:
        return len(self._workers)

    def submit(self, job: Callable[[str], Any]) -> Future[Any]:
        """The job gets a folder for scratch files."""
        worker = next(w for w in self._workers if w not in self._busy.values())
        arguments = partial(job, self._scratch), self._timeout, self._log
        self._busy[future := self._waiters.submit(worker.call, *arguments)] = worker
        return future

    def progress(self, future: Future[Any]) -> int:
        return self._busy[future].progress

    def collect(self, future: Future[Any]) -> Any:
        del self._busy[future]
        return future.result()

    def close(self) -> None:
        ending = ThreadPoolExecutor(1).submit(self._waiters.shutdown, cancel_futures=True)
        while not wait([ending], 0.01).done:  # A worker may be starting just now.
            for worker in self._workers:
                worker.kill()
        for worker in self._workers:
            worker.stop()


@contextmanager
def started(jobs: int, timeout: float, log: bytearray) -> Iterator[Processes]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Processes(jobs, timeout, log, scratch)) as processes,
    ):
        yield processes

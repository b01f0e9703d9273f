"""Does jobs on a Dask cluster. Each of its processes hands them to a worker of ours."""

import hashlib
import logging
import operator
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from majorant_verify import InputError
from majorant_verify.workers import PACKAGES
from majorant_verify.workers.remote import Remote
from majorant_verify.workers.worker import LONGEST_LOG, Lost

CONNECT_SECONDS = 10
WAIT_FOR_WORKERS_SECONDS = 30


class Cluster:
    def __init__(self, client: Any, address: str, timeout: float, log: bytearray) -> None:
        self._client, self._address, self._timeout, self._log = client, address, timeout, log
        self._executor = client.get_executor(pure=False)
        self._manned = time.monotonic()

    def capacity(self) -> int:
        """One job for each process, whatever its threads."""
        with self._connected():
            workers = len(self._client.nthreads())
        if workers:
            self._manned = time.monotonic()
        elif time.monotonic() > self._manned + WAIT_FOR_WORKERS_SECONDS:
            raise InputError(
                f"the scheduler at {self._address} has had no workers for "
                f"{WAIT_FOR_WORKERS_SECONDS} s; start some with `dask worker {self._address}`"
            )
        return workers

    def submit(self, job: Callable[[str], Any]) -> Future[Any]:
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # That is --data.
            task = _task(source_digest(), self._timeout)
            future: Future[Any] = self._executor.submit(task, pickle.dumps(job))
        return future

    def progress(self, future: Future[Any]) -> int:
        return 0

    def collect(self, future: Future[Any]) -> Any:
        """Dask itself gives the job of a dead worker to another a few times. Then it is None."""
        try:
            answer = future.result()
        except (import_module("distributed").KilledWorker, CancelledError):
            return None
        if isinstance(answer, str):
            raise InputError(answer)
        result, printed = pickle.loads(answer)
        self._log[:] = (self._log + printed)[-LONGEST_LOG:]
        if isinstance(result, Lost):
            raise result
        return result

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Which kind depends on how far the client is in closing.
            raise InputError(f"lost the scheduler at {self._address}: {error}") from None


@contextmanager
def connected(address: str, timeout: float, log: bytearray) -> Iterator[Cluster]:
    try:
        distributed = import_module("distributed")
    except ModuleNotFoundError:
        raise InputError("--scheduler needs Dask: pip install distributed") from None
    # What it would log, with tracebacks, ends up here as an exception.
    for name in ("distributed", "distributed.client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        # A client that was given a malformed address would hang while the process exits.
        distributed.comm.resolve_address(address)
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # A malformed address raises any of several kinds.
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        cluster = Cluster(client, address, timeout, log)
        while not cluster.capacity():
            time.sleep(0.2)
        yield cluster


@cache
def source_digest() -> str:
    """Of the source when it was first asked for, as that is the code which a worker has loaded."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        folder = Path(import_module(package).__path__[0])
        for name in sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*.py")):
            digest.update(f"{name}\0{(folder / name).read_text('utf-8')}\0".encode())
    return digest.hexdigest()


def work_on(job: Callable[[str], Any], timeout: float, worker: Any) -> bytes | str:
    remote = Remote(job, lambda: job, timeout)
    try:
        return pickle.dumps((remote.call(operator.call, worker.local_directory), remote.log))
    except Lost as lost:
        return pickle.dumps((lost, remote.log))
    except InputError as error:
        return f"on the worker at {worker.address}, {error}"


def _task(digest: str, timeout: float) -> Callable[[bytes], bytes | str]:
    """An inner function travels by value, so it also runs where majorant is missing or different.

    For the same reason a job travels as bytes, and what is wrong with a worker as text.
    """

    def majorant(job: bytes) -> bytes | str:
        worker = import_module("distributed").get_worker()
        advice = "install this majorant there and restart it"
        try:
            from majorant_verify.workers import cluster

            if cluster.source_digest() != digest:
                return f"the worker at {worker.address} has another source of majorant; {advice}"
            return cluster.work_on(pickle.loads(job), timeout, worker)
        except ImportError as error:
            return f"the worker at {worker.address} cannot run the laws ({error}); {advice}"

    return majorant

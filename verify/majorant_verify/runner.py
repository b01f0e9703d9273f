"""Checks laws in worker processes.

Workers are used even for one job. Hypothesis mixes constants from the imported local modules into
what it draws, so the cases of a seed are the same only if every law starts from the same imports.
"""

import gc
import multiprocessing
import os
import pkgutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from importlib import import_module
from typing import Any

from hypothesis.configuration import set_hypothesis_home_dir
from threadpoolctl import threadpool_limits

from majorant_verify import backend
from majorant_verify.law import Law, all_laws
from majorant_verify.realdata import Dataset
from majorant_verify.report import LawResult, Verdict
from majorant_verify.search import Profile, check_law

_POLL_SECONDS = 0.2
_NEEDING_A_GPU = ("majorant.optim.device", "majorant.optim.gpu_kernels")

_cases_done: Any = None


def run(
    laws: Sequence[Law],
    profile: Profile,
    seed: int,
    data: Dataset,
    jobs: int,
    on_progress: Callable[[str, int], object],
) -> Iterator[LawResult]:
    """Yield each law's result as it finishes. `on_progress` gets an id and its cases so far."""
    context = multiprocessing.get_context("spawn")
    cases_done = context.RawArray("q", len(laws))
    with tempfile.TemporaryDirectory() as scratch:

        def attempt(slots: list[int], workers: int) -> Iterator[tuple[int, LawResult | None]]:
            others = set(multiprocessing.active_children())
            pool = ProcessPoolExecutor(
                workers, context, _start_worker, (cases_done, scratch, backend.current())
            )
            try:
                pending: dict[Future[LawResult], int] = {}
                for slot in slots:
                    real = data if laws[slot].real_cases else None
                    pending[pool.submit(_check, slot, laws[slot].id, profile, seed, real)] = slot
                while pending:
                    finished, _ = wait(pending, _POLL_SECONDS, FIRST_COMPLETED)
                    for slot in pending.values():
                        on_progress(laws[slot].id, cases_done[slot])
                    for future in finished:
                        died = isinstance(future.exception(), BrokenProcessPool)
                        yield pending.pop(future), None if died else future.result()
            finally:
                for worker in set(multiprocessing.active_children()) - others:
                    worker.terminate()
                pool.shutdown(cancel_futures=True)

        longest_first = sorted(range(len(laws)), key=lambda slot: -profile.total(laws[slot]))
        lost = []
        for slot, result in attempt(longest_first, min(jobs, len(laws))):
            if result is None:
                lost.append(slot)
            else:
                yield result
        # One dead worker takes the pool with it. Running alone shows which law was the cause.
        for slot in lost:
            for _, result in attempt([slot], 1):
                yield result or LawResult(laws[slot].id, Verdict.UNDECIDED, "its process died")


def _start_worker(cases_done: Any, scratch: str, backend_name: str) -> None:
    global _cases_done
    _cases_done = cases_done
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent stops the workers.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    set_hypothesis_home_dir(scratch)
    backend.use(backend_name)
    for name in ("majorant", "majorant_strategies", "majorant_verify"):
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if module.name not in _NEEDING_A_GPU:
                import_module(module.name)
    # The collector would otherwise walk through all of those modules again and again.
    gc.freeze()
    # The order of a threaded BLAS sum would reach the search through the tightness it steers by.
    threadpool_limits(1)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check(slot: int, law_id: str, profile: Profile, seed: int, data: Dataset | None) -> LawResult:
    def count_case() -> None:
        _cases_done[slot] += 1

    _cases_done[slot] = 0
    try:
        return check_law(all_laws()[law_id], profile, seed, data, count_case)
    except Exception as error:  # Building a case can fail too, and the other laws must go on.
        return LawResult(law_id, Verdict.UNDECIDED, f"{type(error).__name__}: {error}")

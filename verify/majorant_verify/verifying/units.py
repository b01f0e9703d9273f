"""A unit of work, and how a worker does it, be it a local process or one of Dask's.

Hypothesis mixes constants from the imported local modules into what it draws, so the cases of a
seed are the same only if every law starts from the same imports. Hence even one job has a worker.
"""

import gc
import math
import pkgutil
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from hypothesis import find, settings, strategies
from hypothesis.configuration import set_hypothesis_home_dir
from threadpoolctl import threadpool_limits

from majorant_verify.law import Case, Dataset, all_laws
from majorant_verify.results import Outcome, Verdict
from majorant_verify.subjects import backend
from majorant_verify.tally import Batch
from majorant_verify.verifying.judge import judge
from majorant_verify.verifying.search import Profile, search_law
from majorant_verify.workers import PACKAGES
from majorant_verify.workers.journal import watched

# These need a GPU, or take long to import and serve no law.
_NOT_IMPORTED = (
    "majorant._cuda",
    "majorant.optim.device",
    "majorant.optim.gpu_kernels",
    "majorant.svm.gpu_passes",
    "majorant_verify.auditing.",
    "majorant_verify.benching.",
    "majorant_verify.commands.",
    "majorant_verify.reporting.pages.",
)


@dataclass(frozen=True, eq=False)
class Unit:
    """One batch of one law. It depends on nothing else, so it can be done again anywhere."""

    law_id: str
    profile: Profile
    seed: str
    data: Dataset | None
    backend: str
    until: float = math.inf

    def __call__(self, scratch: str) -> Batch:
        return work(self, scratch)


def work(unit: Unit, scratch: str) -> Batch:
    _prepare(scratch)
    backend.use(unit.backend)
    try:
        law = all_laws()[unit.law_id]
        with backend.counting_allocations() as arrays:
            batch = search_law(law, unit.profile, unit.seed, unit.data, unit.until)
    except Exception as error:  # Building a case can fail too, and the other laws must go on.
        return Batch(obstacle=(Verdict.UNDECIDED, f"{type(error).__name__}: {error}"))
    if law.huge and (open_cases := [o for o in batch.outcomes.values() if o.status == "undecided"]):
        batch.obstacle = Verdict.SKIPPED, open_cases[0].reason  # It lacked the memory.
    idle = unit.backend == "cupy" and batch.covering and not (law.host_only or arrays["device"])
    if idle and not batch.obstacle:
        batch.obstacle = Verdict.UNDECIDED, "it sent nothing to the device"
    return batch


def judged(case: Case, law_id: str, backend_name: str) -> Outcome:
    backend.use(backend_name)
    law = all_laws()[law_id]
    with watched(case):
        return judge(law, case)


@cache
def _prepare(scratch: str) -> None:
    set_hypothesis_home_dir(scratch)
    for name in PACKAGES:
        for module in pkgutil.walk_packages(import_module(name).__path__, f"{name}."):
            if not module.name.startswith(_NOT_IMPORTED):
                import_module(module.name)
    # On first use Hypothesis asks the collector who holds its generator, which a freeze would hide.
    find(strategies.booleans(), bool, settings=settings(database=None))
    # The collector would otherwise walk through all of those modules again and again.
    gc.freeze()
    gc.set_threshold(50_000)  # Hypothesis keeps most of what it allocates until a round ends.
    # The order of a threaded BLAS sum would reach the search through the tightness it steers by.
    threadpool_limits(1)

"""Shares the laws out among workers, in the same way for local processes and for a cluster.

Without a time limit a law is one unit of work. With one it is a series of growing batches, and a
free worker goes to the law that has had the least time.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

from majorant_verify import casefile
from majorant_verify.law import Dataset, Law
from majorant_verify.results import Counterexample, Failure, Outcome, Result, Verdict
from majorant_verify.tally import Batch, Tally
from majorant_verify.verifying.search import PROFILES, Profile
from majorant_verify.verifying.units import Unit
from majorant_verify.workers.worker import Lost

GRACE_SECONDS = 60
"""How long after the end a unit may still come back. One case may have kernels to compile."""

_POLL_SECONDS = 0.2
_LARGEST_BATCH = 16
"""In multiples of the quick profile."""


class Workers(Protocol):
    def capacity(self) -> int:
        """How many units can run at once just now."""

    def submit(self, unit: Unit) -> Future[Any]: ...

    def progress(self, future: Future[Any]) -> int:
        """The cases that a running unit has seen, as far as is known."""

    def collect(self, future: Future[Any]) -> Batch | None:
        """What a finished unit saw, or None or `Lost` if it was lost with its worker."""


@dataclass(frozen=True)
class Plan:
    profile: Profile
    seed: int
    data: Dataset
    backend: str
    until: float = math.inf
    """When the time is up, as a `time.time()`."""

    @property
    def timed(self) -> bool:
        return math.isfinite(self.until)

    def wanted(self, law: Law) -> int:
        """How many cases let a law hold. Beyond those of a release, the clock sets the depth."""
        total = self.profile.total(law)
        return min(total, PROFILES["release"].total(law)) if self.timed else total

    def unit(self, law: Law, number: int) -> Unit:
        data = self.data if law.real_cases and number == 0 else None
        if not self.timed:
            return Unit(law.id, self.profile, str(self.seed), data, self.backend)
        quick, size = PROFILES["quick"], min(number + 1, _LARGEST_BATCH)
        profile = replace(quick, cases=size * quick.cases, solver_cases=size * quick.solver_cases)
        return Unit(law.id, profile, f"{self.seed}/{number}", data, self.backend, self.until)


class Update(NamedTuple):
    result: Result
    final: bool


def run(
    laws: Sequence[Law], plan: Plan, workers: Workers, on_progress: Callable[[str, int], object]
) -> Iterator[Update]:
    """Yield a law's result whenever it changes. `on_progress` gets an id and its cases so far."""
    longest_first = sorted(laws, key=lambda law: -plan.profile.total(law))
    accounts = [_Account(law, plan) for law in longest_first]
    while accounts:
        while waiting := [account for account in accounts if account.wants_work]:
            if sum(len(account.running) for account in accounts) >= workers.capacity():
                break
            min(waiting, key=_Account.charge).start(workers)
        if futures := [future for account in accounts for future in account.running]:
            wait(futures, _POLL_SECONDS, FIRST_COMPLETED)
            workers.capacity()  # Raises if no worker is left to do them.
        elif waiting:
            time.sleep(_POLL_SECONDS)
        for account in list(accounts):
            changed = account.collect(workers)
            if final := not (account.running or account.wants_work):
                accounts.remove(account)
            elif account.running:
                on_progress(account.law.id, account.cases(workers))
            if changed or final:
                yield Update(account.tally.result(), final)


class _Started(NamedTuple):
    unit: Unit
    first: bool
    started: float
    again: bool = False


class _Account:
    """One law's units of work, and the time that they have had."""

    def __init__(self, law: Law, plan: Plan) -> None:
        self.law, self._plan, self.tally = law, plan, Tally.of(law, plan.wanted(law))
        self.running: dict[Future[Any], _Started] = {}
        self._units, self._spent, self._latest = 0, 0.0, 1.0

    @property
    def wants_work(self) -> bool:
        if not self._plan.timed:
            return not self._units
        return not self.tally.settled and time.time() < self._plan.until

    def charge(self) -> float:
        """A running unit also counts for what the last one took, or all workers would pile in."""
        now = time.time()
        return self._spent + sum(now - a.started + self._latest for a in self.running.values())

    def cases(self, workers: Workers) -> int:
        return self.tally.result().cases + sum(map(workers.progress, self.running))

    def start(self, workers: Workers) -> None:
        unit = self._plan.unit(self.law, self._units)
        self.running[workers.submit(unit)] = _Started(unit, not self._units, time.time())
        self._units += 1

    def collect(self, workers: Workers) -> bool:
        """Take in the units that have ended, and say whether the result has changed."""
        batches = []
        for future, attempt in list(self.running.items()):
            if future.done():
                del self.running[future]
                if batch := _collected(workers, future):
                    batch.covering &= attempt.first  # Only that one has the real data.
                    batches.append(batch)
                elif attempt.again:
                    batches.append(_undecided("its process died"))
                else:  # The worker may have been killed through no fault of the law's.
                    self.running[workers.submit(attempt.unit)] = attempt._replace(again=True)
            elif time.time() > self._plan.until + GRACE_SECONDS:
                del self.running[future]
                batches.append(_undecided(f"a case still ran {GRACE_SECONDS} s after time was up"))
        for batch in batches:
            self.tally.add(batch)
            self._spent, self._latest = self._spent + batch.seconds, batch.seconds
        return bool(batches)


def _collected(workers: Workers, future: Future[Any]) -> Batch | None:
    try:
        return workers.collect(future)
    except Lost as lost:
        if lost.killed:
            return None
        if not lost.inside:
            return _undecided(f"its process died between cases. {lost.label}")
        found = Counterexample(lost.input, Failure(lost.label, "fatal"))
        return Batch({casefile.digest(found.case): Outcome("fails")}, found=found)


def _undecided(reason: str) -> Batch:
    return Batch(obstacle=(Verdict.UNDECIDED, reason))

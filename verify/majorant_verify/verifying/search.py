"""Searches one law: generates a batch of its cases, and shrinks what fails."""

import hashlib
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity

from majorant_verify import casefile
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Dataset, Law, Search
from majorant_verify.results import Counterexample, Outcome, Result, Verdict
from majorant_verify.tally import Batch, Tally
from majorant_verify.verifying.judge import evaluate, judge
from majorant_verify.verifying.trim import Lengths, lengths_of, trimmed
from majorant_verify.workers.journal import watched

# Hypothesis repeats some cases and others do not apply, so a search runs until enough count.
_MAX_ROUNDS = 30
# A false claim that has survived its share of cases gets more, up to about this many.
_PATIENCE = 4000
# Its hill climbing can go on for ever on attempts that it discards, and does not count.
_ATTEMPTS_PER_EXAMPLE = 5
# A failure that is found at the last moment is still shrunk for this many seconds.
_LATE_SHRINKING = 5


@dataclass(frozen=True)
class Profile:
    cases: int
    solver_cases: int
    shrink_seconds: float = 20

    def quota(self, law: Law, search: Search) -> int:
        return math.ceil(search.share * (self.solver_cases if law.needs_solver else self.cases))

    def total(self, law: Law) -> int:
        return sum(self.quota(law, search) for search in law.searches)


PROFILES = {"quick": Profile(150, 40), "release": Profile(1000, 200), "deep": Profile(20000, 4000)}


def check_law(law: Law, profile: Profile, seed: int, data: Dataset | None) -> Result:
    batch = search_law(law, profile, str(seed), data)
    return Tally.of(law, profile.total(law)).add(batch).result()


def search_law(
    law: Law,
    profile: Profile,
    seed: str,
    data: Dataset | None,
    until: float = math.inf,
) -> Batch:
    """No case is drawn after `until`, which is a `time.time()` since other machines share it."""
    if law.needs_solver and (missing := [m for m in ("cvxpy", "clarabel") if not find_spec(m)]):
        return Batch(obstacle=(Verdict.SKIPPED, f"needs {' and '.join(missing)}"))
    started, hunt = time.perf_counter(), _Hunt(law, profile.shrink_seconds, until)
    for index, search in enumerate(law.searches):
        if hunt.found is None:
            hunt.generate(search, profile.quota(law, search), f"{seed} {law.id} {index}")
    generated = hunt.counted
    if law.real_cases and data and not hunt.found:
        hunt.try_real_data(law.real_cases, data)
    hunt.trim()
    real_cases, seconds = hunt.counted - generated, time.perf_counter() - started
    # A cache in Hypothesis keeps the last thousand hunts alive.
    outcomes, hunt.outcomes = hunt.outcomes, {}
    return Batch(outcomes, real_cases, hunt.found, not hunt.late, seconds)


class _Failed(Exception):
    """Makes Hypothesis shrink the current case."""


class _RoundOver(BaseException):
    """Ends a round. Hypothesis would take an `Exception` for a failure."""


class _Hunt:
    def __init__(self, law: Law, shrink_seconds: float, until: float) -> None:
        self._law, self._shrink_seconds, self._until = law, shrink_seconds, until
        self.outcomes: dict[bytes, Outcome] = {}
        self.statuses: Counter[str] = Counter()
        self.found: Counterexample | None = None
        self._refutation: Counterexample | None = None
        self._lengths: set[Lengths] = set()

    @property
    def counted(self) -> int:
        return len(self.outcomes) - self.statuses["not-applicable"]

    @property
    def late(self) -> bool:
        return time.time() > self._until

    def generate(self, search: Search, quota: int, name: str) -> None:
        goal, refuting = self.counted + quota, None
        for attempt in range(_MAX_ROUNDS):
            if self._law.false and not refuting and goal <= self.counted < _PATIENCE:
                goal += max(quota, self.counted // 2)
            if self.counted >= goal or self.found or self.late:
                break
            seed = int.from_bytes(hashlib.sha256(f"{name} {attempt}".encode()).digest()[:8])
            # The first examples of a round are the simplest, and have been seen before.
            examples = goal - self.counted + min(attempt * 5, quota)
            # A false claim sees all its cases first, so the report can say how many refute it.
            self._round(search, seed, examples, shrink=not self._law.false)
            if refuting is None and self.statuses["fails"]:
                refuting = (seed, examples)
        if refuting and self._law.false and not self.found:
            self._round(search, *refuting, shrink=True)
            # The time may be up before that round has come to the case again.
            self.found = self.found or self._refutation

    def try_real_data(self, cases: Callable[[Dataset], Iterable[Case]], data: Dataset) -> None:
        for case in itertools.takewhile(lambda _: not self.late, cases(data)):
            if failure := self._record(case).failure:
                self.found = Counterexample(case, failure)
                return

    def trim(self) -> None:
        if self.found:
            deadline = self._end_of_shrinking()

            def still_fails(case: Case) -> bool:
                return time.time() < deadline and self._suspect(case)

            self._adopt(trimmed(self.found.case, self._lengths, still_fails))

    def _end_of_shrinking(self) -> float:
        return min(time.time() + self._shrink_seconds, self._until + _LATE_SHRINKING)

    def _round(self, search: Search, seed: int, examples: int, shrink: bool) -> None:
        smallest: Case | None = None
        attempts, deadline = itertools.count(), self._until

        def count_attempt() -> None:
            out_of_attempts = next(attempts) > _ATTEMPTS_PER_EXAMPLE * examples
            if time.time() > deadline or (out_of_attempts and not self.found):
                raise _RoundOver

        # Every setting that Hypothesis changes when CI is set is spelled out.
        @hypothesis.settings(
            max_examples=examples,
            phases=[Phase.generate, Phase.target, Phase.shrink],
            derandomize=False,
            database=None,
            deadline=None,
            print_blob=False,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
            backend="hypothesis",
        )
        @hypothesis.seed(seed)
        @hypothesis.given(hypothesis.strategies.builds(count_attempt), search.strategy)
        def attempt(_: None, case: Case) -> None:
            nonlocal smallest, deadline
            self._lengths.add(lengths_of(case))
            if self.found is None:
                outcome = self._record(case)
                if self._law.steered and outcome.tightness is not None:
                    hypothesis.target(outcome.tightness)
                if not outcome.failure:
                    return
                # Wrong code must not pass for the refutation of a false claim.
                if not shrink and outcome.failure.cause == "statement":
                    self._refutation = Counterexample(case, outcome.failure)
                    return
                self.found = Counterexample(case, outcome.failure)
                deadline = self._end_of_shrinking()
            elif not self._suspect(case):
                return
            smallest = case
            raise _Failed

        # A fault that shows only now and then has been confirmed once, and that case stands.
        with suppress(_Failed, _RoundOver, hypothesis.errors.Flaky):
            attempt()
        self._adopt(smallest)

    def _record(self, case: Case) -> Outcome:
        key = casefile.digest(case)
        if key not in self.outcomes:
            self.outcomes[key] = outcome = self._judged(case)
            self.statuses[outcome.status] += 1
        return self.outcomes[key]

    def _judged(self, case: Case) -> Outcome:
        with watched(case, self.counted):
            return judge(self._law, case)

    def _suspect(self, case: Case) -> bool:
        """While shrinking, float64 is enough: `_adopt` confirms the end result."""
        assert self.found is not None
        with watched(case, self.counted):
            failure = evaluate(self._law, case, Arithmetic.FAST).failure
        # A trimmed case may be one that the law cannot even read.
        found, unread = self.found.failure, failure is not None and failure.cause == "harness"
        alike = failure is not None and failure.exception == found.exception
        return alike and unread == (found.cause == "harness")

    def _adopt(self, shrunk: Case | None) -> None:
        if self.found and shrunk is not None and (failure := self._judged(shrunk).failure):
            verdicts = {Verdict.of_failure(self._law, f) for f in (failure, self.found.failure)}
            if len(verdicts) == 1:
                self.found = Counterexample(shrunk, failure)

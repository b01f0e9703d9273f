"""Adds up the cases of a law or a check, and reaches its verdict."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from majorant_verify.law import Law
from majorant_verify.results import Counterexample, Failure, Outcome, Result, Verdict
from majorant_verify.tolerance import enough

MOST_UNDECIDED = 0.01
MOST_BLIND = 2
"""For each non-trivial case. Short runs alone must not pass a spec whose bound fails later."""

BLIND = "the error bound was infinite, or as large as the steps"
_TOO_SMALL = "the sides were too small to tell from rounding"
_FILTER_BITS = 2**24
_KEPT_REASONS = 20


@dataclass
class Batch:
    """What one search saw."""

    outcomes: dict[bytes, Outcome] = field(default_factory=dict)
    """By the digest of the case."""
    real_cases: int = 0
    found: Counterexample | None = None
    covering: bool = False
    """Whether every kind of case had its turn before the time was up."""
    seconds: float = 0.0
    obstacle: tuple[Verdict, str] | None = None
    """The verdict and its reason, if the search could not run."""


@dataclass
class Tally:
    """Its size does not depend on the number of cases."""

    id: str
    of_failure: Callable[[Failure], Verdict]
    """Whether a failure violates the statement, or refutes one that nobody promised."""
    wanted: int = 1
    """How many distinct cases let it hold."""
    false: bool = False
    """Whether it passes only by being refuted."""
    optional: bool = False
    """Whether it does not apply to code that gives it only trivial cases."""

    def __post_init__(self) -> None:
        self._sums = Result(self.id, Verdict.UNDECIDED)
        self._seen, self._digest = _Seen(), hashlib.sha256()
        self._failing, self._blind, self._covered = 0, 0, False
        self._reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._obstacle: tuple[Verdict, str] | None = None

    @classmethod
    def of(cls, law: Law, wanted: int) -> "Tally":
        return cls(law.id, partial(Verdict.of_failure, law), wanted, law.false)

    @property
    def settled(self) -> bool:
        """Whether a further search would be of no use."""
        return bool(self._sums.found or self._obstacle)

    def add(self, batch: Batch) -> "Tally":
        sums = self._sums
        for key in self._seen.admit(list(batch.outcomes)):
            self._digest.update(key)
            self._count(batch.outcomes[key])
        for status, reasons in self._reasons.items():
            self._reasons[status] = Counter(dict(reasons.most_common(_KEPT_REASONS)))
        sums.real_cases += batch.real_cases
        sums.seconds += batch.seconds
        self._covered |= batch.covering
        self._obstacle = self._obstacle or batch.obstacle
        # Wrong code must not hide behind the refutation that another batch found.
        if batch.found and (
            not sums.found or self._refutes(sums.found) > self._refutes(batch.found)
        ):
            sums.found = batch.found
        return self

    def result(self) -> Result:
        verdict, reason = self._verdict()
        digest, undecided = self._digest.hexdigest()[:16], self._sums.undecided + self._blind
        return replace(
            self._sums, verdict=verdict, reason=reason, digest=digest, undecided=undecided
        )

    def _count(self, outcome: Outcome) -> None:
        sums = self._sums
        sums.cases += outcome.status != "not-applicable"
        sums.not_applicable += outcome.status == "not-applicable"
        sums.undecided += outcome.status == "undecided"
        sums.nontrivial += outcome.nontrivial
        sums.cleared += outcome.cleared
        sums.tolerance_used = max(sums.tolerance_used, outcome.tolerance_used)
        if outcome.tightness is not None:
            sums.tightness = max(sums.tightness or 0.0, outcome.tightness)
        self._failing += outcome.status == "fails"
        self._blind += outcome.status == "blind"
        self._reasons[outcome.status][outcome.reason] += 1

    def _verdict(self) -> tuple[Verdict, str]:
        sums, cases = self._sums, self._sums.cases
        if sums.found:
            if self.false and self._refutes(sums.found):
                return Verdict.REFUTED, f"by {self._failing} of {cases} cases"
            return self.of_failure(sums.found.failure), sums.found.failure.label
        if self._obstacle:
            return self._obstacle
        if not self._covered:
            return Verdict.UNDECIDED, f"time was up in its first batch, after {cases} cases"
        if not cases:
            return Verdict.NOT_APPLICABLE, self._commonest_reason("not-applicable")
        if self.false:
            return Verdict.UNDECIDED, "this false claim was left standing"
        if sums.undecided > MOST_UNDECIDED * cases:
            reason = self._commonest_reason("undecided")
            return Verdict.UNDECIDED, f"{sums.undecided} cases: {reason}"
        if cases < self.wanted:
            return Verdict.UNDECIDED, f"only {cases} distinct cases of the {self.wanted} wanted"
        if enough(sums.nontrivial, cases) and self._blind <= MOST_BLIND * sums.nontrivial:
            return Verdict.HOLDS, ""
        why = BLIND if self._blind else _TOO_SMALL
        few = f"only {sums.nontrivial} of {cases} cases were non-trivial: {why}"
        if self.optional and not self._blind:
            return Verdict.NOT_APPLICABLE, self._commonest_reason("not-applicable") or few
        return Verdict.UNDECIDED, few

    def _refutes(self, found: Counterexample) -> bool:
        return self.of_failure(found.failure) is Verdict.REFUTED

    def _commonest_reason(self, status: str) -> str:
        return max(reasons := self._reasons[status], key=reasons.__getitem__, default="")


class _Seen:
    """A Bloom filter of digests. It may take a new case for an old one, but never the reverse."""

    def __init__(self) -> None:
        self._bits = np.zeros(_FILTER_BITS // 8, np.uint8)

    def admit(self, digests: list[bytes]) -> list[bytes]:
        """Those of some distinct digests that are new. The first call is exact."""
        words = np.frombuffer(b"".join(digest[:16] for digest in digests), "<u4").reshape(-1, 4)
        places, shifts = np.divmod(words % _FILTER_BITS, 8)
        masks = (1 << shifts).astype(np.uint8)
        new = ~(self._bits[places] & masks).all(axis=1)
        np.bitwise_or.at(self._bits, places, masks)
        return list(compress(digests, new))

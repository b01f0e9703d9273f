"""Adds up the batches of one law's cases, and reaches its verdict."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from majorant_verify.law import Law
from majorant_verify.results import Counterexample, Outcome, Result, Verdict
from majorant_verify.tolerance import enough

MOST_UNDECIDED = 0.01

_FILTER_BITS = 2**24
_KEPT_REASONS = 20


@dataclass
class Batch:
    """What one search of a law saw."""

    outcomes: dict[bytes, Outcome] = field(default_factory=dict)
    """By the digest of the case."""
    real_cases: int = 0
    found: Counterexample | None = None
    covering: bool = False
    """Whether every strategy and the real data had their turn before the time was up."""
    seconds: float = 0.0
    obstacle: tuple[Verdict, str] | None = None
    """The verdict and its reason, if the law could not run."""


class Tally:
    """Its size does not depend on the number of cases. `wanted` of them let a law hold."""

    def __init__(self, law: Law, wanted: int) -> None:
        self._law, self._wanted = law, wanted
        self._sums = Result(law.id, Verdict.UNDECIDED)
        self._seen, self._digest = _Seen(), hashlib.sha256()
        self._failing, self._covered = 0, False
        self._reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._obstacle: tuple[Verdict, str] | None = None

    @property
    def settled(self) -> bool:
        """Whether a further search would be of no use."""
        return bool(self._sums.found or self._obstacle)

    def add(self, batch: Batch) -> None:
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

    def result(self) -> Result:
        verdict, reason = self._verdict()
        digest = self._digest.hexdigest()[:16]
        return replace(self._sums, verdict=verdict, reason=reason, digest=digest)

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
        self._reasons[outcome.status][outcome.reason] += 1

    def _verdict(self) -> tuple[Verdict, str]:
        sums, cases = self._sums, self._sums.cases
        if sums.found:
            if self._refutes(sums.found):
                return Verdict.REFUTED, f"by {self._failing} of {cases} cases"
            return Verdict.VIOLATED, sums.found.failure.label
        if self._obstacle:
            return self._obstacle
        if not self._covered:
            return Verdict.UNDECIDED, f"time was up in its first batch, after {cases} cases"
        if not cases:
            return Verdict.NOT_APPLICABLE, self._commonest_reason("not-applicable")
        if self._law.false:
            return Verdict.UNDECIDED, "this false claim was left standing"
        if sums.undecided > MOST_UNDECIDED * cases:
            reason = self._commonest_reason("undecided")
            return Verdict.UNDECIDED, f"{sums.undecided} cases: {reason}"
        if cases < self._wanted:
            return Verdict.UNDECIDED, f"only {cases} distinct cases of the {self._wanted} wanted"
        if not enough(sums.nontrivial, cases):
            return Verdict.UNDECIDED, f"only {sums.nontrivial} of {cases} cases were non-trivial"
        return Verdict.HOLDS, ""

    def _refutes(self, found: Counterexample) -> bool:
        return Verdict.of_failure(self._law, found.failure) is Verdict.REFUTED

    def _commonest_reason(self, status: str) -> str:
        return self._reasons[status].most_common(1)[0][0]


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

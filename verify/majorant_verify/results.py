"""What one case shows, and what the cases of a law or a check add up to."""

from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Literal

import numpy as np

from majorant_verify.law import Case, Law
from majorant_verify.tolerance import Array

CAUSES = {
    "statement": "It also fails with the oracles in 50-digit arithmetic: the statement is false.",
    "implementation": "Rounding does not explain it in 50-digit arithmetic: the code is wrong.",
    "unsteady": "A second call gave another result: the code is wrong, and not repeatable.",
    "library": "The library raised an exception, or returned something malformed.",
    "fatal": "The process hung, exited or crashed on this case. The run's log may say where.",
    "harness": "The law itself raised an exception: it, or the case, is malformed.",
}


_EXCERPT_REACH = 20


@dataclass(frozen=True)
class Excerpt:
    """The sides of a comparison around the place where it failed, for a plot."""

    axis: str
    places: Array
    failing: int
    left: Array
    right: Array
    allowed: Array

    @classmethod
    def around(cls, axis: str, index: int, left: Array, right: Array, allowed: Array) -> "Excerpt":
        kept = np.arange(max(index - _EXCERPT_REACH, 0), min(index + _EXCERPT_REACH, len(left)))
        # A comparison has exact zeros where it says nothing.
        kept = kept[np.any([left[kept], right[kept], allowed[kept]], axis=0)]
        return cls(
            axis,
            kept + 1,
            int(np.searchsorted(kept, index)),
            left[kept],
            right[kept],
            allowed[kept],
        )


@dataclass(frozen=True)
class Failure:
    label: str
    cause: str
    left: float | None = None
    relation: str | None = None
    right: float | None = None
    tolerance: float | None = None
    excerpt: Excerpt | None = field(default=None, compare=False, repr=False)

    @property
    def exception(self) -> str | None:
        """The name of the exception's type, if there was one."""
        return self.label.partition(":")[0] if self.relation is None else None


@dataclass(frozen=True)
class Outcome:
    status: Literal["holds", "fails", "blind", "undecided", "not-applicable"]
    """A case is blind if it holds within bounds so wide that wrong steps would hold too."""
    reason: str = ""
    failure: Failure | None = None
    nontrivial: bool = False
    tightness: float | None = None
    tolerance_used: float = 0.0
    cleared: bool = False
    """It failed in float64, and holds in 50 digits."""


class Verdict(StrEnum):
    HOLDS = "holds"
    VIOLATED = "violated"
    REFUTED = "refuted"
    UNDECIDED = "undecided"
    NOT_APPLICABLE = "not-applicable"
    SKIPPED = "skipped"

    @staticmethod
    def of_failure(law: Law, failure: Failure) -> "Verdict":
        """A false claim is refuted only by a case that the oracles confirm."""
        return Verdict.REFUTED if law.false and failure.cause == "statement" else Verdict.VIOLATED


@dataclass(frozen=True)
class Counterexample:
    case: Case
    failure: Failure


@dataclass
class Result:
    id: str
    verdict: Verdict
    reason: str = ""
    cases: int = 0
    real_cases: int = 0
    nontrivial: int = 0
    undecided: int = 0
    not_applicable: int = 0
    cleared: int = 0
    tightness: float | None = None
    tolerance_used: float = 0.0
    digest: str = ""
    seconds: float = 0.0
    counterexample: str | None = None
    """The path of the saved `found`, relative to the report."""
    found: Counterexample | None = None

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.HOLDS, Verdict.REFUTED)

    def record(self) -> dict[str, Any]:
        """Its entry in `report.json`."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "found"}

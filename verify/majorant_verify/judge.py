"""Decides one case of one law."""

import traceback
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

import majorant
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.law import Case, Comparison, Law, NotApplicable, Undecided
from majorant_verify.tolerance import RESOLVED, Array, stands_out

CAUSES = {
    "statement": "It also fails with the oracles in 50-digit arithmetic: the statement is false.",
    "implementation": "Rounding does not explain it in 50-digit arithmetic: the code is wrong.",
    "unsteady": "A second call gave another result: the code is wrong, and not repeatable.",
    "library": "The library raised an exception, or returned something malformed.",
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
    status: Literal["holds", "fails", "undecided", "not-applicable"]
    reason: str = ""
    failure: Failure | None = None
    nontrivial: bool = False
    tightness: float | None = None
    tolerance_used: float = 0.0
    cleared: bool = False
    """It failed in float64, and holds in 50 digits."""


def judge(law: Law, case: Case) -> Outcome:
    """Evaluate a case, and put a suspected violation down to rounding, code or statement."""
    outcome = evaluate(law, case, Arithmetic.PRECISE if law.precise else Arithmetic.FAST)
    if outcome.failure and not outcome.failure.exception and not law.precise:
        first, outcome = outcome.failure, evaluate(law, case, Arithmetic.PRECISE)
        # Each evaluation calls the library anew, and rounding would do the same thing twice.
        if evaluate(law, case, Arithmetic.FAST).failure != first:
            return Outcome("fails", failure=replace(first, cause="unsteady"))
        outcome = replace(outcome, cleared=outcome.status == "holds")
    if outcome.failure and not outcome.failure.exception and law.about == "theorem":
        exact = evaluate(law, case, Arithmetic.ORACLE)
        # If the oracles fail only a later comparison, the code has a fault of its own.
        if exact.failure and exact.failure.label == outcome.failure.label:
            return replace(exact, failure=replace(exact.failure, cause="statement"))
    return outcome


def evaluate(law: Law, case: Case, arithmetic: Arithmetic) -> Outcome:
    for value in case.values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False  # Code that writes to its input then raises.
    nontrivial, undecided, used, ratios = False, "", 0.0, []
    try:
        with np.errstate(all="ignore"):
            for comparison in law.sides(arithmetic, **case):
                left, right, excess, allowed = _measure(comparison)
                decided = np.isfinite(allowed)
                if (failed := decided & ~(excess <= allowed)).any():
                    i = np.argmax(np.where(failed, np.nan_to_num(excess / allowed, nan=np.inf), 0))
                    sides = (float(left[i]), comparison.relation, float(right[i]))
                    failure = Failure(comparison.label, "implementation", *sides, float(allowed[i]))
                    excerpt = Excerpt.around("entry", int(i), left, right, allowed)
                    return Outcome("fails", failure=replace(failure, excerpt=excerpt))
                if not decided.all():
                    undecided = f"{comparison.label}: a side is out of range"
                used = np.max(excess / allowed, where=decided & (allowed > 0), initial=used)
                resolved = stands_out(np.maximum(abs(left), abs(right)), RESOLVED * allowed)
                nontrivial |= comparison.telling and bool(resolved.any())
                if comparison.ranked:
                    ratio = right / left if comparison.relation == "≥" else left / right
                    ratios += list(ratio[np.minimum(left, right) > RESOLVED * allowed])
    except NotApplicable as hypothesis:
        return Outcome("not-applicable", str(hypothesis))
    except Undecided as reason:
        return Outcome("undecided", str(reason))
    except Exception as error:
        return Outcome("fails", failure=_failure_from(error))
    if undecided:
        return Outcome("undecided", undecided)
    tightness = float(max(ratios)) if ratios else None
    return Outcome("holds", nontrivial=nontrivial, tightness=tightness, tolerance_used=float(used))


def _measure(comparison: Comparison) -> list[Array]:
    """Flat arrays of the left side, the right side, the excess and the allowance."""
    arrays = comparison.left.floats, comparison.right.floats, *comparison.measured()
    return [array.ravel() for array in np.broadcast_arrays(*arrays)]


def _failure_from(error: Exception) -> Failure:
    frames, library = traceback.extract_tb(error.__traceback__), Path(majorant.__file__).parent
    inside = any(Path(frame.filename).is_relative_to(library) for frame in frames)
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}"
    cause = "library" if inside or isinstance(error, MalformedResult) else "harness"
    return Failure(f"{type(error).__name__}: {error} ({place})", cause)

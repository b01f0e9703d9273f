"""Decides one case of one law."""

import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np

import majorant
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.law import Case, Comparison, Law, NotApplicable, Undecided
from majorant_verify.results import Excerpt, Failure, Outcome
from majorant_verify.tolerance import RESOLVED, Array, stands_out


def judge(law: Law, case: Case) -> Outcome:
    """Evaluate a case, and put a suspected violation down to rounding, code or statement."""
    outcome = evaluate(law, case, Arithmetic.PRECISE if law.precise else Arithmetic.FAST)
    if (first := outcome.failure) and not first.exception and not law.precise:
        # Each evaluation calls the library anew, and rounding would do the same thing twice.
        if evaluate(law, case, Arithmetic.FAST).failure != first:
            return Outcome("fails", failure=replace(first, cause="unsteady"))
        # Many cases refute a false claim, and the oracles' 50 digits rule out rounding too.
        if law.false and (refutation := _failed_by_oracles(law, case, first)):
            return refutation
        outcome = evaluate(law, case, Arithmetic.PRECISE)
        outcome = replace(outcome, cleared=outcome.status == "holds")
    return _failed_by_oracles(law, case, outcome.failure) or outcome


def _failed_by_oracles(law: Law, case: Case, failure: Failure | None) -> Outcome | None:
    if failure and not failure.exception and law.about == "theorem":
        exact = evaluate(law, case, Arithmetic.ORACLE)
        # If the oracles fail only a later comparison, the code has a fault of its own.
        if exact.failure and exact.failure.label == failure.label:
            return replace(exact, failure=replace(exact.failure, cause="statement"))
    return None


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
                used = (excess / allowed).max(where=decided & (allowed > 0), initial=used)
                if comparison.telling and not nontrivial:
                    larger = np.maximum(abs(left), abs(right))
                    nontrivial = bool(stands_out(larger, RESOLVED * allowed).any())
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
    alike = arrays[0].shape == arrays[1].shape
    return [array.ravel() for array in (arrays if alike else np.broadcast_arrays(*arrays))]


def _failure_from(error: Exception) -> Failure:
    frames, library = traceback.extract_tb(error.__traceback__), Path(majorant.__file__).parent
    inside = any(Path(frame.filename).is_relative_to(library) for frame in frames)
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}"
    cause = "library" if inside or isinstance(error, MalformedResult) else "harness"
    return Failure(f"{type(error).__name__}: {error} ({place})", cause)

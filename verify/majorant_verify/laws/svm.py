"""The stages of the truncated-hinge SVM."""

from itertools import pairwise
from typing import Any

import numpy as np

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.fits import fit, real_svm_cases, svm_cases
from majorant_verify.law import Comparison, Search, Sides, Undecided, law
from majorant_verify.oracles import convex

_METHODS = ("hinge", "mm", "cccp")


@law(
    "svm.stage",
    "Each stage's value lies within its reported duality gap of a cvxpy QP's, its own α proves "
    "that gap, and the last stage's gap is within tolerance.",
    Search(svm_cases(_METHODS), share=1.4),
    Search(svm_cases(_METHODS, wide=True), share=0.1),
    about="code",
    needs_solver=True,
)
def stage(arithmetic: Arithmetic, **case: Any) -> Sides:
    svm, _, stages, model = fit(arithmetic, **case)
    unsolved = False
    for number, (outliers, point, b, alpha, reported, gap) in enumerate(stages, 1):
        name, value = f"stage {number}", svm.surrogate(point, outliers)
        yield Comparison(f"{name}: its reported value = its surrogate", reported, "=", value)

        multipliers, (lower, upper) = (
            arithmetic.given(alpha),
            map(arithmetic.given, svm.box(outliers)),
        )
        yield Comparison(f"{name}: the box's lower end ≤ α", lower.stored(), "≤", multipliers)
        yield Comparison(f"{name}: α ≤ the box's upper end", multipliers, "≤", upper.stored())
        imbalance = (multipliers * svm.y).sum()
        yield Comparison(f"{name}: Σ α_i y_i = 0", imbalance, "=", arithmetic.given(0))
        claimed, dual = value * (1 - gap), svm.dual(alpha, outliers)
        dual = dual.widened(imbalance.error * abs(b))
        yield Comparison(f"{name}: value·(1 − gap) ≤ the dual at α", claimed, "≤", dual)

        if qp := convex.least_surrogate(svm, outliers):
            yield Comparison(f"{name}: the QP's minimum ≤ value", qp.lower, "≤", value)
            label, ranked = f"{name}: value·(1 − gap) ≤ the QP's minimum", len(point.w) >= 2
            yield Comparison(label, claimed, "≤", qp.upper, ranked=ranked and len(alpha) >= 3)
        unsolved |= qp is None

    last, tol = arithmetic.given(stages[-1].gap), arithmetic.given(model.tol)
    yield Comparison("duality_gap_ = the last gap", arithmetic.given(model.duality_gap_), "=", last)
    yield Comparison("the last stage's gap ≤ tol", last, "≤", tol)
    if unsolved:
        raise Undecided("the QP solver's bounds are too far apart")


@law(
    "svm.descent",
    "From any start, F = ½‖w‖² + Σ C_i·min([1 − u_i]₊, 1 − δ) never rises from one stage to the "
    "next, however early a stage is cut short.",
    Search(svm_cases(cut_short=True)),
    about="code",
    real_cases=real_svm_cases,
)
def descent(arithmetic: Arithmetic, **case: Any) -> Sides:
    svm, start, stages, model = fit(arithmetic, **case)
    values = [svm.objective(stage.point) for stage in stages]
    for number, (reported, value) in enumerate(zip(model.history_, values, strict=True), 1):
        label = f"history_ = F after stage {number}"
        yield Comparison(label, arithmetic.given(reported), "=", value, False)
    fitted = svm.objective(svm.point(model.coef_[0], model.intercept_[0]))
    for name, value in [
        ("objective_", arithmetic.given(model.objective_)),
        ("the last F", values[-1]),
    ]:
        yield Comparison(f"{name} = F at coef_ and intercept_", value, "=", fitted, False)

    first = 2 if start is None else 1
    values = values if start is None else [svm.objective(start), *values]
    ranked = len(values) >= 3 and np.size(model.coef_) >= 2
    for number, (before, after) in enumerate(pairwise(values), first):
        yield Comparison(f"F after stage {number} ≤ F before it", after, "≤", before, ranked=ranked)

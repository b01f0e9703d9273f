"""The stages of the truncated-hinge SVM."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.fits import fit, real_svm_cases, svm_cases
from majorant_verify.law import Comparison, Search, Sides, Undecided, law
from majorant_verify.oracles import convex
from majorant_verify.tolerance import stack

_METHODS = ("hinge", "mm", "cccp")

# On more rows, α alone has to prove the gap.
_MOST_QP_ROWS = 100


@law(
    "svm.stage",
    "Each stage's value lies within its reported duality gap of a cvxpy QP's, its own α proves "
    "that gap, and the last stage's gap is within tolerance.",
    Search(svm_cases(_METHODS), share=1.4),
    Search(svm_cases(_METHODS, wide=True), share=0.1),
    about="code",
    needs_solver=True,
    real_cases=real_svm_cases,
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

        if len(alpha) > _MOST_QP_ROWS:
            continue
        if qp := convex.least_surrogate(svm, outliers):
            yield Comparison(f"{name}: the QP's minimum ≤ value", qp.lower, "≤", value)
            label, ranked = f"{name}: value·(1 − gap) ≤ the QP's minimum", len(point.w) >= 2
            yield Comparison(label, claimed, "≤", qp.upper, ranked=ranked and len(alpha) >= 3)
        unsolved |= qp is None

    last, tol = arithmetic.given(stages[-1].gap), arithmetic.given(model.tol)
    yield Comparison("the last stage's gap ≤ tol", last, "≤", tol)
    if unsolved:
        raise Undecided("the QP solver's bounds are too far apart")


@law(
    "svm.descent",
    "From any start, F = ½‖w‖² + Σ C_i·min([1 − u_i]₊, 1 − δ) never rises from one stage to the "
    "next, however early a stage is cut short, and the stages go on until the outliers repeat.",
    Search(svm_cases(cut_short=True)),
    Search(svm_cases(("hinge",), cut_short=True), share=0.15),
    about="code",
    real_cases=real_svm_cases,
)
def descent(arithmetic: Arithmetic, **case: Any) -> Sides:
    """`HingeSVC` is the case of one stage, with no truncation."""
    svm, start, stages, model = fit(arithmetic, **case)
    truncated = case["method"] != "hinge"
    objective = svm.objective if truncated else partial(svm.surrogate, outliers=stages[0].outliers)
    values = [objective(stage.point) for stage in stages]
    yield Comparison("objective_ = F", arithmetic.given(model.objective_), "=", values[-1], False)
    if truncated:
        history = arithmetic.given(model.history_)
        yield Comparison("history_ = F after each stage", history, "=", stack(values), False)

    first = 2 if start is None else 1
    values = values if start is None else [objective(start), *values]
    ranked = len(values) >= 3 and np.size(model.coef_) >= 2
    for number, (before, after) in enumerate(pairwise(values), first):
        yield Comparison(f"F after stage {number} ≤ F before it", after, "≤", before, ranked=ranked)
    if truncated:
        fewest = min(svm.misplaced(stages[-1].point, stage.outliers) for stage in stages)
        label = "rows by which the final outliers differ from any stage's = 0"
        yield Comparison(label, arithmetic.given(fewest), "=", arithmetic.given(0), False)

"""The stages of the truncated-hinge SVM."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Comparison, NotApplicable, Search, Sides, Undecided, law, none_of
from majorant_verify.laws.svm import problems
from majorant_verify.laws.svm.certificates import dual_bound, less_gap, reach
from majorant_verify.laws.svm.fits import Fit, Stage, fit, fixed_point, restart
from majorant_verify.laws.svm.problems import real_svm_cases, seeded_cases, svm_cases, tie_cases
from majorant_verify.oracles import convex
from majorant_verify.tolerance import stack

_NARROW, _WIDE = (svm_cases(("hinge", "mm", "cccp"), wide=wide) for wide in (False, True))

# On more rows, α alone has to prove the gap.
_MOST_QP_ROWS = 100


@law(
    "svm.stage",
    "Each stage's value lies within its reported duality gap of a cvxpy QP's, its own α proves "
    "that gap, and the last stage's gap is within tolerance.",
    Search(_NARROW, share=1.4),
    Search(_WIDE, share=0.1),
    Search(problems.without_intercept(_NARROW | _WIDE), share=0.2),
    # The solver has methods of its own for many rows, and for many free rows and features.
    Search(seeded_cases("hinge", rows=25_000, features=2), share=0.005),
    Search(seeded_cases("cccp", rows=8_000, features=2), share=0.005),
    Search(seeded_cases("hinge", rows=900, features=900, density=0.01), share=0.005),
    Search(seeded_cases("mm", rows=2000, features=700, density=0.01), share=0.005),
    about="code",
    needs_solver=True,
    real_cases=real_svm_cases,
)
def stage(arithmetic: Arithmetic, **case: Any) -> Sides:
    svm, _, stages, model = fit(arithmetic, **case)
    unsolved = False
    for number, solved in enumerate(stages, 1):
        outliers, point, _, alpha, reported, gap, _ = solved
        name, value = f"stage {number}", svm.surrogate(point, outliers)
        yield Comparison(f"{name}: its reported value = its surrogate", reported, "=", value)
        claimed = less_gap(value, gap)
        dual = yield from dual_bound(arithmetic, svm, solved, name)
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
    "next, however early a stage is cut short, and the stages go on until the outliers repeat or "
    "`max_stages` is reached.",
    Search(svm_cases(cut_short=True)),
    Search(svm_cases(("hinge",), cut_short=True), share=0.15),
    Search(problems.blank_cases(), share=0.1),
    Search(problems.without_intercept(svm_cases(cut_short=True)), share=0.1),
    about="code",
    real_cases=real_svm_cases,
)
def descent(arithmetic: Arithmetic, **case: Any) -> Sides:
    return falling(arithmetic, fit(arithmetic, **case))


def falling(arithmetic: Arithmetic, run: Fit) -> Sides:
    """`HingeSVC` is the case of one stage, with no truncation."""
    svm, start, stages, model = run
    truncated = hasattr(model, "outliers_")
    objective = svm.objective if truncated else partial(svm.surrogate, outliers=stages[0].outliers)
    values = [objective(stage.point) for stage in stages]
    yield Comparison("objective_ = F", arithmetic.given(model.objective_), "=", values[-1], False)
    if truncated:
        history = arithmetic.given(model.history_)
        yield Comparison("history_ = F after each stage", history, "=", stack(values), False)

    first = 2 if start is None else 1
    values = values if start is None else [objective(start), *values]
    ranked = len(values) >= 3 and svm.X.shape[1] >= 2
    for number, (before, after) in enumerate(pairwise(values), first):
        yield Comparison(f"F after stage {number} ≤ F before it", after, "≤", before, ranked=ranked)
    if truncated and len(stages) < model.max_stages:
        fewest = min(svm.misplaced(stages[-1].point, stage.outliers) for stage in stages)
        label = "rows by which the final outliers differ from any stage's"
        yield none_of(label, fewest)


@law(
    "svm.finite",
    "The stages end before any set of outliers comes twice, and a new fit from a fixed point stays "
    "there. Ties are moved only if F falls. Of the intercepts that are best for its w, a stage "
    "takes the one nearest the last.",
    Search(tie_cases(), share=0.3),
    Search(svm_cases(), share=0.7),
    hypotheses="To stay: no margin is so close to δ that the duality gap leaves its side open.",
    about="code",
    real_cases=real_svm_cases,
)
def finite(arithmetic: Arithmetic, **case: Any) -> Sides:
    run = fit(arithmetic, **case)
    yield from ending(run)
    yield from nearest_intercepts(arithmetic, run, case.get("intercept_init", 0.0))
    svm, last = run.svm, run.stages[-1]
    if not svm.misplaced(last.point, last.outliers) and not svm.tied(last.point).any():
        again = fit(arithmetic, **case | restart(last)).stages
        yield from staying(run, again, reach(svm, last) + reach(svm, again[0]))


def ending(run: Fit) -> Sides:
    _, _, stages, model = run
    distinct = {stage.outliers.tobytes() for stage in stages}
    yield none_of("stages that repeat a set of outliers", len(stages) - len(distinct))
    yield none_of("n_iter_ − the number of stages", model.n_iter_ - len(stages))
    yield none_of("runs that last until max_stages", len(stages) >= model.max_stages)
    yield from _leaving_fixed_points(run)


def _leaving_fixed_points(run: Fit) -> Sides:
    svm, _, stages, model = run
    for before, after in pairwise(stages):
        if not svm.misplaced(before.point, before.outliers):
            value, goal = svm.objective(after.point), svm.objective(before.point) * (1 - model.tol)
            yield Comparison("F after moving ties ≤ F·(1 − tol)", value, "≤", goal)


def staying(run: Fit, again: list[Stage], doubt: float) -> Sides:
    """`again` are the stages of a fit from the end of `run`. The gaps leave `doubt` of a margin."""
    if not run.svm.tied(run.stages[-1].point, reach=doubt).any():
        changed = again[0].outliers != run.stages[-1].outliers
        yield none_of("outliers that a new fit from the end changes", changed)
        yield none_of("further stages of a new fit from the end", len(again) - 1)


def nearest_intercepts(arithmetic: Arithmetic, run: Fit, previous: float) -> Sides:
    svm, _, stages, _ = run
    for number, (outliers, point, b, *_) in enumerate(stages, 1):
        w = point.w.floats
        nearest = float(np.clip(previous, *svm.intercepts(w, outliers)))
        least, value = (svm.surrogate(at, outliers) for at in (svm.point(w, nearest), point))
        yield Comparison(f"stage {number}: its value ≤ that at the best b", value, "≤", least)
        moved, needed = (abs(arithmetic.given(end) - previous) for end in (b, nearest))
        needed = needed.widened(svm.score_error(w, max(abs(b), abs(previous))))
        yield Comparison(f"stage {number}: b's move ≤ the shortest to a best b", moved, "≤", needed)
        previous = b


@law(
    "svm.ties",
    "A fit does not stop at a fixed point with ties if moving the tied rows to their other side, "
    "all together or the first alone, gives a surrogate whose minimum is below F. If it goes on "
    "from one, F falls.",
    Search(tie_cases(), share=1.25),
    hypotheses="Some stage is a fixed point with a row of positive cost at u_i = δ.",
    about="code",
    needs_solver=True,
)
def ties(arithmetic: Arithmetic, **case: Any) -> Sides:
    svm, _, stages, model = run = fit(arithmetic, **case)
    yield from (moves := list(_leaving_fixed_points(run)))
    last = fixed_point(run)
    tied = svm.tied(last.point)
    if not (moves or tied.any()):
        raise NotApplicable("a row is tied")
    # A stage may end within `tol` of its minimum, and a move must gain `tol` to be taken.
    least = svm.objective(last.point) * (1 - 2 * model.tol)
    for name, rows in [("all", tied), ("the first", tied & (np.cumsum(tied) == 1))]:
        moved = last.outliers ^ rows
        if not any((stage.outliers == moved).all() for stage in stages):
            if (qp := convex.least_surrogate(svm, moved)) is None:
                raise Undecided("the QP solver's bounds are too far apart")
            yield Comparison(f"F ≤ the minimum with {name} of the ties moved", least, "≤", qp.upper)

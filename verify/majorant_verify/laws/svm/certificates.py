"""What the α and the duality gap of an SVM's stage prove."""

import numpy as np

import majorant as mj
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Checked, Comparison, Sides, none_of
from majorant_verify.laws.svm.fits import Fit, Stage
from majorant_verify.oracles.svm import Point, Svm
from majorant_verify.tolerance import RESOLVED, SAFETY, Rounded, stack


def less_gap(value: Rounded, gap: float) -> Rounded:
    """value·(1 − gap). A gap near 1 has lost digits of that to its own rounding."""
    return value * (1 - Rounded.of(gap, value.precise).stored())


def reach(svm: Svm, stage: Stage) -> float:
    """How far a margin may be from that of an exact minimiser, given the stage's gap.

    The surrogate is 1-strongly convex in w, and the best b follows a quantile of the scores.
    """
    value = svm.surrogate(stage.point, stage.outliers)
    excess = float(stage.gap * value.floats + SAFETY * value.error)
    rounding = SAFETY * svm.score_error(stage.point.w.floats, stage.intercept)
    return float(2 * svm.largest_norm * np.sqrt(2 * excess) + rounding)


def lowest_surrogate(svm: Svm, fixed: Stage, at: Point) -> Rounded:
    """How low either method's surrogate can be at this point, given a fixed point's gap.

    The two agree until an outlier's margin passes 1. Beyond that, convexity extends the bound.
    """
    here, there = fixed.point.margins.floats, at.margins.floats
    passing = fixed.outliers & (there > 1) & svm.cccp
    stretch = float(np.max((there - here) / (1 - here), where=passing, initial=1.0))
    value = svm.surrogate(fixed.point, fixed.outliers)
    return less_gap(value, fixed.gap * stretch).widened(value.error * stretch)


def dual_bound(arithmetic: Arithmetic, svm: Svm, stage: Stage, name: str) -> Checked:
    """Yield that the stage's α is feasible, and return the lower bound that it then proves."""
    alpha, dropped = arithmetic.given(stage.alpha), stage.outliers
    lower, upper = (svm.costs * ends for ends in svm.unit_box(dropped))
    yield Comparison(f"{name}: the box's lower end ≤ α", lower, "≤", alpha)
    yield Comparison(f"{name}: α ≤ the box's upper end", alpha, "≤", upper)
    imbalance = (alpha * svm.y).sum()
    if svm.has_intercept:
        yield Comparison(f"{name}: Σ α_i y_i = 0", imbalance, "=", arithmetic.given(0))
    else:
        yield none_of(f"{name}: intercepts", stage.intercept != 0)
    return svm.dual(stage.alpha, dropped).widened(imbalance.error * abs(stage.intercept))


def claimed_minimum(
    arithmetic: Arithmetic,
    run: Fit,
    well_scaled: bool = False,
    parts: list[tuple[Svm, Stage]] | None = None,
) -> Sides:
    """`local_minimum_` against what the last stage proves, or its `parts` for each class.

    On `well_scaled` rows, a stage must be solved as far as a proof needs and rounding allows.
    """
    svm, last, model = run.svm, run.stages[-1], run.model
    parts, misplaced = parts or [(svm, last)], svm.misplaced(last.point, last.outliers)
    if not model.local_minimum_:
        if well_scaled:
            parts = [(part, _sharpest(part, end)) for part, end in parts]
        unknown = len(parts) * max(reach(*part) for part in parts)
        gap = max(end.gap for _, end in parts)
        clear = not misplaced and not svm.tied(last.point, reach=unknown).any()
        proved = gap <= model.tol <= mj.svm.TruncatedSVC().tol and clear
        yield none_of("local minima that are not claimed", proved)
        return
    yield none_of("rows on the wrong side of δ at a claimed minimum", misplaced)
    yield none_of("ties at a claimed minimum", svm.tied(last.point, surely=True))
    yield none_of("claims with a gap above tol", last.gap > model.tol)
    doubts = stack([(abs(end.value) * (2 * end.gap)).sqrt() for _, end in parts])
    clearance = abs(last.point.margins - svm.delta)[svm.costs.floats > 0]
    label = "what the gap leaves open of a margin ≤ |u_i − δ|"
    yield Comparison(label, doubts.sum() * svm.width, "≤", clearance, False)


def _sharpest(svm: Svm, stage: Stage) -> Stage:
    value = svm.surrogate(stage.point, stage.outliers)
    return stage._replace(gap=min(stage.gap, float(RESOLVED * value.error / value.floats)))

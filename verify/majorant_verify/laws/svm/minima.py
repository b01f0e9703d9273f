"""What kind of point the truncated-hinge SVM ends at."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from hypothesis import strategies as st

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.cases import with_options
from majorant_verify.law import Comparison, NotApplicable, Search, Sides, law, none_of
from majorant_verify.laws.svm import certificates
from majorant_verify.laws.svm.certificates import dual_bound, less_gap, lowest_surrogate
from majorant_verify.laws.svm.fits import Stage, fit, fixed_point
from majorant_verify.laws.svm.problems import near_tie_cases, real_svm_cases, svm_cases, tie_cases
from majorant_verify.oracles.svm import Point, Svm
from majorant_verify.oracles.svm_exact import ExactSvm
from majorant_verify.tolerance import Array, Rounded

_MOST_ROWS = 10
_PROBED_WEIGHTS = 2


@law(
    "svm.local-minimum",
    "A fixed point without ties is a local minimum of F, to within the duality gap. "
    "`local_minimum_` is true if the gap is small enough to rule out ties, and only then.",
    Search(tie_cases(), share=0.4),
    Search(near_tie_cases(), share=0.2),
    Search(svm_cases(), share=0.4),
    Search(with_options(svm_cases(cut_short=True), max_stages=st.integers(1, 3)), share=0.2),
    hypotheses="No row of positive cost has u_i = δ.",
    about="code",
    real_cases=real_svm_cases,
)
def local_minimum(arithmetic: Arithmetic, well_scaled: bool = False, **case: Any) -> Sides:
    svm, _, stages, model = run = fit(arithmetic, **case)
    last = stages[-1]
    yield from certificates.claimed_minimum(arithmetic, run, well_scaled)
    if not model.local_minimum_:
        return
    lowest = less_gap(svm.objective(last.point), last.gap)
    for nearby in _probes(svm, last):
        yield Comparison("F·(1 − gap) ≤ F nearby", lowest, "≤", svm.objective(nearby))
    # Costs such as 0.1 or ⅓ are rounded, which would tilt an interval of best b for the oracle.
    unrounded = not (svm.costs.floats * 2**10 % 1).any()
    if unrounded and svm.X.shape[1] == 1 and len(svm.y) <= _MOST_ROWS:
        rational = ExactSvm.of(svm.X.toarray()[:, 0], svm.y, svm.costs.floats, svm.delta)
        z = rational.minimiser(last.outliers.tolist(), Fraction(last.intercept))
        label = "ways downhill from the exact minimiser of a claimed minimum's surrogate"
        yield none_of(label, rational.downhill(z) != z)


def _probes(svm: Svm, stage: Stage) -> Iterator[Point]:
    """Points along some axes and along (w, b), so close that no margin has crossed δ."""
    z = np.append(stage.point.w.floats, stage.intercept)
    room = abs(stage.point.margins.floats - svm.delta)
    axes = [np.arange(len(z)) == k for k in sorted({*range(len(z))[:_PROBED_WEIGHTS], len(z) - 1})]
    for way in [z, *axes]:
        speeds = abs(svm.X @ way[:-1] + way[-1])
        step = np.min(room / speeds, where=(speeds > 0) & (svm.costs.floats > 0), initial=1.0) / 16
        yield from (svm.point(end[:-1], end[-1]) for end in (z + step * way, z - step * way))


@law(
    "svm.sparsity",
    "At a fixed point α_i = 0 for outliers and for u_i > 1, so support vectors have δ ≤ u_i ≤ 1, "
    "and the model is optimal for the plain SVM on the other rows: all to within the duality gap.",
    Search(svm_cases()),
    hypotheses="The run ends at a fixed point.",
    about="code",
    real_cases=real_svm_cases,
)
def sparsity(arithmetic: Arithmetic, **case: Any) -> Sides:
    run = fit(arithmetic, **case)
    svm, last = run.svm, fixed_point(run)
    alpha, dropped, margins = arithmetic.given(last.alpha), last.outliers, last.point.margins
    yield none_of("support vectors with α_i = 0", run.model.dual_coef_ == 0)
    if not svm.cccp:
        yield none_of("outliers with α_i ≠ 0", last.alpha[dropped] != 0)
    value, telling = svm.surrogate(last.point, dropped), bool(dropped.any())
    stray = abs(alpha) * ((margins - 1) * np.where(dropped, -1, 1)).maximum(0)
    rounding = alpha.sum().error * abs(last.intercept) + svm.dual(last.alpha, dropped).error
    left = (less_gap(value, last.gap) + stray.sum()).widened(rounding)
    label = "F·(1 − gap) + Σ |α_i|·|1 − u_i| over the outliers and the u_i > 1 ≤ F"
    yield Comparison(label, left, "≤", value, telling)

    rival = _plain_svm(arithmetic, svm, case["X"], dropped).point
    plain = replace(svm, cccp=False).surrogate(rival, dropped)
    label = "F, less the gap ≤ the surrogate at the plain SVM of the other rows"
    yield Comparison(label, lowest_surrogate(svm, last, rival), "≤", plain, telling)


def _plain_svm(arithmetic: Arithmetic, svm: Svm, X: Any, outliers: Array) -> Stage:
    """`HingeSVC` on the other rows alone, restated as a stage with these outliers."""
    kept = np.flatnonzero(~outliers & (svm.costs.floats > 0))
    w, b, alpha, gap = np.zeros(X.shape[1]), float(svm.y[kept[:1]].sum()), np.zeros(len(svm.y)), 0.0
    if len(np.unique(svm.y[kept])) == 2:
        rows = (X[kept], svm.y[kept], svm.costs.floats[kept])
        found = fit(arithmetic, *rows, "hinge", {"C": 1.0}).stages[0]
        w, b, alpha[kept], gap = found.point.w.floats, found.intercept, found.alpha, found.gap
    point = svm.point(w, b)
    return Stage(outliers, point, b, alpha, svm.surrogate(point, outliers), gap)


@law(
    "svm.global",
    "min F is the least surrogate minimum over all 2ⁿ sets of outliers, and the fitted F lies "
    "between it and F after the run's first stage.",
    Search(svm_cases(rows=st.integers(2, 5)), share=0.85),
    Search(svm_cases(rows=st.integers(6, _MOST_ROWS)), share=0.15),
    hypotheses=f"n ≤ {_MOST_ROWS}.",
    about="code",
)
def global_minimum(arithmetic: Arithmetic, **case: Any) -> Sides:
    if len(case["y"]) > _MOST_ROWS:
        raise NotApplicable(f"n ≤ {_MOST_ROWS}")
    svm, _, stages, model = fit(arithmetic, **case)
    least, best = yield from _least_surrogate(arithmetic, replace(svm, cccp=False), case["X"])
    attained, first, last = (svm.objective(s.point) for s in (best, stages[0], stages[-1]))
    label = "F·(1 − gap) at the best surrogate's minimiser ≤ the least surrogate minimum"
    yield Comparison(label, less_gap(attained, best.gap), "≤", least, False)
    yield Comparison("the least surrogate minimum ≤ F there", least, "≤", attained, False)
    fitted = arithmetic.given(model.objective_).widened(last.error)
    ranked = len(case["y"]) >= 3 and np.size(model.coef_) >= 2
    yield Comparison("the least surrogate minimum ≤ objective_", least, "≤", fitted, True, ranked)
    yield Comparison("objective_ ≤ F after the first stage", fitted, "≤", first, False)


def _least_surrogate(
    arithmetic: Arithmetic, svm: Svm, X: Any
) -> Generator[Comparison, None, tuple[Rounded, Stage]]:
    """A lower bound over all sets of outliers, and the stage that meets it.

    A feasible α for one set is feasible for every set that keeps its support vectors. So solving
    the set with the lowest bound raises many bounds, and few sets are ever solved.
    """
    sets = np.array(list(product([False, True], repeat=len(svm.y))))
    constants = (1 - svm.delta) * (sets @ svm.costs.floats)
    bounds, error = constants.copy(), 0.0
    solved: dict[int, Stage] = {}
    while (k := int(bounds.argmin())) not in solved:
        solved[k] = stage = _plain_svm(arithmetic, svm, X, sets[k])
        dual = yield from dual_bound(arithmetic, svm, stage, "a plain SVM")
        shared = ~sets[:, stage.alpha != 0].any(axis=1)
        bounds[shared] = np.maximum(bounds, dual.floats - constants[k] + constants)[shared]
        error = max(error, float(dual.error))
    return arithmetic.given(bounds[k]).widened(error + solved[k].value.error), solved[k]

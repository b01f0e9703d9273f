"""Where the stages begin. F is not convex, so this decides which local minimum they reach.

Under wrong labels the plain hinge SVM is a poor guide: it is often constant, and far rows turn it.
A squared hinge follows the share of each label instead, and far rows can be weighted down.
"""

from collections.abc import Callable

import numpy as np

from majorant._arrays import beside
from majorant._checks import Array
from majorant.svm.problem import Solution, Solver
from majorant.svm.targets import Targets, class_totals

_CENTRING_STEPS, _SAMPLE = 3, 10_000
# Running sums of costs that are equal but for rounding must give the same median.
_HALF = 0.5 - 1e-9


def robust_start(solver: Solver, targets: Targets, exact: bool) -> tuple[list[Solution], Array]:
    """A first model for each problem, and the rows that it gets wrong."""
    costs = targets.costs * _trust(solver.distances, targets.costs, exact)
    guesses = [solver.guess(signs, costs, exact) for signs in targets.signs]
    wrong = targets.misclassified(guesses) & (targets.costs > 0)
    # A class that lost all of its rows could never win any back.
    kept = class_totals(targets.codes, np.where(wrong, 0, targets.costs), len(targets.classes))
    return guesses, wrong & beside(wrong, kept > 0)[targets.codes]


def _trust(distances_from_mean: Callable[[Array], Array], costs: Array, exact: bool) -> Array:
    """min(1, median(r)/r)², for the distance r of a row from about the geometric median."""
    trust = np.ones_like(costs)
    for _ in range(_CENTRING_STEPS):
        pulls = costs * trust
        distances = distances_from_mean(pulls / pulls.sum())
        if not (typical := _median(distances, costs, exact)):
            break
        trust = typical / np.maximum(distances, typical)
    return trust * trust


def _median(values: Array, weights: Array, exact: bool) -> float:
    rows = np.flatnonzero(weights)
    if not exact and len(rows) > _SAMPLE:
        rows = rows[beside(rows, np.random.default_rng(0).integers(len(rows), size=_SAMPLE))]
    order = rows[np.argsort(values[rows])]
    totals = np.cumsum(weights[order])
    return float(values[order[int((totals < _HALF * totals[-1]).sum())]])

"""One round of the solver: minimise the augmented Lagrangian by a semismooth Newton method.

With residuals r_i = 1 − u_i, multipliers α and penalties σ_i, the round's objective is ½‖w‖² plus
a piecewise quadratic of each r_i whose slope is a_i = clip(α_i + σ_i r_i, lower_i, upper_i). At
its minimum, a is the proximal step from α on the dual. Rows with a_i inside their box are "free".
"""

from typing import NamedTuple

import numpy as np

from majorant._checks import Array
from majorant.svm import multipliers
from majorant.svm.direction import newton_direction
from majorant.svm.passes import inner
from majorant.svm.rows import Rows

_MAX_STEPS = 50
_FORCING = 0.1
_LINE_TOLERANCE, _LINE_STEPS = 1e-3, 100


class WorkingSet(NamedTuple):
    """The rows whose multipliers may change in a round."""

    rows: Array
    y: Array
    lower: Array
    upper: Array
    alpha: Array
    residuals: Array
    has_intercept: bool


class Round(NamedTuple):
    w: Array
    b: float
    alpha: Array
    steps: int
    finished: bool


def run_round(
    data: Rows,
    work: WorkingSet,
    w: Array,
    b: float,
    dual_w: Array,
    imbalance: float,
    sigma: float,
    steps_left: int,
    forcing: float = _FORCING,
) -> Round:
    """`dual_w` is Σ α_i y_i x_i and `imbalance` is Σ α_i y_i, over all rows."""
    rows, y, lower, upper = work.rows, work.y, work.lower, work.upper
    penalties = sigma * (upper - lower)
    # Updated in place and never recomputed, as a large σ would magnify the rounding in r.
    unclipped = work.alpha + penalties * work.residuals
    alpha = work.alpha.copy()
    gradient_w, gradient_b = w - dual_w, -imbalance
    change, step = np.zeros_like(y), 0.0
    typical_cost = float(penalties.mean()) / sigma
    steps = 0
    while True:
        pushes, free, moved = multipliers.move(
            unclipped, alpha, work.alpha, change, step, y, lower, upper, penalties
        )
        gradient_w = gradient_w - data.combine(rows, pushes)
        gradient_b = gradient_b - float(pushes.sum()) if work.has_intercept else 0.0
        steepness = inner(gradient_w, gradient_w) + gradient_b**2 / typical_cost
        if steps and steepness <= forcing * moved:
            return Round(w, b, alpha, steps, finished=True)
        if steps == min(steps_left, _MAX_STEPS):
            return Round(w, b, alpha, steps, finished=False)

        if len(free):
            dw, db = newton_direction(
                data, rows[free], penalties[free], gradient_w, gradient_b, work.has_intercept
            )
        else:
            dw, db = -gradient_w, -gradient_b / (sigma * typical_cost)
        slope = inner(gradient_w, dw) + gradient_b * db
        if not slope < 0:
            return Round(w, b, alpha, steps, finished=True)
        change = y * (data.dot(rows, dw) + db)
        step = _line_search(slope, inner(dw, dw), unclipped, change, lower, upper, penalties)
        w, b, gradient_w = w + step * dw, b + step * db, gradient_w + step * dw
        steps += 1


def _line_search(slope: float, curvature: float, *line: Array) -> float:
    """Find where the piecewise linear derivative along the direction crosses zero."""
    left, right, step = 0.0, np.inf, 1.0
    for _ in range(_LINE_STEPS):
        first, second = multipliers.derivatives(step, *line)
        first, second = first + slope + step * curvature, second + curvature
        if abs(first) <= -_LINE_TOLERANCE * slope:
            return step
        if first < 0:
            left = step
        else:
            right = step
        step -= first / second if second else np.inf
        if not left < step < right:
            step = 4 * left if right == np.inf else (left + right) / 2
    # A derivative that never turns is rounding noise along a flat direction.
    return left if right < np.inf else 0.0

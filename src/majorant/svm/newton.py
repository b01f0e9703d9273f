"""One round of the solver: minimise the augmented Lagrangian by a semismooth Newton method.

With residuals r_i = 1 − u_i, multipliers α and penalties σ_i, the round's objective is ½‖w‖² plus
a piecewise quadratic of each r_i whose slope is a_i = clip(α_i + σ_i r_i, lower_i, upper_i). At
its minimum, a is the proximal step from α on the dual. Rows with a_i inside their box are "free".
"""

from typing import NamedTuple

import numpy as np

from majorant._checks import Array
from majorant._intrinsics import add_in_any_order
from majorant._jit import kernel
from majorant.svm.direction import newton_direction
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
) -> Round:
    """`dual_w` is Σ α_i y_i x_i and `imbalance` is Σ α_i y_i, over all rows."""
    rows, y, lower, upper = work.rows, work.y, work.lower, work.upper
    penalties = sigma * (upper - lower)
    # Updated in place and never recomputed, as a large σ would magnify the rounding in r.
    unclipped = work.alpha + penalties * work.residuals
    alpha = work.alpha.copy()
    gradient_w, gradient_b = w - dual_w, -imbalance
    change, step = np.zeros(len(rows)), 0.0
    typical_cost = float(penalties.mean()) / sigma
    steps = 0
    while True:
        pushes, free, moved = _move(
            unclipped, alpha, work.alpha, change, step, y, lower, upper, penalties
        )
        gradient_w = gradient_w - data.combine(rows, pushes)
        gradient_b -= float(pushes.sum())
        if steps and gradient_w @ gradient_w + gradient_b**2 / typical_cost <= _FORCING * moved:
            return Round(w, b, alpha, steps, finished=True)
        if steps == min(steps_left, _MAX_STEPS):
            return Round(w, b, alpha, steps, finished=False)

        if len(free):
            dw, db = newton_direction(data, rows[free], penalties[free], gradient_w, gradient_b)
        else:
            dw, db = -gradient_w, -gradient_b / (sigma * typical_cost)
        slope = float(gradient_w @ dw) + gradient_b * db
        if not slope < 0:
            return Round(w, b, alpha, steps, finished=True)
        change = y * (data.dot(rows, dw) + db)
        step = _line_search(slope, float(dw @ dw), unclipped, change, lower, upper, penalties)
        w, b, gradient_w = w + step * dw, b + step * db, gradient_w + step * dw
        steps += 1


@kernel
def _move(
    unclipped: Array,
    alpha: Array,
    center: Array,
    change: Array,
    step: float,
    y: Array,
    lower: Array,
    upper: Array,
    penalties: Array,
) -> tuple[Array, Array, float]:
    """Raise the margins by step·change. Return y_i·Δa_i, the free rows and Σ (a_i − α_i)²/σ_i."""
    pushes, moved = np.empty(len(y)), 0.0
    for i in range(len(y)):
        unclipped[i] -= step * penalties[i] * change[i]
        new = min(max(unclipped[i], lower[i]), upper[i])
        pushes[i] = y[i] * (new - alpha[i])
        alpha[i] = new
        moved = add_in_any_order((moved, (new - center[i]) ** 2 / penalties[i]))
    free, count = np.empty(len(y), np.intp), 0
    for i in range(len(y)):
        free[count] = i
        count += alpha[i] == unclipped[i]
    return pushes, free[:count], moved


@kernel
def _line_search(
    slope: float,
    curvature: float,
    unclipped: Array,
    change: Array,
    lower: Array,
    upper: Array,
    penalties: Array,
) -> float:
    """Find where the piecewise linear derivative along the direction crosses zero."""
    left, right, step = 0.0, np.inf, 1.0
    for _ in range(_LINE_STEPS):
        first, second = slope + step * curvature, curvature
        for i in range(len(change)):
            speed = penalties[i] * change[i]
            there = unclipped[i] - step * speed
            before = min(max(unclipped[i], lower[i]), upper[i])
            after = min(max(there, lower[i]), upper[i])
            first = add_in_any_order((first, change[i] * (before - after)))
            second = add_in_any_order((second, speed * change[i] * (after == there)))
        if abs(first) <= -_LINE_TOLERANCE * slope:
            return step
        if first < 0:
            left = step
        else:
            right = step
        step -= first / second
        if not left < step < right:
            step = 4 * left if right == np.inf else (left + right) / 2
    # A derivative that never turns is rounding noise along a flat direction.
    return left if right < np.inf else 0.0

"""The convex problem that every stage solves, its dual, and what they certify.

    primal   ½‖w‖² + constant + Σ max(lower_i·r_i, upper_i·r_i),   r_i = 1 − y_i(w·x_i + b)
    dual     Σ α_i − ½‖Σ α_i y_i x_i‖² + constant,   lower_i ≤ α_i ≤ upper_i,   Σ α_i y_i = 0

The box [0, C] gives the hinge loss and [0, 0] drops the row. Every box contains zero. Only
`value` includes the constant. Without an intercept, b is 0 and Σ α_i y_i is free.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np

from majorant._checks import Array
from majorant.svm import multipliers
from majorant.svm.passes import inner
from majorant.svm.rows import Rows

ROUGH_GAPS, ROUGH_ROWS = (1e-2, 1e-4, 1e-6), 5000
"""With more rows, the early stages stop at these gaps."""
BEND = 2.0
"""The loss of a guess is the squared hinge up to this residual, and then straight."""

# Further from its kink than this many rounding errors, a row's loss has enough digits.
_NEAR_KINK = 2**10
_NEARBY = 0.01


@dataclass(frozen=True)
class Solution:
    w: Array
    """With a kernel, the coefficient of each row in w = Σ β_i φ(x_i)."""
    intercept: float
    alpha: Array
    residuals: Array
    regulariser: float
    """½‖w‖²."""
    margin_error: float
    value: float = np.inf
    gap: float = np.inf
    """(primal − dual)/primal, from a feasible α."""
    steps: int = 0
    move: float = np.inf
    """How far most margins came. A next solve expects to go no further."""


@dataclass(frozen=True)
class Boxes:
    """The part of the problem that does not depend on the features."""

    y: Array
    lower: Array
    upper: Array
    constant: float = 0.0
    has_intercept: bool = True

    @cached_property
    def widths(self) -> Array:
        return self.upper - self.lower

    def value(self, at: Solution) -> float:
        return at.regulariser + self.loss_and_doubt(at.residuals, 0.0)[0] + self.constant

    def loss_and_doubt(self, residuals: Array, error: float) -> tuple[float, float]:
        """The doubt is what rounding may hide in rows on their kink. It matters when C is huge."""
        return multipliers.loss(residuals, self.lower, self.upper, error, _NEAR_KINK * error)

    def count_free(self, alpha: Array) -> int:
        return int(np.count_nonzero((self.lower < alpha) & (alpha < self.upper)))

    def unsettled(self, alpha: Array, residuals: Array, radius: float) -> Array:
        """The rows but for those at a bound whose margin is over `radius` from freeing them."""
        rises = (alpha < self.upper) & (residuals >= -radius)
        return np.flatnonzero(rises | ((alpha > self.lower) & (residuals <= radius)))

    def balanced(self, alpha: Array) -> Array:
        """Make Σ α_i y_i zero, moving as little as possible off the bounds."""
        if not self.has_intercept:
            return alpha.copy()
        signed = alpha * self.y
        excess = float(signed.sum())
        room = np.minimum(alpha - self.lower, self.upper - alpha)
        if (total := float(room.sum())) <= abs(excess):
            # Moving towards zero stays in every box.
            room = np.maximum(float(np.sign(excess)) * signed, 0)
            total = float(room.sum())
        if not total:
            return alpha.copy()
        shifted: Array = np.clip(alpha - self.y * room * (excess / total), self.lower, self.upper)
        # A large move leaves its own rounding, which may dwarf that of what remains.
        return self.balanced(shifted) if abs(excess) > abs(shifted).sum() else shifted

    def best_intercept(self, b: float, residuals: Array, preferred: float, error: float) -> float:
        """Return the b that minimises the loss for this w, as near to `preferred` as possible."""
        if not self.has_intercept:
            return 0.0
        widths, live = self.widths, self.widths > 0
        flat = float(np.finfo(float).eps) * int(np.count_nonzero(live)) ** 0.5 * float(widths.sum())
        # The slope in b rises by the width of a box at each kink. It nearly always turns close
        # to b, and then the other kinks need no sorting.
        kinks = self.y * residuals
        for reach in (_NEARBY, np.inf):
            ahead = kinks >= -reach
            close = np.flatnonzero(ahead & (kinks <= reach) & live)
            slope = -float((np.where(ahead == (self.y > 0), self.upper, self.lower) * self.y).sum())
            if slope < -flat and slope + widths[close].sum() > flat:
                break
        order = close[np.argsort(kinks[close])]
        jumps = widths[order]
        slopes = np.cumsum(jumps) + slope
        falling = (slope < -flat) + int((slopes < -flat).sum())
        not_rising = 1 + int((slopes <= flat).sum())
        first, last = min(falling, len(jumps)) - 1, not_rising - 1
        left = b + float(kinks[order[first]]) if first >= 0 else -np.inf
        right = b + float(kinks[order[last]]) if last < len(jumps) else np.inf
        # Just inside the interval, so that rounding leaves no row on the costly side of its kink.
        inset = min((right - left) / 2, 4 * error)
        return float(np.clip(preferred, left + inset, right - inset))


@dataclass(frozen=True)
class Problem(Boxes):
    """The problem with the linear kernel."""

    data: Rows = field(kw_only=True)

    def dual(self, alpha: Array, dual_w: Array) -> float:
        return float(alpha.sum() - inner(dual_w, dual_w) / 2)

    def dual_w(self, alpha: Array) -> Array:
        return self.data.combine(self.data.all, alpha * self.y)


class Solver(Protocol):
    @property
    def tol(self) -> float: ...

    @property
    def largest_norm(self) -> float:
        """max ‖x_i‖, or infinity if the surrogates may not be convex."""

    def solve(self, boxes: Boxes, start: Solution, preferred: float) -> Solution:
        """Minimise a surrogate to within `tol`, at a point that is no worse than `start`.

        Of the intercepts that are best for its w, it takes the one nearest `preferred`.
        """

    def sharpen(self, boxes: Boxes, found: Solution, tol: float, preferred: float) -> Solution:
        """Go on from a solution towards a smaller gap."""

    def rough(self) -> "list[Solver]":
        """Looser solvers, if the last digits of the gap take most of the time on this data."""

    def start_at(self, y: Array, w: Array, intercept: float) -> Solution: ...

    def guess(self, y: Array, costs: Array, exact: bool) -> Solution:
        """The minimiser for the loss of `BEND`, which wrong labels do not collapse."""

    def distances(self, shares: Array) -> Array:
        """How far each row is from the mean that gives the rows these shares."""


def relative_gap(ceiling: float, floor: float) -> float:
    # Only a kernel that is not positive semidefinite can make the primal negative.
    return 0.0 if ceiling <= floor else (ceiling - floor) / max(ceiling, -floor)

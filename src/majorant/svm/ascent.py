"""Dual coordinate ascent, for problems whose Newton systems are large.

On its own it crawls along the differences of rows that nearly repeat. Those rows keep drifting when
the others have settled, so after a few passes the most restless ones are solved for together. The
constraint Σ α_i y_i = 0 is a penalty, whose multiplier b is updated after each pass.
"""

import numpy as np

from majorant._checks import Array
from majorant._jit import kernel
from majorant.svm.passes import inner
from majorant.svm.problem import BEND, Problem
from majorant.svm.record import Point, Record
from majorant.svm.rows import WIDE, HostRows

# The penalty, as a share of the mean ‖x‖².
_PENALTY = 0.01
_FIRST_PASSES, _PASSES, _MOST_CYCLES = 2, 3, 5
_GUESSING_PASSES, _SETTLED = 200, 0.02
_RESTLESS, _MEMORY = 64, 0.5
_BLOCK_PASSES, _NEGLIGIBLE = 1000, 1e-2
_LEAST_RADIUS, _MOST_RADIUS = 0.01, 0.2
_SLOW_BATCHES = 5


class Ascent:
    """Improves `alpha` in place, and the record."""

    def __init__(self, problem: Problem, data: HostRows, record: Record, alpha: Array) -> None:
        self._problem, self._data, self._record, self._alpha = problem, data, record, alpha
        self._random = np.random.default_rng(0)
        penalty = _PENALTY * float(data.square_norms.mean()) or 1.0
        self._penalty = penalty if problem.has_intercept else 0.0
        self._w, self._b = problem.dual_w(alpha), record.point.b
        self._imbalance = inner(alpha, problem.y)

    def run(self, tol: float, max_batches: int) -> int:
        """Go on while the gap keeps halving. It is measured once a batch; returns their number."""
        problem, record, alpha = self._problem, self._record, self._alpha
        if not alpha.any():
            self._passes(np.flatnonzero(problem.upper > problem.lower), _FIRST_PASSES)
            residuals = self._measure()
        else:
            residuals = record.point.residuals
        unrest = np.zeros_like(alpha)
        batches, slow, goal = 0, 0, record.gap / 2
        while record.gap > tol and batches < max_batches and slow < _SLOW_BATCHES:
            radius = np.clip(record.gap**0.5, _LEAST_RADIUS, _MOST_RADIUS)
            rows = problem.unsettled(alpha, residuals, radius)
            batches += 1
            for _ in range(min(1 + batches, _MOST_CYCLES) if len(rows) else 0):
                before = alpha[rows]
                self._passes(rows, _PASSES)
                drift = abs(alpha[rows] - before) * np.sqrt(self._data.square_norms[rows])
                unrest[rows] = _MEMORY * unrest[rows] + drift / (drift.sum() or 1)
                calm = max(len(rows) - _RESTLESS, 0)
                self._together(rows[np.argpartition(unrest[rows], calm)[calm:]])
            self._passes(rows, 1)
            residuals = self._measure()
            if self._data.suits_blas and problem.count_free(alpha) <= WIDE:
                break  # A Newton step now gains more in its time.
            slow, goal = (0, record.gap / 2) if record.gap < goal else (slow + 1, goal)
        return batches

    def guess(self, rows: Array) -> tuple[Array, float]:
        """w and b for the loss of `BEND`, whose dual is strongly concave."""
        for _ in range(_GUESSING_PASSES):
            before = self._alpha.copy()
            self._passes(rows, 1, BEND)
            if abs(self._alpha - before).sum() <= _SETTLED * self._alpha.sum():
                break
        return self._w, self._b

    def _passes(self, rows: Array, count: int, bend: float = 0.0) -> None:
        problem = self._problem
        for _ in range(count):
            self._imbalance = self._data.ascend(
                self._random.permutation(rows), problem.y, problem.lower, problem.upper,
                self._alpha, self._w, self._b, self._imbalance, self._penalty, bend,
            )  # fmt: skip
            self._b += self._penalty * self._imbalance

    def _together(self, rows: Array) -> None:
        problem, y, alpha = self._problem, self._problem.y[rows], self._alpha[rows]
        scores = self._data.dot(rows, self._w) + self._b + self._penalty * self._imbalance
        products = self._data.inner_products(rows)
        products = np.where(np.tri(len(rows), dtype=bool), products.T, products)
        gram = (products + self._penalty) * np.outer(y, y)
        _ascend_block(gram, 1 - y * scores, problem.lower[rows], problem.upper[rows], alpha)
        pushes = y * (alpha - self._alpha[rows])
        self._alpha[rows] = alpha
        self._w += self._data.combine(rows, pushes)
        self._imbalance += float(pushes.sum())

    def _measure(self) -> Array:
        residuals = self._data.residuals(self._problem.y, self._w, self._b)
        self._record.offer_primal(Point(self._w.copy(), self._b, residuals))
        # Without our w, since the gap must not rest on the rounding of a long run of updates.
        self._record.offer_dual(self._alpha)
        return residuals


@kernel
def _ascend_block(gram: Array, residuals: Array, lower: Array, upper: Array, alpha: Array) -> None:
    """After the first pass, only changes that are not far below its largest are made."""
    least, steps = 0.0, np.empty(len(alpha))
    for i in range(len(alpha)):
        steps[i] = 1 / gram[i, i]
    for number in range(_BLOCK_PASSES):
        largest = 0.0
        for i in range(len(alpha)):
            new = min(max(alpha[i] + residuals[i] * steps[i], lower[i]), upper[i])
            change = new - alpha[i]
            size = abs(change) * gram[i, i]
            if size > least:
                alpha[i] = new
                if size > largest:
                    largest = size
                for j in range(len(alpha)):
                    residuals[j] -= change * gram[i, j]
        if largest == 0:
            return
        if number == 0:
            least = _NEGLIGIBLE * largest

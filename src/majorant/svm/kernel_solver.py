"""Solves a stage with a kernel, by sequential minimal optimization on one block of rows at a time.

With β_i = α_i·y_i, the scores are Kβ + b and ‖w‖² is βᵀKβ. Every box must begin at zero.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from majorant import _jit
from majorant._checks import Array
from majorant.svm.gram import Gram
from majorant.svm.kernel import Kernel
from majorant.svm.problem import BEND, ROUGH_GAPS, ROUGH_ROWS, Boxes, Solution, Solver, relative_gap

# A step is one update of a pair of multipliers for each row, and at least this many.
_SHORTEST_SWEEP = 1000
_NEAREST_ROWS, _LARGEST_BLOCK = 100, 2500
# The rows outside a block will move its optimum, so its violation need only fall to this share.
_FORCING = 0.01
_IDLE_ROUNDS, _SHARPENING_STEPS = 5, 100
# Ctrl-C waits for compiled code, which therefore returns after this many entries of K.
_UNINTERRUPTED = 2**24
_GUESSED_ROWS, _GUESSING_STEPS, _EXACT_GUESS, _NEGLIGIBLE_COST = 4000, 30, 1e-13, 1e-12


@dataclass(frozen=True)
class KernelSolver:
    gram: Gram
    tol: float
    max_steps: int

    @property
    def largest_norm(self) -> float:
        return self.gram.largest_norm

    def start_at(self, y: Array, beta: Array, intercept: float) -> Solution:
        return self._point(y, beta, intercept, 1 - y * (self.gram.times(beta) + intercept))

    def sharpen(self, boxes: Boxes, found: Solution, tol: float, preferred: float) -> Solution:
        steps = min(self.max_steps, _SHARPENING_STEPS)
        return replace(self, tol=tol, max_steps=steps).solve(boxes, found, preferred)

    def rough(self) -> list[Solver]:
        large = self.gram.count > ROUGH_ROWS
        return [replace(self, tol=gap) for gap in ROUGH_GAPS if large and gap > self.tol]

    def guess(self, y: Array, costs: Array, exact: bool) -> Solution:
        """The dual of the squared hinge is that of the hinge, with more on the diagonal of K."""
        costs = _thinned(np.where(costs > _NEGLIGIBLE_COST * costs.max(), costs, 0))
        rows, beta = np.flatnonzero(costs), np.zeros(len(y))
        K = self.gram.block(rows)
        K[np.diag_indices_from(K)] += 1 / (2 * costs[rows])
        tol = _EXACT_GUESS if exact else ROUGH_GAPS[0]
        solver = KernelSolver(Gram(Kernel("precomputed"), K, 0), tol, _GUESSING_STEPS)
        boxes = Boxes(y[rows], beta[rows], 2 * BEND * costs[rows])
        found = solver.solve(boxes, solver.start_at(y[rows], beta[rows], 0.0), 0.0)
        beta[rows] = found.w
        return self.start_at(y, beta, found.intercept)

    def distances(self, shares: Array) -> Array:
        shares = _thinned(shares)
        with_mean = self.gram.times(shares)
        squares = self.gram.diagonal - 2 * with_mean + shares @ with_mean
        return np.sqrt(np.maximum(squares, 0))  # type: ignore[no-any-return]

    def solve(self, boxes: Boxes, start: Solution, preferred: float) -> Solution:
        tol, sweep = self.tol, max(self.gram.count, _SHORTEST_SWEEP)
        point, updates = self._moved(boxes, start, start.w), 0
        least_gap, highest_floor, idle_rounds = np.inf, -np.inf, 0
        while True:
            point = self._with_best_intercept(boxes, point, preferred)
            floor = float(point.alpha.sum()) - point.regulariser
            gap = relative_gap(_ceiling(boxes, point), floor)
            idle_rounds = 0 if gap < least_gap or floor > highest_floor else idle_rounds + 1
            least_gap, highest_floor = min(gap, least_gap), max(floor, highest_floor)
            if gap <= tol or updates >= self.max_steps * sweep or idle_rounds == _IDLE_ROUNDS:
                break
            point, made = self._refined(boxes, point, self.max_steps * sweep - updates)
            updates += max(made, sweep)

        certificate = point.alpha  # The points below are not feasible for the dual.
        if gap > tol:
            wider = self._with_best_intercept(boxes, self._stretched(boxes, point, tol), preferred)
            point = min(point, wider, key=partial(_ceiling, boxes))
        if start.w.any():
            rival = self._with_best_intercept(boxes, start, preferred)
            point = min(point, rival, key=lambda candidate: candidate.value)
        # Only a kernel that is not positive semidefinite can put the dual above the primal.
        ends = (_ceiling(boxes, point) + boxes.constant, floor + boxes.constant)
        gap, steps = relative_gap(max(ends), min(ends)), min(updates // sweep, self.max_steps)
        return replace(point, alpha=certificate, gap=gap, steps=steps)

    def _refined(self, boxes: Boxes, point: Solution, updates_left: int) -> tuple[Solution, int]:
        """Solve for the rows that add to the gap or are near the margin, holding the others."""
        beta, slopes, ends = point.w.copy(), boxes.y * point.residuals, boxes.y * boxes.upper
        lower, upper = np.minimum(ends, 0), np.maximum(ends, 0)
        rising, falling = np.flatnonzero(beta < upper), np.flatnonzero(beta > lower)
        wrong = max(np.count_nonzero(slopes[rising] >= 0), np.count_nonzero(slopes[falling] <= 0))
        # Weight moves from one side to the other, so a block needs as many rows of each.
        each = min(2 * wrong + _NEAREST_ROWS, _LARGEST_BLOCK // 2)
        rows = np.union1d(
            rising[np.argsort(-slopes[rising])[:each]], falling[np.argsort(slopes[falling])[:each]]
        )
        if not (len(rising) and len(falling)):
            return point, 0
        enough = self.tol * abs(point.value - boxes.constant) / boxes.upper[rows].sum() / 2
        if len(rows) < np.count_nonzero(ends):
            enough = max(enough, _FORCING * (slopes[rising].max() - slopes[falling].min()))
        block = beta[rows]
        task = (self.gram.block(rows), block, slopes[rows], lower[rows], upper[rows])
        made = limit = 0
        while made == limit < updates_left:
            limit = min(made + _UNINTERRUPTED // len(rows), updates_left)
            made += _update_pairs(*task, max(enough, point.margin_error), limit - made)
        beta[rows] = block
        return self._moved(boxes, point, beta), made

    def _moved(self, boxes: Boxes, point: Solution, beta: Array) -> Solution:
        """To a feasible point near β."""
        y = boxes.y
        beta = y * boxes.balanced(np.clip(y * beta, boxes.lower, boxes.upper))
        change = beta - point.w
        if self.gram.whole is not None or 2 * np.count_nonzero(change) > np.count_nonzero(beta):
            return self.start_at(y, beta, point.intercept)
        moved = self._point(y, beta, point.intercept, point.residuals - y * self.gram.times(change))
        # These residuals keep the rounding of the old ones.
        return replace(moved, margin_error=math.hypot(moved.margin_error, point.margin_error))

    def _stretched(self, boxes: Boxes, point: Solution, tol: float) -> Solution:
        """With a huge C and no loss, margins a rounding short of 1 can be the whole gap."""
        factor = 1 + tol / 8 + 2 * point.margin_error
        residuals = 1 - factor * (1 - point.residuals)
        return self._point(boxes.y, factor * point.w, factor * point.intercept, residuals)

    def _with_best_intercept(self, boxes: Boxes, point: Solution, preferred: float) -> Solution:
        b = boxes.best_intercept(point.intercept, point.residuals, preferred, point.margin_error)
        residuals = point.residuals - boxes.y * (b - point.intercept)
        moved = replace(point, intercept=b, residuals=residuals)
        return replace(moved, value=boxes.value(moved))

    def _point(self, y: Array, beta: Array, b: float, residuals: Array) -> Solution:
        regulariser = float(beta @ (y * (1 - residuals) - b)) / 2
        terms = 1 + abs(b) + self.gram.size_of_terms(beta)
        return Solution(beta, b, y * beta, residuals, regulariser, terms * np.finfo(float).eps)


def _ceiling(boxes: Boxes, point: Solution) -> float:
    return point.regulariser + sum(boxes.loss_and_doubt(point.residuals, point.margin_error))


def _thinned(weights: Array) -> Array:
    """The same total on a sample of the rows, if they are many."""
    if len(rows := np.flatnonzero(weights)) <= _GUESSED_ROWS:
        return weights
    chosen, kept = np.random.default_rng(0).choice(rows, _GUESSED_ROWS, False), 0 * weights
    kept[chosen] = weights[chosen]
    return kept * (weights.sum() / kept.sum())  # type: ignore[no-any-return]


@_jit.kernel
def _update_pairs(
    K: Array, beta: Array, slopes: Array, lower: Array, upper: Array, enough: float, limit: int
) -> int:
    """Raise the dual, whose gradient is `slopes`, by moving weight between two rows at a time."""
    diagonal = np.empty(len(beta))
    for k in range(len(beta)):
        diagonal[k] = K[k, k]
    for update in range(limit):
        i, highest, lowest = 0, -np.inf, np.inf
        for k in range(len(beta)):
            if beta[k] < upper[k] and slopes[k] > highest:
                i, highest = k, slopes[k]
            if beta[k] > lower[k]:
                lowest = min(lowest, slopes[k])
        if not highest - lowest > enough:
            return update
        j, gain, step = 0, -1.0, 0.0
        for k in range(len(beta)):
            if beta[k] > lower[k] and slopes[k] < highest:
                rise, curvature = highest - slopes[k], diagonal[i] + diagonal[k] - 2 * K[i, k]
                move = min(upper[i] - beta[i], beta[k] - lower[k])
                if rise < curvature * move:
                    move = rise / curvature
                if move * (rise - curvature * move / 2) > gain:
                    j, gain, step = k, move * (rise - curvature * move / 2), move
        beta[i] = upper[i] if step == upper[i] - beta[i] else beta[i] + step
        beta[j] = lower[j] if step == beta[j] - lower[j] else beta[j] - step
        for k in range(len(beta)):
            slopes[k] -= step * (K[i, k] - K[j, k])
    return limit

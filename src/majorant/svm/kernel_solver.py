"""Solves a stage with a kernel: scikit-learn's `SVC` does the work, and float64 finishes it.

LIBSVM keeps kernel values in float32 and reports no duality gap. So its answer is measured here,
and the rows near the margin are refined until the gap is within tolerance. With β_i = α_i·y_i,
the scores are Kβ + b and ‖w‖² is βᵀKβ.
"""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC

from majorant import _jit
from majorant._checks import Array
from majorant.svm.kernel import Kernel, as_dense
from majorant.svm.problem import Boxes, Solution, relative_gap
from majorant.svm.rows import checked_matrix

_LARGEST_INDEX = np.iinfo(np.int32).max
# A unit of `max_iter` is one update of a pair of multipliers for each row, and at least this many.
_SHORTEST_SWEEP = 1000
_NEAREST_ROWS, _LARGEST_BLOCK = 200, 2500
_IDLE_ROUNDS, _SHARPENING_SWEEPS = 5, 100


class KernelSolver:
    def __init__(self, kernel: Kernel, X: Any, tol: float, max_sweeps: int, cache_size: float):
        self._kernel, self._X = kernel, _for_libsvm(checked_matrix(X))
        self.tol, self._cache_size = tol, cache_size
        self.largest_norm = kernel.largest_norm(self._X)
        self._sweep = max(X.shape[0], _SHORTEST_SWEEP)
        self._max_updates = max_sweeps * self._sweep

    def start_at(self, y: Array, beta: Array, intercept: float) -> Solution:
        residuals = 1 - y * (self._times(beta) + intercept)
        return self._point(y, beta, intercept, residuals)

    def solve(self, boxes: Boxes, start: Solution, preferred: float) -> Solution:
        """Return a point no worse than a non-zero `start`. Every box must begin at zero."""
        beta, updates = self._by_libsvm(boxes)
        return self._finish(boxes, beta, updates, self.tol, start, preferred)

    def sharpen(self, boxes: Boxes, found: Solution, tol: float, preferred: float) -> Solution:
        updates = max(self._max_updates - _SHARPENING_SWEEPS * self._sweep, 0)
        return self._finish(boxes, found.w, updates, tol, found, preferred)

    def _finish(
        self, boxes: Boxes, beta: Array, updates: int, tol: float, rival: Solution, preferred: float
    ) -> Solution:
        alpha = boxes.balanced(np.clip(boxes.y * beta, boxes.lower, boxes.upper))
        point = self.start_at(boxes.y, boxes.y * alpha, preferred)
        least_gap, highest_floor, idle_rounds = np.inf, -np.inf, 0
        while True:
            point = self._with_best_intercept(boxes, point, preferred)
            floor = float(point.alpha.sum()) - point.regulariser
            gap = relative_gap(_ceiling(boxes, point), floor)
            idle_rounds = 0 if gap < least_gap or floor > highest_floor else idle_rounds + 1
            least_gap, highest_floor = min(gap, least_gap), max(floor, highest_floor)
            if gap <= tol or updates >= self._max_updates or idle_rounds == _IDLE_ROUNDS:
                break
            point, made = self._refined(boxes, point, tol, self._max_updates - updates)
            updates += max(made, self._sweep)

        certificate = point.alpha  # The points below are not feasible for the dual.
        if gap > tol:
            wider = self._with_best_intercept(boxes, self._stretched(boxes, point, tol), preferred)
            point = min(point, wider, key=partial(_ceiling, boxes))
        if rival.w.any():
            rival = self._with_best_intercept(boxes, rival, preferred)
            point = min(point, rival, key=lambda candidate: candidate.value)
        # Only a kernel that is not positive semidefinite can put the dual above the primal.
        ends = (_ceiling(boxes, point) + boxes.constant, floor + boxes.constant)
        gap, steps = relative_gap(max(ends), min(ends)), updates // self._sweep
        return replace(point, alpha=certificate, gap=gap, steps=steps)

    def _by_libsvm(self, boxes: Boxes) -> tuple[Array, int]:
        beta, live, kernel = np.zeros(len(boxes.y)), np.flatnonzero(boxes.upper), self._kernel
        if len(np.unique(boxes.y[live])) < 2:
            return beta, 0
        named = kernel.function != "precomputed" and not callable(kernel.function)
        model = SVC(
            kernel=kernel.function if named else "precomputed",
            gamma=kernel.gamma,
            degree=kernel.degree,
            coef0=kernel.coef0,
            cache_size=self._cache_size,
            max_iter=min(self._max_updates, _LARGEST_INDEX),
            random_state=0,  # Unused, but without it `SVC` draws from the global generator.
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solver terminated early")  # The gap will tell.
            rows = self._X[live] if named else self._block(live)
            model.fit(rows, boxes.y[live], sample_weight=boxes.upper[live])
        beta[live[model.support_]] = as_dense(model.dual_coef_)[0]
        return beta, int(model.n_iter_[0])

    def _refined(
        self, boxes: Boxes, point: Solution, tol: float, updates_left: int
    ) -> tuple[Solution, int]:
        """Solve for the rows that add to the gap or are near the margin, holding the others."""
        y, alpha, residuals = boxes.y, point.alpha, point.residuals
        wrong = np.where(residuals > 0, alpha < boxes.upper, alpha > 0)
        order = np.argsort(np.where(wrong, -1, 1) * np.abs(residuals))
        near = order[boxes.upper[order] > 0][: wrong.sum() + _NEAREST_ROWS]
        enough = tol * abs(point.value - boxes.constant) / boxes.upper[near].sum() / 2
        rows = near[:_LARGEST_BLOCK]
        ends = (y * boxes.upper)[rows]
        beta, block, slopes = point.w.copy(), point.w[rows], (y * residuals)[rows]
        limits = (np.minimum(ends, 0), np.maximum(ends, 0), max(enough, point.margin_error))
        made = _update_pairs(self._block(rows), block, slopes, *limits, updates_left)
        beta[rows] = block
        residuals = residuals - y * self._times(beta - point.w)
        return self._point(y, beta, point.intercept, residuals), made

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
        terms = 1 + abs(b) + self._size_of_terms(beta)
        return Solution(beta, b, y * beta, residuals, regulariser, terms * np.finfo(float).eps)

    def _size_of_terms(self, beta: Array) -> float:
        """‖(max_i |k(x_i, x_j)|·β_j)_j‖, with i among a few rows that include j."""
        used, terms = np.flatnonzero(beta), np.zeros(len(beta))
        for start in range(0, len(used), _NEAREST_ROWS):
            rows = used[start : start + _NEAREST_ROWS]
            terms[rows] = np.abs(self._block(rows)).max(axis=0) * beta[rows]
        return float(np.linalg.norm(terms))

    def _times(self, beta: Array) -> Array:
        used = np.flatnonzero(beta)
        return self._kernel.expand(self._X, self._kernel.vectors(self._X, used), beta[used])

    def _block(self, rows: Array) -> Array:
        values = self._kernel.matrix(self._X[rows], self._kernel.vectors(self._X, rows))
        return np.require(values, requirements=["C", "W"])


def _ceiling(boxes: Boxes, point: Solution) -> float:
    return point.regulariser + sum(boxes.loss_and_doubt(point.residuals, point.margin_error))


def _for_libsvm(X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return X
    if max(X.nnz, *X.shape) > _LARGEST_INDEX:
        raise ValueError(f"a kernel takes at most {_LARGEST_INDEX} rows, columns and entries")
    indices, starts = (a.astype(np.int32, copy=False) for a in (X.indices, X.indptr))
    return sparse.csr_array((X.data, indices, starts), shape=X.shape)


@_jit.kernel
def _update_pairs(
    K: Array, beta: Array, slopes: Array, lower: Array, upper: Array, enough: float, limit: int
) -> int:
    """Raise the dual, whose gradient is `slopes`, by moving weight between two rows at a time."""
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
                rise, curvature = highest - slopes[k], K[i, i] + K[k, k] - 2 * K[i, k]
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

"""The best primal and dual points of a solve, and the gap between them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from majorant._checks import Array
from majorant.svm.passes import inner
from majorant.svm.problem import Problem, Solution, relative_gap


class Point(NamedTuple):
    w: Array
    b: float
    """The intercept for the shifted rows."""
    residuals: Array


class Record:
    def __init__(self, problem: Problem, start: Point) -> None:
        self._problem = problem
        self.point, self.ceiling = start, sum(self._value_and_doubt(start))
        self.alpha, self.floor = np.zeros_like(problem.y), 0.0

    @property
    def gap(self) -> float:
        """Without the constant, which could hide an error in w if it is large."""
        return relative_gap(self.ceiling, self.floor)

    @property
    def whole_gap(self) -> float:
        """What `tol` promises, and enough once `gap` has stopped falling."""
        constant = self._problem.constant
        return relative_gap(self.ceiling + constant, self.floor + constant)

    def offer_primal(self, point: Point) -> None:
        if (ceiling := sum(self._value_and_doubt(point))) < self.ceiling:
            self.point, self.ceiling = point, ceiling

    def offer_dual(self, alpha: Array, dual_w: Array | None = None) -> None:
        problem, feasible = self._problem, self._problem.balanced(alpha)
        if dual_w is None:
            dual_w = problem.dual_w(feasible)
        else:
            dual_w = dual_w + problem.dual_w(feasible - alpha)
        self.offer_feasible(feasible, problem.dual(feasible, dual_w))

    def offer_feasible(self, alpha: Array, floor: float) -> None:
        if floor > self.floor:
            self.alpha, self.floor = alpha, floor

    def solution(self, preferred_intercept: float, steps: int) -> Solution:
        problem, (w, b, residuals) = self._problem, self.point
        offset, error = inner(problem.data.shift, w), problem.data.margin_error(w, b)
        best = problem.best_intercept(b, residuals, preferred_intercept + offset, error)
        # A long shift would leave the residuals with the rounding of the old intercept.
        if abs(best - b) < 1:
            residuals = residuals - problem.y * (best - b)
        else:
            residuals = problem.data.residuals(problem.y, w, best)
        self.point = Point(w, best, residuals)
        value, doubt = self._value_and_doubt(self.point)
        self.ceiling = value + doubt
        found = Solution(w, best - offset, self.alpha, residuals, inner(w, w) / 2, error)
        return replace(found, value=value + problem.constant, gap=self.whole_gap, steps=steps)

    def _value_and_doubt(self, point: Point) -> tuple[float, float]:
        problem, (w, b, residuals) = self._problem, point
        loss, doubt = problem.loss_and_doubt(residuals, problem.data.margin_error(w, b))
        return inner(w, w) / 2 + loss, doubt

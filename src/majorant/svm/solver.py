"""An augmented Lagrangian method for `Problem`, from any start.

Each round is a proximal step on the dual over the rows near the margin, so the others cost
nothing until the gap is measured. The penalty σ grows while rounds are easy.
"""

from dataclasses import replace

import numpy as np

from majorant._checks import Array
from majorant.svm.newton import WorkingSet, run_round
from majorant.svm.problem import Problem, Solution

_COLD_SIGMA, _WARM_SIGMA, _LARGEST_SIGMA = 1.0, 16.0, 1e10
_SIGMA_GROWTH = 4.0
_WARM_RADIUS = 1.0
# Beyond this ratio of a round's curvature to the regulariser's, the first round takes many steps.
_FIRST_STIFFNESS = 1e4
_IDLE_ROUNDS = 12


class _Record:
    """The lowest primal point and the highest feasible dual point so far."""

    def __init__(self, problem: Problem, start: Solution) -> None:
        self._problem = problem
        self._point = replace(start, value=problem.primal(start.w, start.residuals))
        self._alpha, self._bound = np.zeros(len(problem.y)), problem.constant

    @property
    def gap(self) -> float:
        return _relative_gap(self._point.value, self._bound)

    def offer_primal(self, w: Array, b: float, residuals: Array) -> None:
        value = self._problem.primal(w, residuals)
        if value < self._point.value:
            intercept = b - float(self._problem.data.shift @ w)
            self._point = Solution(w, intercept, self._alpha, residuals, value)

    def offer_dual(self, alpha: Array, dual_w: Array) -> None:
        feasible = self._problem.balanced(alpha)
        bound = self._problem.dual(feasible, dual_w + self._problem.dual_w(feasible - alpha))
        if bound > self._bound:
            self._alpha, self._bound = feasible, bound

    def solution(self, preferred_intercept: float, steps: int) -> Solution:
        problem, point = self._problem, self._point
        w, intercept, residuals = point.w, point.intercept, point.residuals
        move = problem.best_move_of_intercept(residuals, preferred_intercept - intercept)
        residuals = residuals - problem.y * move
        value = problem.primal(w, residuals)
        gap = _relative_gap(value, self._bound)
        return Solution(w, intercept + move, self._alpha, residuals, value, gap, steps)


def solve(problem: Problem, start: Solution, tol: float, max_steps: int) -> Solution:
    """Return a point no worse than `start`, with the best intercept that is nearest the start's.

    Its gap is within `tol`, unless the Newton steps run out or rounding stops the progress.
    """
    data, record = problem.data, _Record(problem, start)
    w, residuals = start.w, start.residuals
    b = start.intercept + float(data.shift @ w)
    alpha = np.clip(start.alpha, problem.lower, problem.upper)
    if not (problem.upper > problem.lower).any():
        record.offer_primal(0 * w, 0.0, np.ones(len(alpha)))
        return record.solution(start.intercept, 0)

    dual_w = problem.dual_w(alpha)
    warm = bool(alpha.any())
    sigma, radius = _first_sigma(problem, warm), _WARM_RADIUS if warm else np.inf
    steps = idle_rounds = 0
    # A little under `tol`, which the last move of the intercept must not round past.
    while (gap := record.gap) > 0.9 * tol and steps < max_steps and idle_rounds < _IDLE_ROUNDS:
        imbalance = float((alpha * problem.y).sum())
        work = _working_set(problem, alpha, residuals, radius, imbalance)
        done = run_round(data, work, w, b, dual_w, imbalance, sigma, max_steps - steps)
        steps += max(done.steps, 1)
        w, b, before = done.w, done.b, residuals
        residuals = problem.residuals(w, b)
        radius = float(np.abs(residuals - before).max())
        record.offer_primal(w, b, residuals)
        if done.finished:
            alpha[work.rows] = done.alpha
            dual_w = problem.dual_w(alpha)
            record.offer_dual(alpha, dual_w)
            sigma = min(sigma * _SIGMA_GROWTH, _LARGEST_SIGMA)
        else:
            sigma /= _SIGMA_GROWTH
        if record.gap > gap / 2:
            # With a huge C and no loss, margins a rounding short of 1 can be the whole gap.
            stretch = 1 + tol / 8
            record.offer_primal(stretch * w, stretch * b, 1 - stretch * (1 - residuals))
        idle_rounds = 0 if record.gap < gap else idle_rounds + 1
    return record.solution(start.intercept, steps)


def _relative_gap(value: float, bound: float) -> float:
    return (value - bound) / value if value > bound else 0.0


def _first_sigma(problem: Problem, warm: bool) -> float:
    stiffness = float(np.mean((problem.upper - problem.lower) * problem.data.square_norms))
    return (_WARM_SIGMA if warm else _COLD_SIGMA) / max(stiffness / _FIRST_STIFFNESS, 1.0)


def _working_set(
    problem: Problem, alpha: Array, residuals: Array, radius: float, imbalance: float
) -> WorkingSet:
    """Leave out the rows at a bound whose margin is further than `radius` from freeing them."""
    lower, upper = problem.lower, problem.upper
    settled = ((alpha == upper) & (residuals > radius)) | ((alpha == lower) & (residuals < -radius))
    rows = np.flatnonzero(~settled & (upper > lower))
    work = WorkingSet(rows, *(a[rows] for a in (problem.y, lower, upper, alpha, residuals)))
    room = np.where(work.y * imbalance > 0, work.alpha - work.lower, work.upper - work.alpha)
    # If these rows cannot restore Σ α_i y_i = 0, the round has no minimum in b.
    if room.sum() <= abs(imbalance) and radius < np.inf:
        return _working_set(problem, alpha, residuals, np.inf, imbalance)
    return work

"""An augmented Lagrangian method for `Problem`, from any start.

Each round is a proximal step on the dual over the rows near the margin, so the others cost
nothing until the gap is measured. The penalty σ grows while rounds are easy.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from majorant._checks import Array
from majorant.svm.newton import WorkingSet, run_round
from majorant.svm.problem import Boxes, Problem, Solution, relative_gap
from majorant.svm.rows import Rows

_COLD_SIGMA, _WARM_SIGMA, _LARGEST_SIGMA = 1.0, 16.0, 1e10
_SIGMA_GROWTH = 4.0
_WARM_RADIUS = 1.0
# Beyond this ratio of a round's curvature to the regulariser's, the first round takes many steps.
_FIRST_STIFFNESS = 1e4
_IDLE_ROUNDS = 12
_TALL_ROWS, _TALL_RATIO, _THINNING = 100_000, 500, 10
_ROUGH_GAP = 1e-2
_SHARPENING_STEPS = 100


@dataclass(frozen=True)
class LinearSolver:
    data: Rows
    tol: float
    max_steps: int

    @property
    def largest_norm(self) -> float:
        return self.data.largest_norm

    def start_at(self, y: Array, w: Array, intercept: float) -> Solution:
        b = intercept + float(self.data.shift @ w)
        residuals, error = self.data.residuals(y, w, b), self.data.margin_error(w, b)
        return Solution(w, intercept, np.zeros_like(y), residuals, float(w @ w / 2), error)

    def solve(self, boxes: Boxes, start: Solution) -> Solution:
        return solve(self._problem(boxes), start, self.tol, self.max_steps, start.intercept)

    def sharpen(self, boxes: Boxes, found: Solution, tol: float, preferred: float) -> Solution:
        steps = min(max(found.steps, _SHARPENING_STEPS), self.max_steps)
        return solve(self._problem(boxes), found, tol, steps, preferred)

    def _problem(self, boxes: Boxes) -> Problem:
        return Problem(boxes.y, boxes.lower, boxes.upper, boxes.constant, data=self.data)


class _Point(NamedTuple):
    w: Array
    b: float
    residuals: Array


class _Record:
    """The lowest primal point and the highest feasible dual point so far."""

    def __init__(self, problem: Problem, start: _Point) -> None:
        self._problem = problem
        self.point, self._ceiling = start, self._at_most(start)
        self._alpha, self._floor = np.zeros_like(problem.y), 0.0

    @property
    def gap(self) -> float:
        """Without the constant, which could hide an error in w if it is large."""
        return relative_gap(self._ceiling, self._floor)

    @property
    def whole_gap(self) -> float:
        """What `tol` promises, and enough once `gap` has stopped falling."""
        constant = self._problem.constant
        return relative_gap(self._ceiling + constant, self._floor + constant)

    def offer_primal(self, point: _Point) -> None:
        if (ceiling := self._at_most(point)) < self._ceiling:
            self.point, self._ceiling = point, ceiling

    def offer_dual(self, alpha: Array, dual_w: Array) -> None:
        feasible = self._problem.balanced(alpha)
        floor = self._problem.dual(feasible, dual_w + self._problem.dual_w(feasible - alpha))
        if floor > self._floor:
            self._alpha, self._floor = feasible, floor

    def solution(self, preferred_intercept: float, steps: int) -> Solution:
        problem, (w, b, residuals) = self._problem, self.point
        offset, error = float(problem.data.shift @ w), problem.data.margin_error(w, b)
        b = problem.best_intercept(b, residuals, preferred_intercept + offset, error)
        residuals = problem.data.residuals(problem.y, w, b)
        self.point = _Point(w, b, residuals)
        self._ceiling = self._at_most(self.point)
        value = problem.primal(w, residuals) + problem.constant
        found = Solution(w, b - offset, self._alpha, residuals, float(w @ w / 2), error)
        return replace(found, value=value, gap=self.whole_gap, steps=steps)

    def _at_most(self, point: _Point) -> float:
        problem, (w, b, residuals) = self._problem, point
        doubt = problem.doubt(residuals, problem.data.margin_error(w, b))
        return problem.primal(w, residuals) + doubt


def solve(
    problem: Problem, start: Solution, tol: float, max_steps: int, preferred: float
) -> Solution:
    """Return a point no worse than `start`, with the best intercept that is nearest `preferred`.

    Its gap is within `tol`, unless the Newton steps run out or rounding stops the progress.
    """
    data, y = problem.data, problem.y
    shifted_intercept = start.intercept + float(data.shift @ start.w)
    record = _Record(problem, _Point(start.w, shifted_intercept, start.residuals))
    # A constant model is optimal when one class is left, and a better start than a far-off one.
    for b in (1.0, -1.0):
        if problem.primal(0 * start.w, 1 - y * b) == 0:
            return _Record(problem, _Point(0 * start.w, b, 1 - y * b)).solution(preferred, 0)
    record.offer_primal(_Point(0 * start.w, 0.0, np.ones_like(y)))

    alpha = np.clip(start.alpha, problem.lower, problem.upper)
    if rough := None if alpha.any() else _from_a_sample(problem, start, max_steps):
        b = rough.intercept + float(data.shift @ rough.w)
        record.offer_primal(_Point(rough.w, b, rough.residuals))
        alpha = _pulls(problem, record.point.residuals)

    w, b, residuals = record.point
    dual_w, warm = problem.dual_w(alpha), bool(alpha.any())
    sigma, radius = _first_sigma(problem, warm), _WARM_RADIUS if warm else np.inf
    sigma /= _SIGMA_GROWTH if rough else 1
    steps = idle_rounds = 0
    # A little under `tol`, which the last move of the intercept must not round past.
    while (gap := record.gap) > 0.9 * tol and steps < max_steps and idle_rounds < _IDLE_ROUNDS:
        imbalance = float((alpha * y).sum())
        work = _working_set(problem, alpha, residuals, radius, imbalance)
        done = run_round(data, work, w, b, dual_w, imbalance, sigma, max_steps - steps)
        steps += max(done.steps, 1)
        w, b, before = done.w, done.b, residuals
        residuals = data.residuals(y, w, b)
        moves = abs(residuals - before)
        # After a sample's solution few rows change sides, and the largest move is a rare row's.
        radius = float(moves.mean() if rough else moves.max())
        record.offer_primal(_Point(w, b, residuals))
        if done.finished:
            alpha[work.rows] = done.alpha
            dual_w = problem.dual_w(alpha)
            record.offer_dual(alpha, dual_w)
            sigma = min(sigma * _SIGMA_GROWTH, _LARGEST_SIGMA)
        else:
            sigma /= _SIGMA_GROWTH
        if record.gap > gap / 2:
            if record.whole_gap <= 0.9 * tol:
                break
            # With a huge C and no loss, margins a rounding short of 1 can be the whole gap.
            stretch = 1 + tol / 8 + 2 * data.margin_error(w, b)
            record.offer_primal(_Point(stretch * w, stretch * b, 1 - stretch * (1 - residuals)))
        warming_up = done.finished and sigma <= _WARM_SIGMA
        idle_rounds = 0 if record.gap < gap or warming_up else idle_rounds + 1
    return record.solution(preferred, steps)


def _from_a_sample(problem: Problem, start: Solution, max_steps: int) -> Solution | None:
    """A rough solution of a tall problem, from a few of its rows at a higher cost."""
    data, live = problem.data, int((problem.upper > problem.lower).sum())
    if live < max(_TALL_ROWS, _TALL_RATIO * data.features):
        return None
    chosen = np.random.default_rng(live).random(data.count) < 1 / _THINNING
    factors = data.placed(_THINNING * chosen)
    sample = replace(problem, lower=factors * problem.lower, upper=factors * problem.upper)
    return solve(sample, start, _ROUGH_GAP, max_steps, start.intercept)


def _pulls(problem: Problem, residuals: Array) -> Array:
    """Multipliers that suit these residuals, with a ramp where the hinge has its kink."""
    share = np.clip(0.5 + residuals, 0, 1)
    return problem.balanced(problem.lower + share * (problem.upper - problem.lower))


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

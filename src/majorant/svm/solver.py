"""Solves `Problem` from any start: a cheap first guess if its shape allows one, then `Descent`."""

from dataclasses import dataclass, replace

import numpy as np

from majorant._arrays import beside
from majorant._checks import Array
from majorant.svm.ascent import Ascent
from majorant.svm.descent import REACH, WARM_SIGMA, Descent, suitable_sigma, typical_move
from majorant.svm.newton import WorkingSet, run_round
from majorant.svm.passes import inner
from majorant.svm.problem import BEND, ROUGH_GAPS, ROUGH_ROWS, Boxes, Problem, Solution, Solver
from majorant.svm.record import Point, Record
from majorant.svm.rows import WIDE, HostRows, Rows

_COLD_SIGMA, _SAMPLED_SIGMA = 1.0, 4.0
# Beyond this ratio of a round's curvature to the regulariser's, the first round takes many steps.
_FIRST_STIFFNESS = 1e4
_LEAST_RADIUS, _WARM_RADIUS, _MOVES = 0.01, 1.0, 3.0
_TALL_ROWS, _TALL_RATIO, _THINNING = 20_000, 200, 6
_MANY_ROWS = 100_000
_FEW_ROWS, _LONG_ROW = 50, 300
_LOST_PULLS = 0.25
_SHARPENING_STEPS = 100
_GUESSING_STEPS, _EXACT_GUESS, _ROUGH_GUESS = 30, 1e-14, 1e-2


@dataclass(frozen=True)
class LinearSolver:
    data: Rows
    tol: float
    max_steps: int
    has_intercept: bool = True

    @property
    def largest_norm(self) -> float:
        return self.data.largest_norm

    def start_at(self, y: Array, w: Array, intercept: float) -> Solution:
        b = intercept + inner(self.data.shift, w)
        residuals, error = self.data.residuals(y, w, b), self.data.margin_error(w, b)
        return Solution(w, intercept, np.zeros_like(y), residuals, inner(w, w) / 2, error)

    def solve(self, boxes: Boxes, start: Solution, preferred: float) -> Solution:
        return solve(self._problem(boxes), start, self.tol, self.max_steps, preferred)

    def sharpen(self, boxes: Boxes, found: Solution, tol: float, preferred: float) -> Solution:
        steps = min(max(found.steps, _SHARPENING_STEPS), self.max_steps)
        return solve(self._problem(boxes), found, tol, steps, preferred, proving=True)

    def rough(self) -> list[Solver]:
        large = _is_wide(self.data) or self.data.count > ROUGH_ROWS
        return [replace(self, tol=gap) for gap in ROUGH_GAPS if large and gap > self.tol]

    def guess(self, y: Array, costs: Array, exact: bool) -> Solution:
        data, rows, w = self.data, np.flatnonzero(costs), np.zeros(self.data.features)
        if not exact and (sample := _sampled(rows, data)) is not None:
            rows, costs = sample, _THINNING * costs
        zeros, upper = np.zeros_like(y), 2 * BEND * costs
        if not exact and isinstance(data, HostRows) and _is_wide(data) and not data.suits_blas:
            problem = self._problem(Boxes(y, zeros, upper))
            record = Record(problem, Point(w, 0.0, zeros + 1))
            w, b = Ascent(problem, data, record, np.zeros_like(y)).guess(rows)
        else:  # The loss of a round from α = 0 is that of the guess.
            parts = (a[rows] for a in (y, zeros, upper, zeros, zeros + 1))
            work = WorkingSet._make([rows, *parts, self.has_intercept])
            forcing = _EXACT_GUESS if exact else _ROUGH_GUESS
            w, b, *_ = run_round(data, work, w, 0.0, w, 0.0, 1 / BEND, _GUESSING_STEPS, forcing)
        return self.start_at(y, w, b - inner(data.shift, w))

    def distances(self, shares: Array) -> Array:
        data = self.data
        mean = data.combine(data.all, shares)
        squares = data.square_norms - 2 * data.dot(data.all, mean) + inner(mean, mean)
        return np.sqrt(np.maximum(squares, 0))  # type: ignore[no-any-return]

    def _problem(self, boxes: Boxes) -> Problem:
        parts = boxes.y, boxes.lower, boxes.upper, boxes.constant
        return Problem(*parts, self.has_intercept, data=self.data)


def solve(
    problem: Problem,
    start: Solution,
    tol: float,
    max_steps: int,
    preferred: float,
    proving: bool = False,
) -> Solution:
    """Return a point no worse than `start`, with the best intercept that is nearest `preferred`.

    Its gap is within `tol`, unless the Newton steps run out or rounding stops the progress.
    """
    data, y = problem.data, problem.y
    # A constant model is optimal when one class is left, and a better start than a far-off one.
    pulling = problem.upper > 0
    for b in (1.0, -1.0):
        if problem.has_intercept and not (pulling & (y != b)).any():
            return Record(problem, Point(0 * start.w, b, 1 - y * b)).solution(preferred, 0)
    shifted_intercept = start.intercept + inner(data.shift, start.w)
    record = Record(problem, Point(start.w, shifted_intercept, start.residuals))
    if record.ceiling > float(problem.upper.sum()):
        record.offer_primal(Point(0 * start.w, 0.0, np.ones_like(y)))
    if proving:  # Its α may be optimal already, and then no round would move it or offer it.
        record.offer_dual(start.alpha)
    # A little under `tol`, which the last move of the intercept must not round past.
    descent = _prepared(problem, record, start, 0.9 * tol, max_steps)
    # A proof is not worth large Newton systems, which near rounding take minutes and gain nothing.
    if not (proving and min(problem.count_free(start.alpha), data.features) > WIDE):
        descent.run(0.9 * tol, max_steps)
    found = record.solution(preferred, descent.steps)
    return replace(found, move=typical_move(found.residuals, start.residuals))


def _prepared(
    problem: Problem, record: Record, start: Solution, tol: float, max_steps: int
) -> Descent:
    data, alpha = problem.data, np.clip(start.alpha, problem.lower, problem.upper)
    stiffness = float(np.mean(problem.widths * data.square_norms))
    warm = bool((alpha != 0).any())
    scale = 1 / max(stiffness / _FIRST_STIFFNESS, 1.0)
    if isinstance(data, HostRows) and _suits_ascent(data, warm):
        batches = Ascent(problem, data, record, alpha).run(tol, max_steps)
        sigma = max(suitable_sigma(max(record.gap, tol)), WARM_SIGMA)
        return Descent(problem, record, alpha, scale * sigma, REACH / sigma, batches)
    far = not warm or (data.count > _MANY_ROWS and _lost_its_pulls(alpha, start.alpha))
    if far and isinstance(data, HostRows) and (guess := _from_a_sample(problem, data, max_steps)):
        w, b = guess.w, guess.intercept
        record.offer_primal(Point(w, b, data.residuals(problem.y, w, b)))
        alpha = _pulls(problem, record.point.residuals)
        return Descent(problem, record, alpha, scale * _SAMPLED_SIGMA, _WARM_RADIUS)
    if warm:
        radius = min(max(_MOVES * start.move, _LEAST_RADIUS), _WARM_RADIUS)
        return Descent(problem, record, alpha, scale * max(WARM_SIGMA, REACH / radius), radius)
    return Descent(problem, record, alpha, scale * _COLD_SIGMA, np.inf)


def _lost_its_pulls(alpha: Array, before: Array) -> bool:
    """Whether so many support vectors are dropped that the last solution is a poor guide."""
    return bool(np.count_nonzero(alpha != before) > _LOST_PULLS * np.count_nonzero(before != 0))


def _suits_ascent(data: Rows, warm: bool) -> bool:
    """A Newton system costs the square of a row's entries, and a cold start has all rows in it."""
    costly = data.features > WIDE or (data.entries > _LONG_ROW * data.count and not warm)
    return bool(costly and data.count > _FEW_ROWS)


def _is_wide(data: Rows) -> bool:
    return bool(min(data.count, data.features) > WIDE)


def _from_a_sample(problem: Problem, data: HostRows, max_steps: int) -> Solution | None:
    """A rough solution of a tall problem, from a few of its rows at a higher cost."""
    if (rows := _sampled(np.flatnonzero(problem.upper > problem.lower), data)) is None:
        return None
    y, lower, upper = problem.y[rows], problem.lower[rows], problem.upper[rows]
    sample = data.subset(rows, np.empty((0, data.features)))
    solver = LinearSolver(sample, ROUGH_GAPS[0], max_steps, problem.has_intercept)
    start = solver.start_at(y, np.zeros(data.features), 0.0)
    return solver.solve(Boxes(y, _THINNING * lower, _THINNING * upper), start, 0.0)


def _sampled(rows: Array, data: Rows) -> Array | None:
    if len(rows) < max(_TALL_ROWS, _TALL_RATIO * data.features):
        return None
    chosen = np.random.default_rng(len(rows)).random(len(rows)) < 1 / _THINNING
    return rows[beside(rows, np.flatnonzero(chosen))]


def _pulls(problem: Problem, residuals: Array) -> Array:
    """Multipliers that suit these residuals, with a ramp where the hinge has its kink."""
    share = np.clip(0.5 + residuals, 0, 1)
    return problem.balanced(problem.lower + share * problem.widths)

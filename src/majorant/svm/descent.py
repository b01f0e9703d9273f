"""The rounds of an augmented Lagrangian method for `Problem`.

A round is a proximal step on the dual over the rows near the margin, and the penalty σ grows while
rounds are easy. Measuring the gap takes all rows. So when few are near the margin, the rounds go on
in a condensed problem, until that is solved or its margins have moved too far to trust it.
"""

import math
from dataclasses import dataclass

import numpy as np

from majorant._arrays import to_host
from majorant._checks import Array
from majorant.svm.condensed import Condensed
from majorant.svm.newton import WorkingSet, run_round
from majorant.svm.problem import Problem
from majorant.svm.record import Point, Record
from majorant.svm.rows import HostRows

_SIGMA_GROWTH, WARM_SIGMA, _LARGEST_SIGMA = 4.0, 16.0, 1e10
_IDLE_ROUNDS = 12
# Condensing pays when it leaves out this many rows, and keeps at most this share.
_LEFT_OUT, _KEPT = 4000, 1 / 3
# A condensed problem is trusted until its margins have moved by this share of the radius.
_LEASH = 0.5
# The radius is this many times the last move, and a round moves no margin much past REACH/σ.
_SPREAD, REACH = 1.5, 3.0
_SAMPLE = 500


def suitable_sigma(gap: float) -> float:
    """About the σ at which a cold start passes this gap."""
    return 1 / math.sqrt(gap)


def typical_move(residuals: Array, before: Array) -> float:
    """The upper quartile of a sample, since rows with a rare feature can move very far."""
    stride = 1 + len(residuals) // _SAMPLE
    moves = np.sort(to_host(abs(residuals[::stride] - before[::stride])))
    return float(moves[3 * len(moves) // 4])


@dataclass
class Descent:
    problem: Problem
    record: Record
    alpha: Array
    sigma: float
    radius: float
    """How far a margin is expected to move."""
    steps: int = 0

    def __post_init__(self) -> None:
        self._point = self.record.point
        self._dual_w: Array | None = None

    def run(self, tol: float, max_steps: int, leash: float = np.inf) -> None:
        """Stop early once the margins have moved by `leash`."""
        record, start, idle_rounds = self.record, self._point.residuals, 0
        has_intercept = self.problem.has_intercept
        trusted, noise = True, math.ulp(1.0) * math.sqrt(len(start))
        while (gap := record.gap) > tol and self.steps < max_steps and idle_rounds < _IDLE_ROUNDS:
            imbalance = float((self.alpha * self.problem.y).sum()) if has_intercept else 0.0
            work, data = self._working_set(imbalance), self.problem.data
            few = len(work.rows) <= min(_KEPT * data.count, data.count - _LEFT_OUT)
            if few and trusted and isinstance(data, HostRows):
                self._condense(data, work.rows, tol, max_steps)
                warming_up = False
            else:
                warming_up = self._round(work, imbalance, max_steps) and self.sigma <= WARM_SIGMA
            trusted = record.gap < gap / 2
            if record.gap > gap / 2:
                if record.whole_gap <= tol or record.gap <= noise:
                    break
                self._stretch(tol)
            if leash < np.inf and typical_move(self._point.residuals, start) > leash:
                break
            idle_rounds = 0 if record.gap < gap or warming_up else idle_rounds + 1

    def _round(self, work: WorkingSet, imbalance: float, max_steps: int) -> bool:
        problem, (w, b, _), steps_left = self.problem, self._point, max_steps - self.steps
        if self._dual_w is None:
            self._dual_w = problem.dual_w(self.alpha)
        done = run_round(problem.data, work, w, b, self._dual_w, imbalance, self.sigma, steps_left)
        self.steps += max(done.steps, 1)
        self._move_to(done.w, done.b)
        if done.finished:
            self.alpha[work.rows] = done.alpha
            self._dual_w = problem.dual_w(self.alpha)
            self.record.offer_dual(self.alpha, self._dual_w)
            self.sigma = min(self.sigma * _SIGMA_GROWTH, _LARGEST_SIGMA)
        else:
            self.sigma /= _SIGMA_GROWTH
        return done.finished

    def _condense(self, data: HostRows, near: Array, tol: float, max_steps: int) -> None:
        small = Condensed(self.problem, data, self.alpha, near)
        record = Record(small.problem, small.point(*self._point[:2]))
        inner = Descent(small.problem, record, small.alpha, self.sigma, self.radius, self.steps)
        inner.run(0.95 * tol, max_steps, _LEASH * self.radius)
        self.steps = max(inner.steps, self.steps + 1)
        self.alpha, self._dual_w = small.shared_out(inner.alpha), None
        self.record.offer_feasible(small.shared_out(record.alpha), record.floor)
        self._move_to(*inner._point[:2])
        # Rows that were left out may have crossed, and a large σ would then take many steps.
        suitable = suitable_sigma(max(self.record.gap, tol))
        self.sigma = min(max(suitable, self.sigma), inner.sigma)
        self.radius = min(self.radius, REACH / self.sigma)

    def _move_to(self, w: Array, b: float) -> None:
        residuals = self.problem.data.residuals(self.problem.y, w, b)
        self.radius = _SPREAD * typical_move(residuals, self._point.residuals)
        self._point = Point(w, b, residuals)
        self.record.offer_primal(self._point)

    def _stretch(self, tol: float) -> None:
        """With a huge C and no loss, margins a rounding short of 1 can be the whole gap."""
        w, b, residuals = self._point
        stretch = 1 + tol / 8 + 2 * self.problem.data.margin_error(w, b)
        self.record.offer_primal(Point(stretch * w, stretch * b, 1 - stretch * (1 - residuals)))

    def _working_set(self, imbalance: float) -> WorkingSet:
        problem, alpha, r = self.problem, self.alpha, self._point.residuals
        lower, upper = problem.lower, problem.upper
        for radius in (self.radius, np.inf):
            rows = problem.unsettled(alpha, r, radius)
            parts = (a[rows] for a in (problem.y, lower, upper, alpha, r))
            work = WorkingSet._make([rows, *parts, problem.has_intercept])
            falls = work.y * imbalance > 0
            room = np.where(falls, work.alpha - work.lower, work.upper - work.alpha)
            # If these rows cannot restore Σ α_i y_i = 0, the round has no minimum in b.
            if room.sum() > abs(imbalance):
                break
        self.radius = radius
        return work

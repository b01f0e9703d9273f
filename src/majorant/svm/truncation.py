"""The truncated-hinge SVM as a sequence of convex stages, run by `majorant.mm.minimize`."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Protocol

import numpy as np

from majorant import mm
from majorant._arrays import to_host
from majorant._checks import Array
from majorant.svm.loss import TruncatedLoss
from majorant.svm.problem import Boxes, Solution

_SINGLE_TIE_MOVES = 8
# A larger `tol` asks for speed and not for a proof. A smaller gap is lost in rounding.
_LARGEST_PROVING_GAP, _SMALLEST_GAP = 1e-6, 1e-15
_SHARPENING = 100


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


@dataclass(frozen=True)
class Stage:
    """One solved surrogate."""

    outliers: Array
    """The mask of the rows that the surrogate treats as outliers."""
    solution: Solution
    """Its minimiser `w` and `intercept`, with `alpha`, its `value` and the relative `gap`."""
    objective: float
    """The truncated objective F at that minimiser."""
    problem: int = 0
    """With more than two classes, the index of the class that is set against the rest."""


class Truncation:
    """Lowers F = ½‖w‖² + `loss`. A `rough` solver will do until a stage may be the last."""

    def __init__(
        self,
        loss: TruncatedLoss,
        solver: Solver,
        rough: Solver | None,
        problem: int,
        max_stages: int,
    ) -> None:
        self._loss, self._solver, self._problem, self._rough = loss, solver, problem, rough
        self._max_stages = max_stages
        self._seen: set[bytes] = set()

    def run(
        self, start: Solution, from_its_outliers: bool, on_stage: Callable[[Stage], object] | None
    ) -> mm.Result[Stage]:
        """The history holds F after each stage."""
        first = self._solve(self._loss.outliers(start.residuals) & from_its_outliers, start)
        if on_stage is not None:
            on_stage(first)
        return mm.minimize(
            lambda stage: stage.objective,
            self._majorize,
            first,
            tol=None,
            max_steps=self._max_stages - 1,
            # A margin is a sum of terms that may be far larger than itself.
            scale=float(self._loss.costs.sum() * first.solution.margin_error / np.finfo(float).eps),
            on_step=on_stage,
        )

    def is_local_minimum(self, stage: Stage) -> bool:
        """Around a fixed point without ties, F is the convex surrogate that it minimises."""
        found = stage.solution
        return self._seems_final(stage.outliers, found) and found.gap < self._proving_gap(found)

    def _seems_final(self, outliers: Array, found: Solution) -> bool:
        return (
            found.gap <= min(self._solver.tol, _LARGEST_PROVING_GAP)
            and np.array_equal(self._loss.outliers(found.residuals), outliers)
            and not self._loss.ties(found.residuals).any()
        )

    def _may_be_last(self, outliers: Array, found: Solution) -> bool:
        following = map(_digest, self._sides(outliers, found)[:2])
        repeats = not (self._seen | {_digest(outliers)}).isdisjoint(following)
        return repeats or len(self._seen) + 1 >= self._max_stages

    def _sides(self, outliers: Array, found: Solution) -> tuple[Array, Array, Array]:
        """The next outliers if tied rows keep their side, the same if they do not, and the ties."""
        strict, ties = self._loss.outliers(found.residuals), self._loss.ties(found.residuals)
        return (ties & outliers) | (~ties & strict), strict, ties

    def _proving_gap(self, found: Solution) -> float:
        """Below this gap the exact minimiser has the same outliers, and no margin at δ.

        An excess e puts w within √(2e) of it, and the best b follows a quantile of the scores. So
        no margin is further from its exact value than 2·max ‖x_i‖·√(2e).
        """
        room = self._loss.clearance(found.residuals) - found.margin_error
        with np.errstate(divide="ignore", over="ignore"):
            excess = (np.float64(max(room, 0)) / self._solver.largest_norm) ** 2 / 8
            return float(excess / abs(found.value)) - _SMALLEST_GAP

    def _majorize(self, stage: Stage) -> mm.Surrogate[Stage] | None:
        self._seen.add(_digest(stage.outliers))
        outliers, strict, ties = self._sides(stage.outliers, stage.solution)
        following = self._solve_if_new(outliers, stage)
        # A tied row on the wrong side of δ keeps the surrogate from quite touching F.
        if following and following.objective > stage.objective and (outliers != strict).any():
            following = self._solve_if_new(strict, stage)
        following = following or self._move_ties(stage, outliers, ties)
        return self._surrogate(following) if following else None

    def _move_ties(self, stage: Stage, outliers: Array, ties: Array) -> Stage | None:
        """A fixed point with ties need not be a local minimum: try their other side."""
        tied = np.flatnonzero(ties)
        goal = stage.objective - self._solver.tol * abs(stage.objective)
        singles = list(tied[:_SINGLE_TIE_MOVES, None])
        for rows in [tied, *singles] if len(tied) > 1 else singles:
            moved = outliers.copy()
            moved[rows] = ~moved[rows]
            candidate = self._solve_if_new(moved, stage)
            if candidate and candidate.objective < goal:
                return candidate
        return None

    def _surrogate(self, solved: Stage) -> mm.Surrogate[Stage]:
        def value(stage: Stage) -> float:
            return self._loss.surrogate(solved.outliers).value(stage.solution)

        return mm.Surrogate(value, lambda: solved)

    def _solve_if_new(self, outliers: Array, after: Stage) -> Stage | None:
        return None if _digest(outliers) in self._seen else self._solve(outliers, after.solution)

    def _solve(self, outliers: Array, start: Solution) -> Stage:
        boxes, last_b = self._loss.surrogate(outliers), start.intercept
        found, tol = (self._rough or self._solver).solve(boxes, start, last_b), np.inf
        if self._rough and self._may_be_last(outliers, found):
            self._rough = None  # The stages that are left move the model very little.
            found = self._solver.solve(boxes, found, last_b)
        # Where the surrogate is flat, a gap of 1e-8 can leave a tied margin 1e-4 away from δ.
        while self._seems_final(outliers, found) and tol > _SMALLEST_GAP:
            needed = self._proving_gap(found)
            if found.gap < needed or self._solver.largest_norm == np.inf:
                break
            tol = max(min(needed / 4, tol / _SHARPENING), _SMALLEST_GAP)
            sharper = self._solver.sharpen(boxes, found, tol, last_b)
            if sharper.gap >= found.gap:
                break
            found = sharper
        return Stage(outliers, found, self._loss.objective(found), self._problem)


def _digest(mask: Array) -> bytes:
    return blake2b(to_host(np.packbits(mask)).tobytes(), digest_size=16).digest()

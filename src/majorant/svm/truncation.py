"""The truncated-hinge SVM as a sequence of convex stages, run by `majorant.mm.minimize`."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from majorant import mm
from majorant._checks import Array
from majorant.svm.problem import Problem, Solution
from majorant.svm.solver import solve

# A margin this close to δ is a tie. A bare u < δ would let rounding choose, and can cycle.
TIE = 1e-6
_SINGLE_TIE_MOVES = 8


@dataclass(frozen=True)
class Stage:
    """One solved surrogate."""

    outliers: Array
    """The mask of the rows that the surrogate treats as outliers."""
    solution: Solution
    """Its minimiser `w` and `intercept`, with `alpha`, its `value` and the relative `gap`."""
    objective: float
    """The truncated objective F at that minimiser."""


class Truncation:
    """F = ½‖w‖² + Σ C_i·min([1 − u_i]₊, 1 − δ), where `plain` has the boxes [0, C_i]."""

    def __init__(self, plain: Problem, delta: float, cccp: bool, tol: float, max_steps: int):
        self._plain, self._costs, self._cap = plain, plain.upper, 1 - delta
        self._cccp, self._tol, self._max_steps = cccp, tol, max_steps
        self._seen: set[bytes] = set()

    def run(
        self,
        start: Solution,
        from_its_outliers: bool,
        max_stages: int,
        on_stage: Callable[[Stage], object] | None,
    ) -> mm.Result[Stage]:
        """The history holds F after each stage."""
        outliers = self._strict_outliers(start) & from_its_outliers
        first = self._solve(outliers, start)
        if on_stage is not None:
            on_stage(first)
        # A margin is a sum of terms that may be far larger than itself.
        error = self._plain.data.margin_error(first.solution.w, first.solution.intercept)
        return mm.minimize(
            lambda stage: stage.objective,
            self._majorize,
            first,
            tol=None,
            max_steps=max_stages - 1,
            scale=float(self._costs.sum() * error / np.finfo(float).eps),
            on_step=on_stage,
        )

    def _majorize(self, stage: Stage) -> mm.Surrogate[Stage] | None:
        self._seen.add(_digest(stage.outliers))
        ties = (np.abs(stage.solution.residuals - self._cap) <= TIE) & (self._costs > 0)
        outliers = np.where(ties, stage.outliers, self._strict_outliers(stage.solution))
        if _digest(outliers) not in self._seen:
            return self._surrogate(outliers, lambda: self._descend(outliers, stage))
        if better := self._move_ties(stage, outliers, ties):
            return self._surrogate(better.outliers, lambda: better)
        return None

    def _descend(self, outliers: Array, stage: Stage) -> Stage:
        following = self._solve(outliers, stage.solution)
        # A tied row on the wrong side of δ keeps the surrogate from quite touching F.
        if following.objective > stage.objective:
            touching = self._strict_outliers(stage.solution)
            if not np.array_equal(touching, outliers):
                return self._solve(touching, stage.solution)
        return following

    def _move_ties(self, stage: Stage, outliers: Array, ties: Array) -> Stage | None:
        """A fixed point with ties need not be a local minimum: try their other side."""
        tied = np.flatnonzero(ties)
        singles = list(tied[:_SINGLE_TIE_MOVES, None])
        for rows in [tied, *singles] if len(tied) > 1 else singles:
            moved = outliers.copy()
            moved[rows] ^= True
            if _digest(moved) not in self._seen:
                candidate = self._solve(moved, stage.solution)
                if candidate.objective < (1 - self._tol) * stage.objective:
                    return candidate
        return None

    def _strict_outliers(self, point: Solution) -> Array:
        return np.asarray((point.residuals > self._cap) & (self._costs > 0))

    def _problem(self, outliers: Array) -> Problem:
        dropped = self._costs * outliers
        lower = -dropped if self._cccp else self._plain.lower
        constant = self._cap * float(dropped.sum())
        return Problem(self._plain.data, self._plain.y, lower, self._costs - dropped, constant)

    def _surrogate(self, outliers: Array, minimize: Callable[[], Stage]) -> mm.Surrogate[Stage]:
        def value(stage: Stage) -> float:
            problem = self._problem(outliers)
            return problem.primal(stage.solution.w, stage.solution.residuals) + problem.constant

        return mm.Surrogate(value, minimize)

    def _solve(self, outliers: Array, start: Solution) -> Stage:
        found = solve(self._problem(outliers), start, self._tol, self._max_steps)
        objective = self._plain.primal(found.w, np.minimum(found.residuals, self._cap))
        return Stage(outliers, found, objective)


def _digest(mask: Array) -> bytes:
    return blake2b(np.packbits(mask).tobytes(), digest_size=16).digest()

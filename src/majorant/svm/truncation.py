"""The truncated-hinge SVM as a sequence of convex stages, run by `majorant.mm.minimize`."""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from typing import TypeAlias

import numpy as np

from majorant import mm
from majorant._checks import Array
from majorant.svm.loss import TruncatedLoss
from majorant.svm.problem import Boxes, Solution

Solver: TypeAlias = Callable[[Boxes, Solution], Solution]
"""Minimises a surrogate, and returns a point that is no worse than the given one."""

_SINGLE_TIE_MOVES = 8
# With a larger gap the margins are too rough to tell which rows are tied.
_LARGEST_PROVING_GAP = 1e-6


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
    """Lowers F = ½‖w‖² + `loss`. `solve` reaches the relative gap `tol` if it can."""

    def __init__(self, loss: TruncatedLoss, solve: Solver, tol: float, problem: int) -> None:
        self._loss, self._solver, self._tol, self._problem = loss, solve, tol, problem
        self._seen: set[bytes] = set()

    def run(
        self,
        start: Solution,
        from_its_outliers: bool,
        max_stages: int,
        on_stage: Callable[[Stage], object] | None,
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
            max_steps=max_stages - 1,
            # A margin is a sum of terms that may be far larger than itself.
            scale=float(self._loss.costs.sum() * first.solution.margin_error / np.finfo(float).eps),
            on_step=on_stage,
        )

    def is_local_minimum(self, stage: Stage) -> bool:
        """At a fixed point without ties, F is the convex surrogate in a whole neighbourhood."""
        residuals = stage.solution.residuals
        solved = stage.solution.gap <= min(self._tol, _LARGEST_PROVING_GAP)
        fixed = np.array_equal(self._loss.outliers(residuals), stage.outliers)
        return solved and fixed and not self._loss.ties(residuals).any()

    def _majorize(self, stage: Stage) -> mm.Surrogate[Stage] | None:
        self._seen.add(_digest(stage.outliers))
        ties = self._loss.ties(stage.solution.residuals)
        strict = self._loss.outliers(stage.solution.residuals)
        outliers = np.where(ties, stage.outliers, strict)
        following = self._solve_if_new(outliers, stage)
        # A tied row on the wrong side of δ keeps the surrogate from quite touching F.
        if following and following.objective > stage.objective and (outliers != strict).any():
            following = self._solve_if_new(strict, stage)
        following = following or self._move_ties(stage, outliers, ties)
        return self._surrogate(following) if following else None

    def _move_ties(self, stage: Stage, outliers: Array, ties: Array) -> Stage | None:
        """A fixed point with ties need not be a local minimum: try their other side."""
        tied = np.flatnonzero(ties)
        goal = stage.objective - self._tol * abs(stage.objective)
        singles = list(tied[:_SINGLE_TIE_MOVES, None])
        for rows in [tied, *singles] if len(tied) > 1 else singles:
            moved = outliers.copy()
            moved[rows] ^= True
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
        found = self._solver(self._loss.surrogate(outliers), start)
        return Stage(outliers, found, self._loss.objective(found), self._problem)


def _digest(mask: Array) -> bytes:
    return blake2b(np.packbits(mask).tobytes(), digest_size=16).digest()

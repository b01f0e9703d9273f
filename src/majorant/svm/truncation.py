"""The truncated-hinge SVM as a sequence of convex stages, run by `majorant.mm.minimize`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from majorant import mm
from majorant._arrays import to_host
from majorant._checks import Array
from majorant.svm.loss import TruncatedLoss
from majorant.svm.problem import Boxes, Solution, Solver

_SINGLE_TIE_MOVES = 8
# A larger `tol` asks for speed and not for a proof. A smaller gap is lost in rounding.
_LARGEST_PROVING_GAP, _SMALLEST_GAP = 1e-6, 1e-15
_SHARPENING = 100


@dataclass(frozen=True)
class Stage:
    """One solved surrogate. With more than two classes, one class's part of it."""

    outliers: Array
    """The mask of the rows that the surrogate treats as outliers."""
    solution: Solution
    """Its minimiser `w` and `intercept`, with `alpha`, its `value` and the relative `gap`."""
    objective: float
    """The truncated objective F after this stage, over all classes."""
    problem: int = 0
    """With more than two classes, the index of the class that is set against the rest."""


class Solved(NamedTuple):
    """A stage, with a solution for each binary problem."""

    outliers: Array
    solutions: Sequence[Solution]
    objective: float


class Truncation:
    """Lowers F = Σ ½‖w_k‖² + `loss`. Each `rough` solver will do until a stage may be the last."""

    def __init__(
        self, loss: TruncatedLoss, solver: Solver, rough: list[Solver], max_stages: int
    ) -> None:
        self._loss, self._solver, self._max_stages = loss, solver, max_stages
        self._solvers = [*rough, solver]
        self._seen: set[bytes] = set()

    def run(
        self,
        outliers: Array,
        starts: Sequence[Solution],
        intercepts: Sequence[float],
        on_stage: Callable[[Stage], object] | None,
    ) -> mm.Result[Solved]:
        """The first stage has these outliers, and prefers these intercepts."""

        def report(stage: Solved) -> None:
            for problem, found in enumerate(stage.solutions):
                if on_stage is not None:
                    on_stage(Stage(stage.outliers, found, stage.objective, problem))

        report(first := self._solve(outliers, starts, intercepts))
        return mm.minimize(
            lambda stage: stage.objective,
            self._majorize,
            first,
            tol=None,
            max_steps=self._max_stages - 1,
            # A margin is a sum of terms that may be far larger than itself.
            scale=float(self._loss.costs.sum() * _error(first.solutions) / np.finfo(float).eps),
            on_step=report,
        )

    def is_local_minimum(self, stage: Solved) -> bool:
        """Around a fixed point without ties, F is the convex surrogate that it minimises."""
        outliers, found, _ = stage
        pairs = zip(found, self._proving_gaps(found), strict=True)
        return self._seems_final(outliers, found) and all(each.gap < gap for each, gap in pairs)

    def _seems_final(self, outliers: Array, found: Sequence[Solution]) -> bool:
        if max(each.gap for each in found) > min(self._solver.tol, _LARGEST_PROVING_GAP):
            return False
        _, strict, ties = self._sides(outliers, found)
        return np.array_equal(strict, outliers) and not ties.any()

    def _may_be_last(self, outliers: Array, found: Sequence[Solution]) -> bool:
        following = map(_digest, self._sides(outliers, found)[:2])
        repeats = not (self._seen | {_digest(outliers)}).isdisjoint(following)
        return repeats or len(self._seen) + 1 >= self._max_stages

    def _sides(self, outliers: Array, found: Sequence[Solution]) -> tuple[Array, Array, Array]:
        """The next outliers if tied rows keep their side, the same if they do not, and the ties."""
        excess = self._loss.excess(found)
        strict, ties = self._loss.outliers(excess), self._loss.ties(excess)
        return (ties & outliers) | (~ties & strict), strict, ties

    def _proving_gaps(self, found: Sequence[Solution]) -> list[float]:
        """Below these gaps the exact minimiser has the same outliers, and no row at the cap.

        An absolute gap e puts w within √(2e) of it, and the best b follows a quantile of the
        scores. So no margin is further from its exact value than 2·max ‖x_i‖·√(2e).
        """
        room = (self._loss.clearance(self._loss.excess(found)) - _error(found)) / len(found)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            most = (np.float64(max(room, 0)) / self._solver.largest_norm) ** 2 / 8
            return [float(most / abs(each.value)) - _SMALLEST_GAP for each in found]

    def _majorize(self, stage: Solved) -> mm.Surrogate[Solved] | None:
        self._seen.add(_digest(stage.outliers))
        outliers, strict, ties = self._sides(stage.outliers, stage.solutions)
        following = self._solve_if_new(outliers, stage)
        # A tied row on the wrong side of δ keeps the surrogate from quite touching F.
        if following and following.objective > stage.objective and (outliers != strict).any():
            following = self._solve_if_new(strict, stage)
        following = following or self._move_ties(stage, outliers, ties)
        return self._surrogate(following) if following else None

    def _move_ties(self, stage: Solved, outliers: Array, ties: Array) -> Solved | None:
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

    def _surrogate(self, solved: Solved) -> mm.Surrogate[Solved]:
        def value(stage: Solved) -> float:
            return sum(map(Boxes.value, self._loss.surrogate(solved.outliers), stage.solutions))

        return mm.Surrogate(value, lambda: solved)

    def _solve_if_new(self, outliers: Array, after: Solved) -> Solved | None:
        if _digest(outliers) in self._seen:
            return None
        return self._solve(outliers, after.solutions, [each.intercept for each in after.solutions])

    def _solve(
        self, outliers: Array, starts: Sequence[Solution], intercepts: Sequence[float]
    ) -> Solved:
        boxes = self._loss.surrogate(outliers)
        found = list(map(self._solvers[0].solve, boxes, starts, intercepts))
        while len(self._solvers) > 1 and self._may_be_last(outliers, found):
            del self._solvers[0]  # The stages that are left move the model less than it can see.
            found = list(map(self._solvers[0].solve, boxes, found, intercepts))
        # Where the surrogate is flat, a gap of 1e-8 can leave a tied margin 1e-4 away from δ.
        tols, improving = [np.inf] * len(found), self._solver.largest_norm < np.inf
        while improving and self._seems_final(outliers, found):
            improving = False
            for k, needed in enumerate(self._proving_gaps(found)):
                if found[k].gap >= needed and tols[k] > _SMALLEST_GAP:
                    tols[k] = max(min(needed / 4, tols[k] / _SHARPENING), _SMALLEST_GAP)
                    sharper = self._solver.sharpen(boxes[k], found[k], tols[k], intercepts[k])
                    if sharper.gap < found[k].gap:
                        found[k], improving = sharper, True
                    if sharper.gap > tols[k]:  # It has had all the work that a proof may take.
                        tols[k] = 0
        return Solved(outliers, found, self._loss.objective(found))


def _error(found: Sequence[Solution]) -> float:
    return sum(each.margin_error for each in found)


def _digest(mask: Array) -> bytes:
    return blake2b(to_host(np.packbits(mask)).tobytes(), digest_size=16).digest()

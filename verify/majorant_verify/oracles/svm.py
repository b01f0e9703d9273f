"""The truncated-hinge objective, its surrogates and their dual."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from majorant_verify.tolerance import SAFETY, Array, Rounded

TIE = 1e-6
"""A row whose margin is this close to δ may be treated as either kept or dropped."""


@dataclass(frozen=True)
class Point:
    w: Rounded
    margins: Rounded


@dataclass(frozen=True)
class Svm:
    X: Any
    """A COO array."""
    y: Array
    costs: Rounded
    delta: float
    cccp: bool

    def point(self, w: Array, b: float) -> Point:
        weights = Rounded.of(w, self.costs.precise)
        scores = _sum_by(self.X.row, weights[self.X.col] * self.X.data, len(self.y))
        return Point(weights, (scores + b) * self.y)

    def objective(self, at: Point) -> Rounded:
        return self._total(at, (1 - at.margins).maximum(0).minimum(self._cap))

    def surrogate(self, at: Point, outliers: Array) -> Rounded:
        dropped = self._cap + (at.margins - 1).maximum(0) if self.cccp else self._cap
        return self._total(at, (1 - at.margins).maximum(0) * ~outliers + dropped * outliers)

    def tie_slack(self, at: Point) -> Rounded:
        """How far above the objective tied rows may leave a surrogate at its own point."""
        distance = abs(at.margins - self.delta)
        return (self.costs * distance * (distance.floats - distance.error <= TIE)).sum()

    def misplaced(self, at: Point, outliers: Array) -> int:
        """How many rows that are not tied the mask has on the wrong side of δ."""
        above = at.margins - self.delta
        clear = (abs(above.floats) > TIE + SAFETY * above.error) & (self.costs.floats > 0)
        return int(np.count_nonzero(clear & (outliers != (above.floats < 0))))

    def box(self, outliers: Array) -> tuple[Array, Array]:
        costs = self.costs.floats
        return -costs * (outliers & self.cccp), costs * ~outliers

    def dual(self, alpha: Array, outliers: Array) -> Rounded:
        multipliers = Rounded.of(alpha, self.costs.precise)
        w = _sum_by(self.X.col, (multipliers * self.y)[self.X.row] * self.X.data, self.X.shape[1])
        return multipliers.sum() - (w * w).sum() / 2 + self._cap * (self.costs * outliers).sum()

    @property
    def _cap(self) -> Rounded:
        return 1 - Rounded.of(self.delta, self.costs.precise)

    def _total(self, at: Point, losses: Rounded) -> Rounded:
        return (at.w * at.w).sum() / 2 + (self.costs * losses).sum()


def _sum_by(groups: Array, terms: Rounded, length: int) -> Rounded:
    sums = Rounded.of(np.zeros(length), terms.precise).value
    np.add.at(sums, groups, terms.value)
    rounding = np.bincount(groups, minlength=length)[groups] * terms.unit * abs(terms.floats)
    return Rounded(sums, np.bincount(groups, terms.error + rounding, length))

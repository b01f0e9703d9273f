"""The truncated-hinge objective, its surrogates and their dual."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from majorant_verify.tolerance import SAFETY, Array, Rounded, stack

TIE = 1e-6
"""A row whose margin is this close to δ may be treated as either kept or dropped."""


@dataclass(frozen=True)
class Point:
    w: Rounded
    margins: Rounded
    square_norm: Rounded


@dataclass(frozen=True)
class Svm:
    X: Any
    """A COO array."""
    y: Array
    costs: Rounded
    delta: float
    cccp: bool
    has_intercept: bool = True
    problems: int = 1
    """It may be one of several problems, which share the constant of an outlier equally."""

    @property
    def largest_norm(self) -> float:
        return float(np.sqrt(np.bincount(self.X.row, self.X.data**2).max(initial=0)))

    @property
    def width(self) -> float:
        """Wherever the origin is, some row is at least half of this away from it."""
        return float((self.X.max(axis=0) - self.X.min(axis=0)).max())

    def point(self, w: Array, b: Any) -> Point:
        weights = Rounded.of(w, self.costs.precise)
        scores = _sum_by(self.X.row, weights[self.X.col] * self.X.data, len(self.y))
        return Point(weights, (scores + b) * self.y, (weights * weights).sum())

    def objective(self, at: Point) -> Rounded:
        return self._total(at, truncated_hinge(at.margins, self.delta))

    def surrogate(self, at: Point, outliers: Array) -> Rounded:
        dropped = self._cap + (at.margins - 1).maximum(0) if self.cccp else self._cap
        return self._total(at, np.where(outliers, dropped, (1 - at.margins).maximum(0)))

    def tie_slack(self, at: Point) -> Rounded:
        """How far above the objective tied rows may leave a surrogate at its own point."""
        distance = abs(at.margins - self.delta)
        return (self.costs * distance)[distance.floats - distance.error <= TIE].sum()

    def outliers(self, at: Point) -> Array:
        return np.asarray((at.margins.floats < self.delta) & (self.costs.floats > 0))

    def tied(self, at: Point, *, surely: bool = False, reach: float = 0.0) -> Array:
        """The rows of positive cost that may be, or `surely` are, within `reach` of a tie."""
        above = at.margins - self.delta
        limit = TIE + reach + (-SAFETY if surely else SAFETY) * above.error
        return np.asarray((abs(above.floats) <= limit) & (self.costs.floats > 0))

    def misplaced(self, at: Point, outliers: Array) -> int:
        """How many rows that are not tied the mask has on the wrong side of δ."""
        wrong = (outliers != self.outliers(at)) & (self.costs.floats > 0)
        return int(np.count_nonzero(wrong & ~self.tied(at)))

    def intercepts(self, w: Array, outliers: Array, flat: float = 0.0) -> tuple[float, float]:
        """The ends of the interval of b on which the surrogate's slope is within ±`flat`."""
        if not self.has_intercept:
            return 0.0, 0.0
        lower, upper = self.unit_box(outliers) * self.costs.floats
        kinks = self.y - self.X.tocsr() @ w
        order = np.argsort(kinks)
        edges = np.concatenate([[-np.inf], kinks[order], [np.inf]])
        # Each row's slope in b to the left of its kink, and to the right.
        left, right = np.where(self.y > 0, [-upper, -lower], [lower, upper])[:, order]
        slopes = np.append(0, right.cumsum()) + np.append(left[::-1].cumsum()[::-1], 0)
        return edges[np.argmax(slopes >= -flat)], edges[::-1][np.argmax(slopes[::-1] <= flat)]

    def score_error(self, w: Array, b: float) -> float:
        """A bound on the rounding of any row's margin, in whatever way the terms are grouped."""
        peaks = np.zeros(len(w))
        np.maximum.at(peaks, self.X.col, abs(self.X.data))
        return float(Rounded.of(np.append(peaks * abs(w), [1, abs(b)]), False).sum().error)

    def unit_box(self, outliers: Array) -> Array:
        """The least and the greatest α_i/C_i."""
        return np.where(outliers, [[-1.0 if self.cccp else 0.0], [0.0]], [[0.0], [1.0]])

    def dual(self, alpha: Array, outliers: Array) -> Rounded:
        multipliers = Rounded.of(alpha, self.costs.precise)
        regulariser = self._square_norm(multipliers * self.y) / 2
        return multipliers.sum() - regulariser + self._cap * self.costs[outliers].sum()

    def _square_norm(self, coefficients: Rounded) -> Rounded:
        """‖Σ c_i x_i‖²."""
        w = _sum_by(self.X.col, coefficients[self.X.row] * self.X.data, self.X.shape[1])
        return (w * w).sum()

    @property
    def _cap(self) -> Rounded:
        delta = Rounded.of(self.delta, self.costs.precise)
        return 1 - delta if self.problems == 1 else (2 - delta) / self.problems

    def _total(self, at: Point, losses: Rounded | Array) -> Rounded:
        return at.square_norm / 2 + (self.costs * losses).sum()


@dataclass(frozen=True)
class TotalSvm(Svm):
    """More than two classes, with a row of `y` for each: F = Σ ½‖w_k‖² + Σ C_i·min(T_i, 2 − δ).

    T_i = Σ_k [1 − u_ik]₊ is a row's total loss. Its margin is 2 − T_i, so outliers are below δ.
    """

    @cached_property
    def parts(self) -> list[Svm]:
        common = self.costs, self.delta, False, self.has_intercept, len(self.y)
        return [Svm(self.X, signs, *common) for signs in self.y]

    def point(self, w: Array, b: Any) -> Point:
        each = list(map(Svm.point, self.parts, w, b))
        totals = stack([(1 - point.margins).maximum(0) for point in each]).sum(0)
        weights = stack([point.w for point in each])
        return Point(weights, 2 - totals, (weights * weights).sum())

    def objective(self, at: Point) -> Rounded:
        return self._total(at, (2 - at.margins).minimum(self._cap))

    def surrogate(self, at: Point, outliers: Array) -> Rounded:
        return self._total(at, np.where(outliers, self._cap, 2 - at.margins))

    @property
    def _cap(self) -> Rounded:
        return 2 - Rounded.of(self.delta, self.costs.precise)


def truncated_hinge(margins: Rounded, delta: float) -> Rounded:
    return (1 - margins).maximum(0).minimum(1 - Rounded.of(delta, margins.precise))


def balancing_factors(y: Array, weights: Rounded) -> Rounded:
    """For each row, the class weight that gives every class with weight the same total."""
    present = np.unique(y[weights.floats > 0])
    totals = stack([weights[y == label].sum() for label in present])
    # A class without weight has no cost, whatever its factor is.
    own_class = np.minimum(np.searchsorted(present, y), len(present) - 1)
    return weights.sum() / (len(present) * totals[own_class])


def one_against_rest(y: Array, classes: Array) -> Array:
    """The signs of the rows in each binary problem. Two classes make one, for the second."""
    return np.where(classes[-1 if len(classes) == 2 else 0 :, None] == y, 1.0, -1.0)


def _sum_by(groups: Array, terms: Rounded, length: int) -> Rounded:
    sums = Rounded.of(np.zeros(length), terms.precise).value
    np.add.at(sums, groups, terms.value)
    rounding = np.bincount(groups, minlength=length)[groups] * terms.unit * abs(terms.floats)
    return Rounded(sums, np.bincount(groups, terms.error + rounding, length))

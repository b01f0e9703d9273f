"""The truncated hinge loss and its convex surrogates, as functions of the residuals 1 − u_i."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from majorant._checks import Array
from majorant.svm.problem import Boxes, Solution

# A margin this close to δ is a tie. A bare u < δ would let rounding choose, and can cycle.
TIE = 1e-6


@dataclass(frozen=True)
class TruncatedLoss:
    """Σ C_i·min([1 − u_i]₊, 1 − δ). Rows without cost are never outliers or ties."""

    y: Array
    costs: Array
    delta: float
    cccp: bool = False

    def value(self, residuals: Array) -> float:
        return float((self.costs * np.clip(residuals, 0, self._cap)).sum())

    def objective(self, at: Solution) -> float:
        return at.regulariser + self.value(at.residuals)

    def outliers(self, residuals: Array) -> Array:
        return (residuals > self._cap) & self._costly

    def ties(self, residuals: Array) -> Array:
        return (residuals >= self._cap - TIE) & (residuals <= self._cap + TIE) & self._costly

    def clearance(self, residuals: Array) -> float:
        """How near a margin comes to δ."""
        return float(np.where(self._costly, abs(residuals - self._cap), np.inf).min())

    def surrogate(self, outliers: Array) -> Boxes:
        """It lies above the loss, and touches it wherever these are the outliers."""
        dropped = self.costs * outliers
        lower = -dropped if self.cccp else self._zeros
        return Boxes(self.y, lower, self.costs - dropped, self._cap * float(dropped.sum()))

    @cached_property
    def _costly(self) -> Array:
        return self.costs > 0

    @cached_property
    def _zeros(self) -> Array:
        return np.zeros_like(self.costs)

    @property
    def _cap(self) -> float:
        return 1 - self.delta

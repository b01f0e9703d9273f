"""The truncated hinge loss and its convex surrogates, as functions of each row's excess.

With two classes the excess is the residual 1 − u_i, capped at 1 − δ. With more it is the row's
total hinge loss over all classes, capped at 2 − δ: a row that no class claims has lost 2 already.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from majorant._checks import Array
from majorant.svm.problem import Boxes, Solution

# An excess this close to the cap is a tie. A bare comparison would let rounding choose, and cycle.
TIE = 1e-6


@dataclass(frozen=True)
class TruncatedLoss:
    """Σ C_i·min([excess_i]₊, cap). Rows without cost are never outliers or ties."""

    signs: Sequence[Array]
    """The y of each binary problem."""
    costs: Array
    delta: float
    cccp: bool = False

    def excess(self, at: Sequence[Solution]) -> Array:
        if len(at) == 1:
            return at[0].residuals
        return sum((np.maximum(each.residuals, 0) for each in at), self._zeros)

    def value(self, excess: Array) -> float:
        return float((self.costs * np.clip(excess, 0, self._cap)).sum())

    def objective(self, at: Sequence[Solution]) -> float:
        return sum(each.regulariser for each in at) + self.value(self.excess(at))

    def outliers(self, excess: Array) -> Array:
        return (excess > self._cap) & self._costly

    def ties(self, excess: Array) -> Array:
        return (excess >= self._cap - TIE) & (excess <= self._cap + TIE) & self._costly

    def clearance(self, excess: Array) -> float:
        """How near an excess comes to the cap."""
        return float(np.where(self._costly, abs(excess - self._cap), np.inf).min())

    def surrogate(self, outliers: Array) -> list[Boxes]:
        """Their sum lies above the loss, and touches it wherever these are the outliers."""
        dropped, problems = np.where(outliers, self.costs, 0.0), len(self.signs)
        # A total has a kink for each class, so there is no one slope for CCCP to take.
        lower = -dropped if self.cccp and problems == 1 else self._zeros
        upper, constant = self.costs - dropped, self._cap * float(dropped.sum())
        return [Boxes(y, lower, upper, constant / problems) for y in self.signs]

    @cached_property
    def _costly(self) -> Array:
        return self.costs > 0

    @cached_property
    def _zeros(self) -> Array:
        return np.zeros_like(self.costs)

    @property
    def _cap(self) -> float:
        return cap_for(self.delta, len(self.signs))


def cap_for(delta: float, problems: int) -> float:
    return (1 if problems == 1 else 2) - delta

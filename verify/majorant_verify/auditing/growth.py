"""How fast Λ_T grows with T.

Λ_T is a running sum, so the residuals of a fit along one run are far from independent. The
uncertainty comes from the spread between runs.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from majorant_verify.auditing.estimates import Estimate, estimate

FEWEST_STEPS = 20

# A finite run cannot tell T from T^0.95, and noise that fades as it converges lowers the exponent.
_LINEAR_FROM, _SUBLINEAR_BELOW = 0.8, 0.75
# A few rare rises, as of a running maximum, fit any exponent. Smaller ones may be rounding.
_FEWEST_RISES, _LEAST_RISE = 20, 1e-9
# With so few, a second half that adds less than this share of Λ_T counts as flat.
_FLAT = 0.05

_MEANINGS = {
    "flat": "Λ_T has all but stopped growing",
    "sublinear": "Λ_T grows more slowly than T",
    "linear": "Λ_T grows about linearly in T",
    "unclear": "It is unclear whether Λ_T grows more slowly than T",
}
CAVEAT = "Linear growth voids the guarantee of convergence, and does not prove divergence."


class Growth(NamedTuple):
    exponent: Estimate
    """The slope of log Λ_t against log t, from T/10 to T."""
    late_exponent: Estimate | None
    """log₂ of the rise from T/2 to T over the rise from T/4 to T/2, if both are there to see.

    It is p for Λ_t = a + b·tᵖ, where a large start a holds the plain slope down.
    """
    kind: Literal["flat", "sublinear", "linear", "unclear"]

    @property
    def meaning(self) -> str:
        return _MEANINGS[self.kind]


def growth_of(variation: NDArray[Any]) -> Growth:
    """`variation` holds Λ_1..Λ_T of independent runs, one in each row."""
    steps = variation.shape[1]
    if steps < FEWEST_STEPS:
        raise ValueError(f"a growth exponent needs {FEWEST_STEPS} steps or more, got {steps}")
    first, quarter = steps // 10, steps // 4
    ends = variation[:, [first - 1, -1]]
    exponent = estimate(ends, lambda mean: np.log(mean[1] / mean[0]) / np.log(steps / first))
    marks = [quarter - 1, 2 * quarter - 1, 4 * quarter - 1]
    rises = np.diff(variation[:, marks])
    rising = np.diff(variation[:, : 4 * quarter]) > _LEAST_RISE * variation[:, -1:]
    if np.add.reduceat(rising, marks[:2], axis=1).min() < _FEWEST_RISES:
        # Steps that are too few to hold that many rises say nothing either way.
        flat = quarter >= _FEWEST_RISES and rises[:, 1].sum() <= _FLAT * variation[:, -1].sum()
        return Growth(exponent, None, "flat" if flat else "unclear")
    late = estimate(rises, lambda mean: np.log2(mean[1] / mean[0]))
    if late.low >= _LINEAR_FROM:
        return Growth(exponent, late, "linear")
    return Growth(exponent, late, "sublinear" if late.high < _SUBLINEAR_BELOW else "unclear")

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
# A run whose second half adds less than this share of Λ_T has too few rises to fit.
_FLAT = 0.01

_MEANINGS = {
    "flat": "Λ_T has all but stopped growing. If that lasts, decaying rates take the bounds to 0.",
    "sublinear": "Λ_T grows more slowly than T. If that lasts, decaying rates take the bounds to 0.",
    "linear": "Λ_T grows about linearly in T, so no choice of rates takes the bounds to 0.",
    "unclear": "It is unclear whether Λ_T grows more slowly than T; take more steps.",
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
    rises = np.diff(variation[:, [quarter - 1, 2 * quarter - 1, 4 * quarter - 1]])
    if (rises[:, 1] <= _FLAT * variation[:, -1]).all():
        return Growth(exponent, None, "flat")
    with np.errstate(divide="ignore", invalid="ignore"):
        late = estimate(rises, lambda mean: np.log2(mean[1] / mean[0]))
    if not np.isfinite(late.high):
        return Growth(exponent, None, "unclear")
    if late.low >= _LINEAR_FROM:
        return Growth(exponent, late, "linear")
    return Growth(exponent, late, "sublinear" if late.high < _SUBLINEAR_BELOW else "unclear")

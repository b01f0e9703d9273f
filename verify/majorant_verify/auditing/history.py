"""What is recorded at each step of a run."""

from typing import Any, NamedTuple

from numpy.typing import NDArray


class History(NamedTuple):
    """Each array has one value for each step. A leading axis holds several runs."""

    rates: NDArray[Any]
    """η_t."""
    q: NDArray[Any]
    """q_t = d_tᵀH_t⁻¹d_t, for the direction d_t that was taken."""
    variation: NDArray[Any]
    """Λ_t."""
    trace: NDArray[Any]
    """tr(H_t)."""

"""Learning-rate schedules, as arrays η_1..η_T that any optimizer takes as `lr`."""

import numpy as np
from numpy.typing import ArrayLike

from majorant._checks import Array, count, number, real_array, require

__all__ = ["linear_decay", "rates_from_weights", "weights_from_rates"]


def linear_decay(weight: float, steps: int) -> Array:
    """Return η_t = weight·(1 − t/T) for t = 1..T: the rates of a constant weight."""
    weight, steps = number("weight", weight, at_least=0), count("steps", steps)
    return weight * (np.arange(steps - 1, -1, -1) / steps)


def rates_from_weights(weights: ArrayLike) -> Array:
    """Return η_t = w_t·w_{t+1:T}/w_{1:T} for T positive weights. The last rate is zero."""
    w = _vector("weights", weights)
    require("weights", w, w > 0, "positive")
    # Summed from the end, since subtracting from the total would cancel. Scaled not to overflow.
    tails = np.cumsum(w[::-1] / w.max())[::-1]
    return np.append(w[:-1] * (tails[1:] / tails[0]), 0.0)


def weights_from_rates(rates: ArrayLike) -> Array:
    """Return the T weights, the last two equal, whose rates are the positive η_1..η_{T−1}.

    A final zero is taken as η_T, so this accepts what `rates_from_weights` returns.
    """
    eta = _vector("rates", rates)
    eta = eta[:-1] if len(eta) > 1 and eta[-1] == 0 else eta
    require("rates", eta, eta > 0, "positive, except for one final zero")
    # u_t = w_{t:T}/√w_{1:T}, built backwards from u_T = √η_{T−1}.
    tails = [float(eta[-1]) ** 0.5]
    for rate in eta[::-1].tolist():
        tails.append(tails[-1] + rate / tails[-1])
    u = np.array(tails[::-1])
    with np.errstate(over="ignore", invalid="ignore"):
        weights: Array = u[0] * np.append(eta / u[1:], u[-1])
    if not np.isfinite(weights).all():
        raise OverflowError("the weights of these rates overflow float64")
    return weights


def _vector(name: str, values: ArrayLike) -> Array:
    array = real_array(name, values).astype(np.float64)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a non-empty vector, got shape {array.shape}")
    return array

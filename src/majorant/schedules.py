"""Learning-rate schedules, as arrays η_1..η_T that any optimizer takes as `lr`."""

import numpy as np
from numpy.typing import ArrayLike

from majorant._checks import Array, count, number, real_array, require

__all__ = ["linear_decay", "rates_from_weights", "refine", "refined_weights", "weights_from_rates"]

_DEFAULT_WINDOWS = 20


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


def refine(
    q: ArrayLike, scale: float = 1.0, *, window: int | None = None, floor: float = 0.01
) -> Array:
    """Return the rates that minimise the last-iterate bound for a run like the one that gave q.

    They are the rates of `refined_weights`, which explains the arguments.
    """
    return rates_from_weights(refined_weights(q, scale, window=window, floor=floor))


def refined_weights(
    q: ArrayLike, scale: float = 1.0, *, window: int | None = None, floor: float = 0.01
) -> Array:
    """Return w_t = √(A/Q)/q_t with Q = Σ 1/q_t, where (A + Σ w_t² q_t)/(2w_{1:T}) is least.

    `scale` is A = R²Λ_T. The bound has the mean of each q_t, of which a run gives one sample, so
    the q_t are averaged over `window` steps (a twentieth of the run) and interpolated. A window
    of zeros says nothing, and is skipped. No average counts as less than `floor` times the
    median one, since the weight would be unbounded.
    """
    samples = _vector("q", q)
    require("q", samples, samples >= 0, "non-negative")
    scale, floor = number("scale", scale, above=0), number("floor", floor, at_least=0)
    steps = len(samples)
    window = max(steps // _DEFAULT_WINDOWS, 1) if window is None else count("window", window)
    edges = np.linspace(0, steps, max(steps // window, 1) + 1).round().astype(int)
    lengths = np.diff(edges)
    means = np.add.reduceat(samples / np.repeat(lengths, lengths), edges[:-1])
    centres, means = (edges[:-1] + (lengths - 1) / 2)[means > 0], means[means > 0]
    if not means.size:
        centres, means = np.zeros(1), np.ones(1)
    smooth = np.interp(np.arange(steps), centres, np.maximum(means, floor * np.median(means)))
    with np.errstate(all="ignore"):
        shares = smooth.min() / smooth
        weights: Array = shares * (np.sqrt(scale / shares.sum()) / np.sqrt(smooth.min()))
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise OverflowError("the weights for these q and scale are beyond the range of float64")
    return weights


def _vector(name: str, values: ArrayLike) -> Array:
    array = real_array(name, values).astype(np.float64)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a non-empty vector, got shape {array.shape}")
    return array

"""What the theory promises for a recorded run.

Every function takes a `Run` and a `radius` R, which the caller vouches for. With `trace=True`,
tr(H_T) stands in for Λ_T, as it may for monotone preconditioners. A run that a theorem does not
cover is refused. The bounds on losses assume convex losses and i.i.d. samples, and hold for the
mean over runs: one run gives one sample of the bound.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from majorant._checks import Array, real_array, require
from majorant.schedules import rates_from_weights, weights_from_rates

__all__ = ["Momentum", "Run", "average", "last_explicit", "last_implicit", "momentum", "regret"]

# Rates may have been stored in float32.
_SAME_RATES = 1e-6


class Momentum(NamedTuple):
    """For m_t = βm_{t−1} + (1 − β)g_t and θ_{t+1} = θ_t − K_t⁻¹m_t."""

    beta: float
    p: ArrayLike
    """p_t = m_tᵀK_t⁻¹m_t, shaped (..., T)."""
    variation: ArrayLike
    """Λ_T of the K_t."""
    last_norm: ArrayLike
    """‖m_T‖."""


@dataclass(frozen=True, eq=False)
class Run:
    """`opt.run`, or the same numbers from any optimizer. Leading axes hold several runs."""

    rates: ArrayLike
    """η_1..η_T."""
    q: ArrayLike
    """q_t = g_tᵀH_t⁻¹g_t for the direction g_t that was taken, shaped (..., T)."""
    variation: ArrayLike
    """Λ_T, or a number above it."""
    trace: ArrayLike | None = None
    """tr(H_T), if the H_t are monotone."""
    momentum: Momentum | None = None
    weight_decay: str | None = None
    """None, "coupled" or "decoupled"."""
    projected: bool = False
    weights: ArrayLike | None = None
    """Those of a `LastIterate`, which projects ψ and not θ."""


def regret(run: Run, radius: ArrayLike, *, trace: bool = False) -> Array:
    """(R²Λ_T + Σ η_t² q_t)/2, which bounds Σ η_t g_t·(θ_t − φ) if every ‖θ_t − φ‖ ≤ R.

    With momentum or coupled weight decay, g_t is the direction that was taken.
    """
    _refuse("regret", "decoupled weight decay", run.weight_decay == "decoupled")
    _refuse("regret", "a projected LastIterate", run.projected and run.weights is not None)
    rates, q = _steps(run)
    return _result((_distance(run, radius, trace) + (rates * (rates * q)).sum(axis=-1)) / 2)


def average(run: Run, radius: ArrayLike, *, trace: bool = False) -> Array:
    """The bound on Σ η_t (L(θ_t) − L(φ))/η_{1:T}, if every ‖θ_t − φ‖ ≤ R."""
    _require_plain("average", run)
    total = _steps(run)[0].sum()
    _refuse("average", "rates that are all zero", not total)
    return _result(regret(run, radius, trace=trace) / total)


def last_implicit(
    run: Run, radius: ArrayLike, weights: ArrayLike | None = None, *, trace: bool = False
) -> Array:
    """(R²Λ_T + Σ w_t² q_t)/(2w_{1:T}), which bounds L(θ_T) − L(φ) if every ‖ψ_t − φ‖ ≤ R.

    θ_T is where the last gradient was taken, and ψ takes the run's steps with w_t for η_t. The
    weights must give the run's η_1..η_{T−1}. They default to `weights_from_rates` of those.
    """
    _require_plain("last_implicit", run)
    _refuse("last_implicit", "a projection of θ", run.projected and run.weights is None)
    _refuse("last_implicit", "other weights", run.weights is not None and weights is not None)
    rates, q = _steps(run)
    weights = run.weights if weights is None else weights
    if weights is None:
        w = weights_from_rates(_early_rates("last_implicit", rates))
    else:
        w, implied = _sizes("weights", weights), rates_from_weights(weights)
        if len(w) != len(rates):
            raise ValueError(f"there are {len(w)} weights, but the run has {len(rates)} steps")
        if not np.allclose(rates[:-1], implied[:-1], rtol=_SAME_RATES, atol=0):
            raise ValueError("the run's rates are not rates_from_weights(weights)")
    return _result((_distance(run, radius, trace) + (w * (w * q)).sum(axis=-1)) / (2 * w.sum()))


def last_explicit(run: Run, radius: ArrayLike, *, trace: bool = False) -> Array:
    """The bound on L(θ_T) − L(φ) in terms of the rates, with η_T counted as zero.

    It is R²Λ_T/(4η_{1:T}) + Σ_{t≤T−2} η_t² q_t/(4η_{t+1:T}) + η_{T−1}(q_{T−1} + q_T)/2, with R
    as in `last_implicit` at its default weights, and is never below that bound.
    """
    _require_plain("last_explicit", run)
    _refuse("last_explicit", "a projection", run.projected)
    rates, q = _steps(run)
    eta = _early_rates("last_explicit", rates)
    tails = np.cumsum(eta[::-1])[::-1]
    early = (eta[:-1] / tails[1:] * (eta[:-1] * q[..., :-2])).sum(axis=-1) / 4
    late = eta[-1] * (q[..., -2] + q[..., -1]) / 2
    return _result(_distance(run, radius, trace) / (4 * tails[0]) + early + late)


def momentum(run: Run, radius: ArrayLike) -> Array:
    """The bound on Σ g_t·(θ_t − φ) for the gradients themselves, if every ‖θ_t − φ‖ ≤ R.

    It is R²Λ_T(K)/2 + Σ p_t/2 + β/(1 − β)·(R‖m_T‖ + Σ_{t<T} p_t).
    """
    if run.momentum is None:
        raise ValueError("this run has no momentum; use bounds.regret")
    _refuse("momentum", "weight decay", run.weight_decay is not None)
    _refuse("momentum", "a projection", run.projected)
    _refuse("momentum", "LastIterate", run.weights is not None)
    _refuse("momentum", "a rate of zero", not _steps(run)[0].all())
    beta, p, variation, last_norm = map(_sizes, Momentum._fields, run.momentum)
    require("beta", beta, beta < 1, "below 1")
    R = _sizes("radius", radius)
    lag = beta / (1 - beta) * (R * last_norm + p[..., :-1].sum(axis=-1))
    return _result((R * (R * variation) + p.sum(axis=-1)) / 2 + lag)


def _distance(run: Run, radius: ArrayLike, trace: bool) -> Array:
    """R²Λ_T, or R²·tr(H_T)."""
    size = run.trace if trace else run.variation
    if size is None:
        raise ValueError("tr(H_T) bounds Λ_T only for monotone preconditioners, and run has none")
    R = _sizes("radius", radius)
    return _result(R * (R * _sizes("trace" if trace else "variation", size)))


def _steps(run: Run) -> tuple[Array, Array]:
    rates, q = _sizes("rates", run.rates), _sizes("q", run.q)
    if rates.ndim != 1 or not rates.size or q.shape[-1:] != rates.shape:
        shapes = f"{rates.shape} and {q.shape}"
        raise ValueError(f"rates and q must have shapes (T,) and (..., T), T ≥ 1, got {shapes}")
    return rates, q


def _early_rates(bound: str, rates: Array) -> Array:
    _refuse(bound, "a single step without its weight", len(rates) < 2)
    _refuse(bound, "a rate of zero before the last step", not rates[:-1].all())
    return rates[:-1]


def _require_plain(bound: str, run: Run) -> None:
    _refuse(bound, "momentum", run.momentum is not None and run.momentum.beta > 0)
    _refuse(bound, "weight decay", run.weight_decay is not None)


class NotCovered(ValueError):
    """The run has something that the theorem does not allow, and `what` names it."""

    def __init__(self, message: str, what: str = "") -> None:
        super().__init__(message)
        self.what = what


def _refuse(bound: str, what: str, present: bool) -> None:
    if present:
        raise NotCovered(f"the theorem behind bounds.{bound} does not cover {what}", what)


def _sizes(name: str, values: ArrayLike) -> Array:
    array = real_array(name, values).astype(np.float64)
    require(name, array, array >= 0, "non-negative")
    return array


def _result(values: Any) -> Array:
    return np.asarray(values)[()]

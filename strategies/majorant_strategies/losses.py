"""Convex losses that are the mean of a few samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from numpy.typing import ArrayLike

from majorant_strategies.numbers import Array, Size, draw_size, real_arrays
from majorant_strategies.reuse import among, composite

_Piecewise = Callable[[Array], Array]


def _first_largest(scores: Array) -> Array:
    return np.asarray(np.arange(scores.shape[-1]) == scores.argmax(axis=-1)[..., None], float)


# For each kind, what a score adds to the loss, and a subgradient of that.
_KINDS: dict[str, tuple[_Piecewise, _Piecewise]] = {
    "absolute": (np.abs, np.sign),
    "hinge": (lambda s: np.maximum(s, 0), lambda s: np.heaviside(s, 0)),
    "quadratic": (lambda s: s * s / 2, lambda s: s),
    "max-affine": (lambda s: np.where(_first_largest(s), s, 0.0), _first_largest),
    "huber": (
        lambda s: np.where(abs(s) <= 1, s * s / 2, abs(s) - 0.5),
        lambda s: np.clip(s, -1, 1),
    ),
    "logistic": (lambda s: np.logaddexp(0, s), lambda s: (1 + np.tanh(s / 2)) / 2),
}
LOSS_KINDS = tuple(_KINDS)

_DIMENSIONS, _SAMPLES = st.integers(1, 3), st.integers(1, 4)


@dataclass(frozen=True, eq=False)
class FiniteSum:
    """Sample i has the k scores s = slopes[i] @ θ + offsets[i], and the loss of `kind`:

    Σ|s|, Σ[s]₊, ½Σs², max s, Σ huber(s) with threshold 1, or Σ log(1 + eˢ).
    """

    kind: str
    slopes: Array
    """Shaped (n, k, d)."""
    offsets: Array
    """Shaped (n, k)."""

    def value(self, theta: ArrayLike, sample: ArrayLike | None = None) -> Array:
        """L(sample, θ), or the mean over samples. Points (..., d) broadcast with samples (...)."""
        if sample is None:
            return self._mean(self.value, theta)
        return np.asarray(_KINDS[self.kind][0](self._scores(theta, sample)).sum(axis=-1))

    def subgradient(self, theta: ArrayLike, sample: ArrayLike | None = None) -> Array:
        """A subgradient of `value` in θ."""
        if sample is None:
            return self._mean(self.subgradient, theta)
        pulls = _KINDS[self.kind][1](self._scores(theta, sample))
        return np.asarray((pulls[..., None] * self.slopes[np.asarray(sample)]).sum(axis=-2))

    def _scores(self, theta: ArrayLike, sample: ArrayLike) -> Array:
        index, point = np.asarray(sample), np.asarray(theta, float)
        return np.asarray((self.slopes[index] * point[..., None, :]).sum(-1) + self.offsets[index])

    def _mean(self, of_sample: Callable[[ArrayLike, int], Array], theta: ArrayLike) -> Array:
        return np.asarray(np.mean([of_sample(theta, i) for i in range(len(self.slopes))], axis=0))


@composite
def convex_losses(
    draw: st.DrawFn,
    dim: Size = _DIMENSIONS,
    samples: Size = _SAMPLES,
    *,
    kinds: Sequence[str] = LOSS_KINDS,
) -> FiniteSum:
    """Finite sums of one of `kinds`. Many have every kink at θ = 0; some are unbounded below."""
    if not kinds or not set(kinds) <= set(LOSS_KINDS):
        raise InvalidArgument(f"kinds must be some of {LOSS_KINDS}, got {kinds!r}")
    d, n = draw_size(draw, "dim", dim), draw_size(draw, "samples", samples)
    kind = draw(among(*kinds))
    k = draw(st.integers(2 if kind == "max-affine" else 1, 3))
    offsets = draw(real_arrays(n, k)) if draw(st.booleans()) else np.zeros((n, k))
    return FiniteSum(kind, draw(real_arrays(n, k, d)), offsets)

"""The kernels of scikit-learn's `SVC`, and the truncated-hinge SVM in their feature spaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from majorant_verify.oracles.svm import Point, Svm
from majorant_verify.tolerance import SAFETY, Array, Rounded, stack

_DWARFING, _ROUNDING, _CANCELLING = 100, 1e-26, 1e3


def gamma_of(options: dict[str, Any], X: Rounded, weights: Rounded) -> Rounded:
    """ "scale" is 1/(features × the variance of all entries), with rows counted by weight.

    For the RBF, the variance between the columns is left out if it dwarfs that within them.
    """
    one, features, option = X.lifted(1), X.shape[1], options["gamma"]
    if not isinstance(option, str):
        return Rounded.of(option, X.precise)
    if option == "auto":
        return one / features
    if not X.floats[weights.floats > 0].any():
        return one
    shares = (weights / weights.sum())[:, None]
    means = (X * shares).sum(0)
    within = ((X - means) ** 2 * shares).sum()
    between = ((means - means.sum() / features) ** 2).sum()
    if options["kernel"] != "rbf":
        return one / (within + between)
    leads = stack([between - _DWARFING * within, _DWARFING * within - _ROUNDING * between])
    if (leads.floats > SAFETY * leads.error).all():
        return one / within
    decided = (leads.floats < -SAFETY * leads.error).any()
    return (one / (within + between)).widened(0 if decided else np.inf)


def gram(A: Rounded, B: Rounded, gamma: Rounded, options: dict[str, Any]) -> Rounded:
    """k(a_i, b_j). A distance may come from inner products only where γ·b² is small."""
    if options["kernel"] == "rbf":
        small, A = gamma.floats * B.floats**2 <= 2 * _CANCELLING, A[:, None]
        aa, bb, ab = (np.where(small, x * y, 0.0).sum(-1) for x, y in [(A, A), (B, B), (A, B)])
        expanded = aa + bb - 2 * ab
        values: Rounded = (-gamma * ((A - B) ** 2).sum(-1).widened(expanded.error)).exp()
        return values
    z = gamma * (A[:, None] * B).sum(-1) + options["coef0"]
    if options["kernel"] == "poly":
        power: Rounded = z ** options["degree"]
        return power
    decay = (-2 * abs(z)).exp()
    tanh: Rounded = (1 - decay) / (1 + decay) * np.sign(z.floats)
    return tanh


@dataclass(frozen=True, kw_only=True)
class KernelSvm(Svm):
    """A point's `w` holds the β of w = Σ β_i φ(x_i), so `X` holds the kernel's values."""

    K: Rounded

    @property
    def largest_norm(self) -> float:
        return float(np.sqrt(abs(self.K.floats.diagonal()).max()))

    @property
    def width(self) -> float:
        return 2 * self.largest_norm

    def point(self, w: Array, b: float) -> Point:
        beta = Rounded.of(w, self.costs.precise)
        margins = ((self.K * beta).sum(-1) + b) * self.y
        # Kβ may be read back off the residuals, 1 − u.
        return Point(beta, margins, (beta * ((1 - (1 - margins)) * self.y - b)).sum())

    def score_error(self, w: Array, b: float) -> float:
        return super().score_error(w, b) + float((self.K.error @ abs(w)).max())

    def _square_norm(self, coefficients: Rounded) -> Rounded:
        return (coefficients * (self.K * coefficients).sum(-1)).sum()

"""The kernels of scikit-learn's `SVC`, and the truncated-hinge SVM in their feature spaces."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from majorant_verify.oracles.svm import Point, Svm
from majorant_verify.tolerance import Array, Rounded


def gamma_of(option: float | str, X: Rounded, weights: Rounded) -> Rounded:
    """The option "scale" is 1/(features × the variance of all entries), rows counted by weight."""
    one, features = Rounded.of(1, X.precise), X.shape[1]
    if not isinstance(option, str):
        return Rounded.of(option, X.precise)
    if option == "auto":
        return one / features
    if not X.floats[weights.floats > 0].any():
        return one
    mean, mean_square = ((x.sum(1) * weights).sum() / weights.sum() for x in (X, X * X))
    return one / (mean_square - mean * mean / features)


def gram(A: Rounded, B: Rounded, gamma: Rounded, options: dict[str, Any]) -> Rounded:
    """k(a_i, b_j). A distance comes from inner products, and cancels as it does in `SVC`."""
    products = (A[:, None] * B).sum(-1)
    if options["kernel"] == "rbf":
        distances = (A * A).sum(-1)[:, None] + (B * B).sum(-1) - 2 * products
        return (-gamma * distances.maximum(0)).exp()
    z = gamma * products + options["coef0"]
    if options["kernel"] == "poly":
        power: Rounded = z ** options["degree"]
        return power
    decay = (-2 * abs(z)).exp()
    tanh: Rounded = (1 - decay) / (1 + decay) * np.sign(z.floats)
    return tanh


@dataclass(frozen=True)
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

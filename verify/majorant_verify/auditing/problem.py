"""The convex problem of an audit: logistic regression with a ridge penalty, on real data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import optimize, sparse, special

from majorant_verify.law import Dataset
from majorant_verify.tolerance import Array

PENALTY = 1e-3
MOST_ROWS = 50_000

_START_SIZE = 0.01
_AT_ONCE = 2**20


class Regression:
    """L(θ) = mean log(1 + exp(−y·xᵀθ)) + PENALTY·‖θ‖²/2, with an intercept as the last of θ.

    Each feature is divided by its largest size. Beyond `MOST_ROWS` rows a fixed sample is kept, and
    beyond `features` features those that are most often non-zero.
    """

    def __init__(self, data: Dataset, features: int) -> None:
        self.name, self.full_shape = data.name, data.X.shape
        # The problem is the same whatever the seed of the runs.
        random = np.random.default_rng(0)
        rows = np.sort(random.permutation(len(data.y))[:MOST_ROWS])
        X = sparse.csr_array(data.X[rows], dtype=np.float64)
        counts = np.bincount(X.indices, minlength=X.shape[1])
        commonest = np.argsort(-counts, kind="stable")[:features]
        X = X[:, np.sort(commonest[counts[commonest] > 0])]
        X.data /= abs(X).max(axis=0).toarray().ravel()[X.indices]
        self.shape: tuple[int, int] = X.shape
        with_intercept = sparse.hstack([X, sparse.csr_array(np.ones((len(rows), 1)))])
        self._signed = sparse.csr_array(sparse.diags_array(data.y[rows]) @ with_intercept)
        # Away from zero the penalty gives every element a gradient, so each step shows all of H_t.
        self.start: Array = _START_SIZE * random.standard_normal(X.shape[1] + 1)
        self.optimum = self._minimiser()
        self.least_loss = float(self.losses(self.optimum[None])[0])
        slope = self._slope(self.optimum)
        self.accuracy = float(slope @ slope / (2 * PENALTY) + np.spacing(self.least_loss))
        """How far `least_loss` can lie above the minimum, by strong convexity."""

    def losses(self, points: Array) -> Array:
        """L at each row of `points`."""
        parts = np.array_split(
            points, min(-(-len(points) * self.shape[0] // _AT_ONCE), len(points))
        )
        fits = [np.logaddexp(0, -(self._signed @ part.T)).mean(axis=0) for part in parts]
        return np.asarray(np.concatenate(fits) + PENALTY / 2 * (points * points).sum(axis=1))

    def batches(self, random: np.random.Generator, size: int) -> Iterator[Array]:
        """Endless i.i.d. samples of the rows y·x."""
        count = max(_AT_ONCE // (16 * size * len(self.start)), 1)
        while True:
            rows = random.integers(self.shape[0], size=count * size)
            yield from self._signed[rows].toarray().reshape(count, size, -1)

    def gradient(self, batch: Any, theta: Array) -> Array:
        pull = special.expit(-(batch @ theta))
        return np.asarray(PENALTY * theta - batch.T @ pull / len(pull))

    def _slope(self, theta: Array) -> Array:
        return self.gradient(self._signed, theta)

    def _minimiser(self) -> Array:
        def loss_and_slope(theta: Array) -> tuple[float, Array]:
            return float(self.losses(theta[None])[0]), self._slope(theta)

        found = optimize.minimize(loss_and_slope, self.start, jac=True, method="L-BFGS-B", tol=0.0)
        return np.asarray(found.x)

"""The square root of a weighted sum of outer products, kept as its singular values and vectors.

The sum itself is formed only while it is well conditioned. Its small eigenvalues have errors of
ε·‖V‖, and their roots errors of up to √ε; singular values have errors of ε.
"""

import math
from typing import NamedTuple

import numpy as np

from majorant._arrays import beside, decomposed, to_host
from majorant._checks import Array
from majorant._metric import transposed
from majorant._spectral import symmetrized
from majorant.optim import rank_one
from majorant.optim.rank_one import NOISE
from majorant.optim.recipe import Average

# Rounding bends the basis a little at each step.
_STEPS_BETWEEN_REPAIRS = 32
_SQUARING_LOSS = 8


class Root(NamedTuple):
    """A batch of matrices basisᵀ·diag(values)·basis."""

    values: Array
    basis: Array

    def absorbing(self, rows: Array, average: Average, step: int) -> "Root":
        """The root of decay·V + gain·Σ rᵀr, for rows shaped (batch, k, d)."""
        old = math.sqrt(average.decay) * self.values
        new = math.sqrt(average.gain) * denoised(rows @ transposed(self.basis), NOISE)
        # The secular equation and the SVD are the host's. CuPy would loop over the batch.
        found = rank_one.decompose(to_host(old), to_host(new[:, 0])) if new.shape[1] == 1 else None
        found = found or _from_squares(old, new) or _decompose(to_host(old), to_host(new))
        values, rotation = beside(old, found[0]), beside(old, found[1])
        basis = rotation @ self.basis
        if step % _STEPS_BETWEEN_REPAIRS == 0:
            basis = 1.5 * basis - 0.5 * (basis @ transposed(basis) @ basis)
        return Root(values, basis)

    def matrices(self) -> Array:
        return symmetrized(transposed(self.basis) @ (self.values[..., None] * self.basis))


def denoised(coordinates: Array, noise: float) -> Array:
    """Zero what a change of basis leaves by rounding alone, which a tiny ε would magnify."""
    sizes = abs(coordinates)
    return np.where(sizes < noise * sizes.max(axis=(1, 2), keepdims=True), 0.0, coordinates)


def _from_squares(values: Array, rows: Array) -> tuple[Array, Array] | None:
    """`_decompose` in a third of the time, or None if squaring would lose more than it does.

    Squaring moves the root by about ε·σ_max²/σ_min, and an SVD by a multiple of ε·√d·‖A‖_F.
    """
    size, scale = values.shape[-1], values.max(axis=-1, keepdims=True)
    values, rows = values / scale, rows / scale[:, None]
    added = (rows * rows).sum(axis=(1, 2))
    lengths = np.sqrt((values * values).sum(axis=-1))
    if not (1 + added <= _SQUARING_LOSS * math.sqrt(size) * values.min(axis=-1) * lengths).all():
        return None
    sums = (transposed(rows) @ rows).reshape(len(rows), -1)
    sums[:, :: size + 1] += values * values
    squares, vectors = decomposed(np.linalg.eigh, sums.reshape(-1, size, size))
    return scale * np.sqrt(squares), transposed(vectors)


def _decompose(values: Array, rows: Array) -> tuple[Array, Array]:
    """The singular values and right singular vectors of diag(values) with `rows` below it."""
    size = values.shape[-1]
    diagonal = np.zeros_like(values, shape=(*values.shape, size), order="C")
    diagonal.reshape(len(values), -1)[:, :: size + 1] = values
    triangle = np.linalg.qr(np.concatenate([diagonal, rows], axis=1), mode="r")
    if not np.isfinite(triangle).all():
        raise FloatingPointError
    _, values, rotation = np.linalg.svd(triangle)
    return values, rotation

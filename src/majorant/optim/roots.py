"""The square root of a weighted sum of outer products, kept as its singular values and vectors.

The sum itself is never formed. Its small eigenvalues would have errors of ε·‖V‖, and their roots
errors of √ε; singular values have errors of ε.
"""

import math
from typing import NamedTuple

import numpy as np

from majorant._arrays import on_device
from majorant._checks import Array
from majorant._metric import transposed
from majorant._spectral import symmetrized
from majorant.optim import rank_one
from majorant.optim.rank_one import NOISE
from majorant.optim.recipe import Average

# Rounding bends the basis a little at each step.
_STEPS_BETWEEN_REPAIRS = 32


class Root(NamedTuple):
    """A batch of matrices basisᵀ·diag(values)·basis."""

    values: Array
    basis: Array

    def absorbing(self, rows: Array, average: Average, step: int) -> "Root":
        """The root of decay·V + gain·Σ rᵀr, for rows shaped (batch, k, d)."""
        old = math.sqrt(average.decay) * self.values
        new = math.sqrt(average.gain) * denoised(rows @ transposed(self.basis), NOISE)
        secular = new.shape[1] == 1 and not on_device(new)
        found = rank_one.decompose(old, new[:, 0]) if secular else None
        values, rotation = found or _decompose(old, new)
        basis = rotation @ self.basis
        if step % _STEPS_BETWEEN_REPAIRS == 0:
            basis = 1.5 * basis - 0.5 * (basis @ transposed(basis) @ basis)
        return Root(values, basis)

    def matrices(self) -> Array:
        return symmetrized(transposed(self.basis) @ (self.values[..., None] * self.basis))


def denoised(coordinates: Array, noise: float) -> Array:
    """Zero what a change of basis leaves by rounding alone, which a tiny ε would magnify."""
    sizes = abs(coordinates)
    result: Array = coordinates * (sizes > noise * sizes.max(axis=(1, 2), keepdims=True))
    return result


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

"""A preconditioner, held by its eigenvalues and eigenvectors."""

import math
from typing import NamedTuple

import numpy as np

from majorant._arrays import widened
from majorant._checks import Array


class Metric(NamedTuple):
    """H for points shaped like `values`, which are its eigenvalues.

    With no basis H is diagonal. Otherwise the points are a batch of matrices, and the eigenvectors
    of each are the Kronecker products of the rows of `left` and of `right`.
    """

    values: Array
    left: Array | None = None
    right: Array | None = None

    @property
    def diagonal(self) -> bool:
        return self.right is None

    def coordinates(self, points: Array) -> Array:
        points = points if self.left is None else self.left @ points
        return points if self.right is None else points @ transposed(self.right)

    def points(self, coordinates: Array) -> Array:
        coordinates = coordinates if self.left is None else transposed(self.left) @ coordinates
        return coordinates if self.right is None else coordinates @ self.right

    def factor(self, block: int) -> Array:
        """A with AᵀA = H, for one matrix of the batch, flattened by rows."""
        assert self.right is not None
        basis = self.right[block]
        basis = basis if self.left is None else np.kron(self.left[block], basis)
        factor: Array = np.sqrt(self.values[block]).reshape(-1, 1) * basis
        return factor

    def blocks(self) -> list[Array]:
        if self.diagonal:
            return [self.values.copy()]
        return [factor.T @ factor for factor in map(self.factor, range(len(self.values)))]


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def norm(values: Array) -> float:
    """The Euclidean norm in float64, even where the squares would overflow or underflow."""
    flat = widened(values).astype(np.float64, copy=False).ravel()
    with np.errstate(over="ignore", under="ignore"):
        square = float(flat @ flat)
        if 1e-280 < square < math.inf or not flat.size:
            return math.sqrt(square)
        peak = float(abs(flat).max())
        return peak * math.sqrt((flat / peak) @ (flat / peak)) if 0 < peak < math.inf else peak

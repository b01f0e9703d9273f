"""The matrix K of a kernel on the training rows."""

from functools import cached_property
from typing import Any

import numpy as np

from majorant._checks import Array
from majorant.svm.kernel import Kernel

_FEW_ROWS = 200


class Gram:
    """It is held whole if it fits in `megabytes`. Otherwise each part is computed when needed."""

    def __init__(self, kernel: Kernel, X: Any, megabytes: float) -> None:
        self._kernel, self._X, self.count = kernel, X, int(X.shape[0])
        self.whole: Array | None = X if kernel.function == "precomputed" else None
        if self.whole is None and 8 * self.count**2 <= megabytes * 2**20:
            self.whole = self.block(np.arange(self.count))

    def block(self, rows: Array) -> Array:
        """K on these rows and columns, as an array of its own."""
        if self.whole is not None:
            return np.asarray(self.whole[np.ix_(rows, rows)])
        part = self._X[rows]
        return np.require(self._kernel.matrix(part, part), requirements=["C", "W"])

    def times(self, beta: Array) -> Array:
        used = np.flatnonzero(beta)
        if self.whole is not None:
            return self.whole @ beta if len(used) else np.zeros(self.count)
        return self._kernel.expand(self._X, self._X[used], beta[used])

    def size_of_terms(self, beta: Array) -> float:
        """‖(max_i |K_ij|·β_j)_j‖, with i among a few rows that include j."""
        used, terms = np.flatnonzero(beta), np.zeros(len(beta))
        for rows in _in_parts(used):
            terms[rows] = np.abs(self.block(rows)).max(axis=0) * beta[rows]
        return float(np.linalg.norm(terms))

    @cached_property
    def diagonal(self) -> Array:
        parts = _in_parts(np.arange(self.count))
        return np.concatenate([self.block(rows).diagonal().copy() for rows in parts])

    @cached_property
    def largest_norm(self) -> float:
        """max √K_ii, or infinity for a kernel that may not be positive semidefinite."""
        return float(np.sqrt(self.diagonal.max())) if self._kernel.semidefinite else np.inf


def _in_parts(rows: Array) -> list[Array]:
    return [rows[start : start + _FEW_ROWS] for start in range(0, len(rows), _FEW_ROWS)]

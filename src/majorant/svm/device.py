"""The passes over rows that are on a GPU.

Vectors with one entry for each row stay on the device. Those with one for each feature, and the
Newton systems, are small and go to the host.
"""

import sys
from typing import Any

import numpy as np
from scipy import sparse

from majorant._arrays import beside, on_device, to_host, widened
from majorant._checks import Array, blocks
from majorant.svm.rows import LARGEST_VALUE, WIDE, Rows

_GRAM_BLOCK, _WIDE_ENOUGH = 2**26, 2**16
# With more than this share of the rows, one pass over all of them beats gathering them.
_WHOLE_PASS = 0.25

FEWEST_ENTRIES = 2**22
"""With fewer, a solve spends longer waiting for a GPU than the CPU takes to finish."""


class DeviceRows(Rows):
    """A dense CuPy array, or a CSR matrix of `cupyx.scipy.sparse`."""

    def placed(self, vector: Array) -> Array:
        return beside(stored_values(self.matrix), vector)

    def dot(self, rows: Array, w: Array) -> Array:
        if len(rows) > _WHOLE_PASS * self.count:
            products = self.matrix @ self.placed(w)
            return beside(rows, products if rows is self.all else products[self.placed(rows)])
        return beside(rows, self.matrix[self.placed(rows)] @ self.placed(w))

    def combine(self, rows: Array, coefficients: Array) -> Array:
        matrix, weights = self.matrix, self.placed(coefficients)
        if len(rows) <= _WHOLE_PASS * self.count:
            matrix = matrix[self.placed(rows)]
        elif rows is not self.all:
            weights, some = np.zeros_like(weights, shape=self.count), weights
            weights[self.placed(rows)] = some
        return beside(None, matrix.T @ weights)

    def gram(self, rows: Array, weights: Array) -> Array:
        total, height = np.zeros((self.features,) * 2), max(_GRAM_BLOCK // self.features, 1)
        for start in range(0, len(rows), height):
            block = _dense(self.matrix[rows[start : start + height]])
            total += to_host(block.T @ (block * weights[start : start + height, None]))
        return total

    def inner_products(self, rows: Array) -> Array:
        block = self.matrix[rows]
        return np.ascontiguousarray(to_host(_dense(block @ block.T)))

    def column_squares(self, rows: Array) -> Array:
        block, ones = self.matrix[self.placed(rows)], self.placed(np.ones(len(rows)))
        values = stored_values(block)
        values *= values
        return to_host(block.T @ ones)  # type: ignore[no-any-return]

    def _sizes(self) -> tuple[Array, Array]:
        matrix, ones = self.matrix, self.placed(np.ones(self.features))
        if _is_sparse(matrix):
            return matrix.power(2) @ ones, to_host(_dense(abs(matrix).max(axis=0))).ravel()
        norms, peaks = np.empty_like(ones, shape=self.count), np.zeros_like(ones)
        for rows in blocks(self.count, self.features, matrix):
            sizes = abs(matrix[rows])
            peaks = np.maximum(peaks, _column_maxima(sizes))
            sizes *= sizes
            norms[rows] = sizes @ ones
        return norms, to_host(peaks)

    def _shifted(self, matrix: Any) -> Any:
        if not _is_sparse(matrix):
            return matrix - beside(matrix, self.shift)
        ones, shift = np.ones((matrix.shape[0], 1)), self.shift[None]
        column, row = (type(matrix)(beside(matrix.data, factor)) for factor in (ones, shift))
        return matrix - column @ row

    def _sample(self, matrix: Any, rows: Array) -> Any:
        sample = matrix[beside(stored_values(matrix), rows)].get()
        return sparse.csr_array(sample) if _is_sparse(matrix) else sample


def is_device_matrix(X: Any) -> bool:
    return on_device(X) or _is_sparse(X)


def checked_device_matrix(X: Any) -> Any:
    """Return float64 rows, without changing X."""
    if len(X.shape) != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be a real matrix with rows and columns, got {X.dtype} {X.shape}")
    if _is_sparse(X):
        X = X.tocsr().astype(np.float64)
        if not X.has_canonical_format:
            X = X.copy()
            X.sum_duplicates()
    else:
        X = widened(X).astype(np.float64, order="C", copy=False)
    values = stored_values(X)
    if values.size and not max(float(values.max()), -float(values.min())) <= LARGEST_VALUE:
        raise ValueError(f"X contains NaN, or values beyond ±{LARGEST_VALUE:g}")
    return X


def suits_the_host(X: Any) -> bool:
    """Wide sparse rows are best solved one at a time, which a GPU cannot do."""
    return bool(stored_values(X).size < FEWEST_ENTRIES or (_is_sparse(X) and X.shape[1] > WIDE))


def device_product(X: Any, matrix: Array) -> Array:
    product: Array = X @ beside(stored_values(X), matrix)
    return product


def _column_maxima(block: Array) -> Array:
    """CuPy shares out only the columns, so a tall block is first folded into a wide one."""
    count, width = block.shape
    fold = min(_WIDE_ENOUGH // width, count)
    if fold > 1:
        whole = count - count % fold
        folded = block[:whole].reshape(-1, fold * width).max(axis=0).reshape(fold, width)
        block = np.concatenate([folded, block[whole:]])
    return block.max(axis=0)


def _is_sparse(X: Any) -> bool:
    module = sys.modules.get("cupyx.scipy.sparse")
    return module is not None and bool(module.issparse(X))


def stored_values(matrix: Any) -> Any:
    return matrix.data if _is_sparse(matrix) else matrix


def _dense(matrix: Any) -> Any:
    return matrix.toarray() if _is_sparse(matrix) else matrix

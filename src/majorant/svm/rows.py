"""The data as the solvers see it, be it dense or sparse."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dsyrk

from majorant._checks import Array
from majorant.svm import passes
from majorant.svm.products import Products

_GRAM_BLOCK = 2**18
# With more rows, it pays to visit only the pairs of entries that share a column.
_FEW_ROWS = 200
# With this share of entries, BLAS on dense rows is faster than skipping the zeros.
_FULL_ENOUGH, _LONG_ROW = 0.04, 50
_WORTH_KEEPING = 100
_OFFSET_SAMPLE, _HARMLESS_OFFSET = 1000, 10
LARGEST_VALUE = 1e100
WIDE = 600
"""With more features, a Newton system is costly."""


class Rows(ABC):
    """The rows of X, each method acting on the subset that `rows` lists.

    With `centre`, a column whose offset dwarfs its spread is held with `shift` subtracted. A free
    intercept makes that exact, and it saves the digits that the offset would cancel.
    """

    def __init__(self, matrix: Any, centre: bool) -> None:
        self.count, self.features = matrix.shape
        self.shift = self._offsets(matrix) if centre else np.zeros(self.features)
        self.matrix = self._shifted(matrix) if self.shift.any() else matrix
        self.entries: int = getattr(self.matrix, "nnz", self.count * self.features)
        self.all = self.placed(np.arange(self.count))
        self._index()
        self.square_norms, self._column_peaks = self._sizes()
        self.largest_norm = math.sqrt(float(self.square_norms.max()))

    def margin_error(self, w: Array, b: float) -> float:
        """About the most that rounding moves a margin of the model in its unshifted form."""
        peaks, shifts, square = passes.weighted_sizes(w, self._column_peaks, self.shift)
        terms = min(peaks, self.largest_norm * math.sqrt(square))
        return math.ulp(1.0) * (1 + abs(b) + terms + shifts / 2)

    def residuals(self, y: Array, w: Array, b: float) -> Array:
        """1 − y_i(w·x_i + b) for all rows, where `b` is the intercept for the shifted rows."""
        return 1 - y * (self.dot(self.all, w) + b if w.any() else b)

    def placed(self, vector: Array) -> Array:
        """A vector with an entry for each row, moved to where the rows are."""
        return vector

    @abstractmethod
    def dot(self, rows: Array, w: Array) -> Array:
        """x_i·w for each row."""

    @abstractmethod
    def combine(self, rows: Array, coefficients: Array) -> Array:
        """Σ c_i x_i."""

    @abstractmethod
    def gram(self, rows: Array, weights: Array) -> Array:
        """Σ c_i x_i x_iᵀ for c_i ≥ 0. Only its upper triangle need be filled."""

    @abstractmethod
    def inner_products(self, rows: Array) -> Array:
        """The dense matrix of x_i·x_j, or its upper triangle."""

    @abstractmethod
    def column_squares(self, rows: Array) -> Array:
        """Σ x_ij² for each column."""

    @abstractmethod
    def _sizes(self) -> tuple[Array, Array]:
        """‖x_i‖² for each row, and the largest magnitude in each column."""

    def _shifted(self, matrix: Any) -> Any:
        return less_shift(matrix, self.shift)

    def _index(self) -> None:  # noqa: B027
        """Prepare what the passes need of `matrix`."""

    def _sample(self, matrix: Any, rows: Array) -> Any:
        return matrix[rows]

    def _offsets(self, matrix: Any) -> Array:
        rows = np.random.default_rng(0).choice(self.count, min(self.count, _OFFSET_SAMPLE), False)
        sample = self._sample(matrix, rows)
        mean, mean_square = sample.mean(axis=0), (sample * sample).mean(axis=0)
        dwarfing = (mean * mean > 0.9999 * mean_square) & (np.abs(mean) > _HARMLESS_OFFSET)
        return np.where(dwarfing, mean, 0.0)


class HostRows(Rows):
    """Rows that the CPU holds. A GPU gains nothing from fewer rows, or from one at a time."""

    def _offsets(self, matrix: Any) -> Array:
        values = matrix.ravel() if isinstance(matrix, np.ndarray) else matrix.data
        small = passes.all_within(values, float(_HARMLESS_OFFSET))
        return np.zeros(self.features) if small else super()._offsets(matrix)

    def gram(self, rows: Array, weights: Array) -> Array:
        total = np.zeros((self.features, self.features))
        height = max(_GRAM_BLOCK // self.features, self.features)
        for start in range(0, len(rows), height):
            block = self.dense(rows[start : start + height])
            block *= np.sqrt(weights[start : start + height, None])
            dsyrk(1.0, block.T, beta=1.0, c=total.T, lower=True, overwrite_c=True)
        return total

    def inner_products(self, rows: Array) -> Array:
        if len(rows) > _WORTH_KEEPING:
            return self._products.of(self.dense, rows)
        return np.asarray(dsyrk(1.0, self.dense(rows).T, trans=True, lower=True).T)

    @property
    def suits_blas(self) -> bool:
        return bool(self.entries > max(_FULL_ENOUGH * self.features, _LONG_ROW) * self.count)

    @cached_property
    def _products(self) -> Products:
        return Products(self.count)

    @abstractmethod
    def dense(self, rows: Array) -> Array:
        """A dense copy of these rows."""

    @abstractmethod
    def subset(self, rows: Array, more: Array) -> Self:
        """A copy of the shifted rows, with the dense rows `more` below them."""

    @abstractmethod
    def ascend(self, rows: Array, *dual: Any) -> float:
        """Maximise the dual over each row's multiplier in turn, and return Σ α_i y_i.

        `dual` is y, lower, upper, α, Σ α_i y_i x_i, b, Σ α_i y_i, the penalty on it, and the bend.
        """


class DenseRows(HostRows):
    def subset(self, rows: Array, more: Array) -> Self:
        return type(self)(np.concatenate([self.matrix[rows], more]), centre=False)

    def ascend(self, rows: Array, *dual: Any) -> float:
        return passes.dense_ascend(self.matrix, self.square_norms, rows, *dual)

    def dot(self, rows: Array, w: Array) -> Array:
        return passes.dense_dot(self.matrix, rows, w)

    def combine(self, rows: Array, coefficients: Array) -> Array:
        return passes.dense_combine(self.matrix, rows, coefficients)

    def dense(self, rows: Array) -> Array:
        return np.asarray(self.matrix[rows])

    def column_squares(self, rows: Array) -> Array:
        return passes.dense_column_squares(self.matrix, rows)

    def _sizes(self) -> tuple[Array, Array]:
        return passes.dense_sizes(self.matrix)


class SparseRows(HostRows):
    def subset(self, rows: Array, more: Array) -> Self:
        stacked = sparse.vstack([self.matrix[rows], sparse.csr_array(more)], format="csr")
        return type(self)(stacked, centre=False)

    def ascend(self, rows: Array, *dual: Any) -> float:
        return passes.sparse_ascend(*self._arrays, self.square_norms, rows, *dual)

    def dot(self, rows: Array, w: Array) -> Array:
        return passes.sparse_dot(*self._arrays, rows, w)

    def combine(self, rows: Array, coefficients: Array) -> Array:
        return passes.sparse_combine(*self._arrays, rows, coefficients, self.features)

    def gram(self, rows: Array, weights: Array) -> Array:
        if self.suits_blas:
            return super().gram(rows, weights)
        return passes.sparse_gram(*self._arrays, rows, weights, self.features)

    def inner_products(self, rows: Array) -> Array:
        if self.suits_blas:
            return super().inner_products(rows)
        if len(rows) <= _FEW_ROWS:
            return passes.sparse_inner_products(*self._arrays, rows, self.features)
        block = self.matrix[rows]
        return np.asarray((block @ block.T).toarray())

    def column_squares(self, rows: Array) -> Array:
        return passes.sparse_column_squares(*self._arrays, rows, self.features)

    def dense(self, rows: Array) -> Array:
        return passes.sparse_to_dense(*self._arrays, rows, self.features)

    def _index(self) -> None:
        # Unsigned indices spare Numba the test for a negative index.
        matrix = self.matrix
        indices, starts = (a.view(f"u{a.itemsize}") for a in (matrix.indices, matrix.indptr))
        self._arrays = matrix.data, indices, starts

    def _sizes(self) -> tuple[Array, Array]:
        return passes.sparse_sizes(*self._arrays, self.features)


def less_shift(X: Any, shift: Array) -> Any:
    """A column that is worth shifting was almost full already, so sparse rows stay sparse."""
    if isinstance(X, np.ndarray):
        return X - shift
    shifted = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(shift[None])
    shifted.sum_duplicates()
    return shifted


def is_ready(X: Any) -> bool:
    """Whether X has rows and columns, and the kernels can take it as it is."""
    compressed = type(X) in (sparse.csr_array, sparse.csr_matrix)
    if not (compressed or type(X) is np.ndarray) or X.ndim != 2 or 0 in X.shape:
        return False
    values, *indices = (X.data, X.indices, X.indptr) if compressed else (X,)
    if values.dtype != np.float64 or not all(a.flags.c_contiguous for a in (values, *indices)):
        return False
    if compressed and (len(values), X.shape[0] + 1) != tuple(map(len, indices)):
        return False
    tidy = not compressed or passes.is_canonical(X.indices, X.indptr, X.shape[1])
    return tidy and passes.all_within(values.ravel(), LARGEST_VALUE)


def checked_matrix(X: Any) -> Any:
    """Return the array, or a CSR array with sorted and distinct indices."""
    dense = isinstance(X, np.ndarray)
    if not passes.all_within((X if dense else X.data).ravel(), LARGEST_VALUE):
        raise ValueError(f"X has values beyond ±{LARGEST_VALUE:g}; scale the features")
    if dense:
        return X
    arrays = tuple(np.ascontiguousarray(a) for a in (X.data, X.indices, X.indptr))
    matrix = sparse.csr_array(arrays, shape=X.shape)
    if not passes.is_canonical(matrix.indices, matrix.indptr, matrix.shape[1]):
        matrix.check_format()  # The kernels trust every index.
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix

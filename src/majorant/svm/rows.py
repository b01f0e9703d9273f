"""The passes over the data: the only code that knows whether it is dense or sparse."""

import math
from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from scipy import sparse

from majorant._checks import Array
from majorant._intrinsics import add_in_any_order
from majorant._jit import generic_kernel, inlined

_GRAM_BLOCK = 2**18
_OFFSET_SAMPLE, _HARMLESS_OFFSET = 1000, 10
LARGEST_VALUE = 1e100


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
        self.square_norms, self._column_peaks = self._sizes()
        self.largest_norm = math.sqrt(float(self.square_norms.max()))

    def margin_error(self, w: Array, b: float) -> float:
        """About the most that rounding moves a margin of the model in its unshifted form."""
        terms = min(self._column_peaks @ np.abs(w), self.largest_norm * np.linalg.norm(w))
        return float(
            np.finfo(float).eps * (1 + abs(b) + terms + np.abs(self.shift) @ np.abs(w) / 2)
        )

    def residuals(self, y: Array, w: Array, b: float) -> Array:
        """1 − y_i(w·x_i + b) for all rows, where `b` is the intercept for the shifted rows."""
        return 1 - y * (self.dot(self.all, w) + b)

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
        """The dense matrix of x_i·x_j."""

    @abstractmethod
    def column_squares(self, rows: Array) -> tuple[Array, Array]:
        """For each column, Σ x_ij² and the number of x_ij that are not zero."""

    @abstractmethod
    def _sizes(self) -> tuple[Array, Array]:
        """‖x_i‖² for each row, and the largest magnitude in each column."""

    @abstractmethod
    def _shifted(self, matrix: Any) -> Any: ...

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

    @abstractmethod
    def subset(self, rows: Array, more: Array) -> Self:
        """A copy of the shifted rows, with the dense rows `more` below them."""

    @abstractmethod
    def ascend(self, rows: Array, *dual: Any) -> float:
        """Maximise the dual over each row's multiplier in turn, and return Σ α_i y_i.

        `dual` is y, lower, upper, α, Σ α_i y_i x_i, b, Σ α_i y_i and the penalty on that sum.
        """


class DenseRows(HostRows):
    def subset(self, rows: Array, more: Array) -> Self:
        return type(self)(np.concatenate([self.matrix[rows], more]), centre=False)

    def ascend(self, rows: Array, *dual: Any) -> float:
        return _dense_ascend(self.matrix, self.square_norms, rows, *dual)

    def dot(self, rows: Array, w: Array) -> Array:
        return _dense_dot(self.matrix, rows, w)

    def combine(self, rows: Array, coefficients: Array) -> Array:
        return _dense_combine(self.matrix, rows, coefficients)

    def gram(self, rows: Array, weights: Array) -> Array:
        total = np.zeros((self.features, self.features))
        height = max(_GRAM_BLOCK // self.features, self.features)
        for start in range(0, len(rows), height):
            block = self.matrix[rows[start : start + height]]
            block *= np.sqrt(weights[start : start + height, None])
            total += block.T @ block
        return total

    def inner_products(self, rows: Array) -> Array:
        block = self.matrix[rows]
        return np.asarray(block @ block.T)

    def column_squares(self, rows: Array) -> tuple[Array, Array]:
        return _dense_column_squares(self.matrix, rows)

    def _sizes(self) -> tuple[Array, Array]:
        peaks = np.maximum(self.matrix.max(axis=0), -self.matrix.min(axis=0))
        return np.einsum("ij,ij->i", self.matrix, self.matrix), peaks

    def _shifted(self, matrix: Any) -> Any:
        return matrix - self.shift


class SparseRows(HostRows):
    def subset(self, rows: Array, more: Array) -> Self:
        stacked = sparse.vstack([self.matrix[rows], sparse.csr_array(more)], format="csr")
        return type(self)(stacked, centre=False)

    def ascend(self, rows: Array, *dual: Any) -> float:
        return _sparse_ascend(*self._arrays, self.square_norms, rows, *dual)

    def dot(self, rows: Array, w: Array) -> Array:
        return _sparse_dot(*self._arrays, rows, w)

    def combine(self, rows: Array, coefficients: Array) -> Array:
        return _sparse_combine(*self._arrays, rows, coefficients, self.features)

    def gram(self, rows: Array, weights: Array) -> Array:
        return _sparse_gram(*self._arrays, rows, weights, self.features)

    def inner_products(self, rows: Array) -> Array:
        block = self.matrix[rows]
        return np.asarray((block @ block.T).toarray())

    def column_squares(self, rows: Array) -> tuple[Array, Array]:
        return _sparse_column_squares(*self._arrays, rows, self.features)

    def _sizes(self) -> tuple[Array, Array]:
        return _sparse_sizes(*self._arrays, self.features)

    def _shifted(self, matrix: Any) -> Any:
        # A shifted column was almost full already, so this adds next to no entries.
        ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
        shifted = matrix - ones @ sparse.csr_array(self.shift[None])
        shifted.sum_duplicates()
        return shifted

    @property
    def _arrays(self) -> tuple[Array, Array, Array]:
        # Unsigned indices spare Numba the test for a negative index.
        indices, starts = (
            a.view(f"u{a.itemsize}") for a in (self.matrix.indices, self.matrix.indptr)
        )
        return self.matrix.data, indices, starts


def checked_matrix(X: Any) -> Any:
    """Return the array, or a CSR array with sorted and distinct indices."""
    dense = isinstance(X, np.ndarray)
    values = X if dense else X.data
    if max(values.max(initial=0), -values.min(initial=0)) > LARGEST_VALUE:
        raise ValueError(f"X has values beyond ±{LARGEST_VALUE:g}; scale the features")
    if dense:
        return X
    arrays = tuple(np.ascontiguousarray(a) for a in (X.data, X.indices, X.indptr))
    matrix = sparse.csr_array(arrays, shape=X.shape)
    matrix.check_format()  # The kernels trust every index.
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


@generic_kernel
def _dense_dot(matrix: Array, rows: Array, w: Array) -> Array:
    result = np.empty(len(rows))
    for k in range(len(rows)):
        row, total = matrix[rows[k]], 0.0
        for j in range(len(w)):
            total = add_in_any_order((total, row[j] * w[j]))
        result[k] = total
    return result


@generic_kernel
def _dense_combine(matrix: Array, rows: Array, coefficients: Array) -> Array:
    result = np.zeros(matrix.shape[1])
    for k in range(len(rows)):
        coefficient = coefficients[k]
        if coefficient != 0:
            row = matrix[rows[k]]
            for j in range(len(result)):
                result[j] += coefficient * row[j]
    return result


@inlined
def _push(
    i: int, score: float, curvature: float, y: Array, lower: Array, upper: Array, alpha: Array
) -> float:
    """Move α_i to its best value, and return y_i times the change."""
    old = alpha[i]
    alpha[i] = min(max(old + (1 - y[i] * score) / curvature, lower[i]), upper[i])
    return y[i] * (alpha[i] - old)  # type: ignore[no-any-return]


@generic_kernel
def _dense_ascend(
    matrix: Array, square_norms: Array, rows: Array, y: Array, lower: Array, upper: Array,
    alpha: Array, w: Array, b: float, imbalance: float, penalty: float,
) -> float:  # fmt: skip
    for i in rows:
        row, score = matrix[i], b + penalty * imbalance
        for j in range(len(w)):
            score = add_in_any_order((score, row[j] * w[j]))
        push = _push(i, score, square_norms[i] + penalty, y, lower, upper, alpha)
        if push != 0:
            imbalance += push
            for j in range(len(w)):
                w[j] += push * row[j]
    return imbalance


@generic_kernel
def _dense_column_squares(matrix: Array, rows: Array) -> tuple[Array, Array]:
    squares, entries = np.zeros(matrix.shape[1]), np.zeros(matrix.shape[1])
    for row in rows:
        for j in range(len(squares)):
            squares[j] += matrix[row, j] ** 2
            entries[j] += matrix[row, j] != 0
    return squares, entries


@generic_kernel
def _sparse_dot(values: Array, columns: Array, starts: Array, rows: Array, w: Array) -> Array:
    result = np.empty(len(rows))
    for k in range(len(rows)):
        total = 0.0
        for p in range(starts[rows[k]], starts[rows[k] + 1]):
            total += values[p] * w[columns[p]]
        result[k] = total
    return result


@generic_kernel
def _sparse_combine(
    values: Array, columns: Array, starts: Array, rows: Array, coefficients: Array, features: int
) -> Array:
    result = np.zeros(features)
    for k in range(len(rows)):
        coefficient = coefficients[k]
        if coefficient != 0:
            for p in range(starts[rows[k]], starts[rows[k] + 1]):
                result[columns[p]] += coefficient * values[p]
    return result


@generic_kernel
def _sparse_ascend(
    values: Array, columns: Array, starts: Array, square_norms: Array, rows: Array, y: Array,
    lower: Array, upper: Array, alpha: Array, w: Array, b: float, imbalance: float, penalty: float,
) -> float:  # fmt: skip
    for i in rows:
        score = b + penalty * imbalance
        for p in range(starts[i], starts[i + 1]):
            score += values[p] * w[columns[p]]
        push = _push(i, score, square_norms[i] + penalty, y, lower, upper, alpha)
        if push != 0:
            imbalance += push
            for p in range(starts[i], starts[i + 1]):
                w[columns[p]] += push * values[p]
    return imbalance


@generic_kernel
def _sparse_gram(
    values: Array, columns: Array, starts: Array, rows: Array, weights: Array, features: int
) -> Array:
    result = np.zeros((features, features))
    for k in range(len(rows)):
        stop = starts[rows[k] + 1]
        for p in range(starts[rows[k]], stop):
            line, scaled = result[columns[p]], weights[k] * values[p]
            for q in range(p, stop):
                line[columns[q]] += scaled * values[q]
    return result


@generic_kernel
def _sparse_column_squares(
    values: Array, columns: Array, starts: Array, rows: Array, features: int
) -> tuple[Array, Array]:
    squares, entries = np.zeros(features), np.zeros(features)
    for row in rows:
        for p in range(starts[row], starts[row + 1]):
            squares[columns[p]] += values[p] ** 2
            entries[columns[p]] += values[p] != 0
    return squares, entries


@generic_kernel
def _sparse_sizes(
    values: Array, columns: Array, starts: Array, features: int
) -> tuple[Array, Array]:
    square_norms, peaks = np.zeros(len(starts) - 1), np.zeros(features)
    for row in range(len(square_norms)):
        for p in range(starts[row], starts[row + 1]):
            square_norms[row] += values[p] * values[p]
            peaks[columns[p]] = max(peaks[columns[p]], abs(values[p]))
    return square_norms, peaks

"""The compiled passes over the rows of a dense array, or of the three arrays of a CSR matrix."""

import numpy as np

from majorant._checks import Array
from majorant._intrinsics import add_in_any_order, prefetch
from majorant._jit import generic_kernel, inlined, kernel

# Rows that are visited out of order are fetched this many visits ahead.
_AHEAD, _CACHE_LINE = 2, 64
_ONE, _TWO = np.uint64(1), np.uint64(2)


@kernel
def inner(first: Array, second: Array) -> float:
    """BLAS would wake its threads for a long vector, and they spin through the next passes."""
    total = 0.0
    for j in range(len(first)):
        total = add_in_any_order((total, first[j] * second[j]))
    return total


@generic_kernel
def dense_dot(matrix: Array, rows: Array, w: Array) -> Array:
    result = np.empty(len(rows))
    for k in range(len(rows)):
        row, total = matrix[rows[k]], 0.0
        for j in range(len(w)):
            total = add_in_any_order((total, row[j] * w[j]))
        result[k] = total
    return result


@generic_kernel
def dense_combine(matrix: Array, rows: Array, coefficients: Array) -> Array:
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
    i: int, score: float, curvature: float, bend: float, y: Array, lower: Array, upper: Array,
    alpha: Array,
) -> float:  # fmt: skip
    """Move α_i to its best value, and return y_i times the change.

    The slope of the loss grows evenly up to a residual of `bend`, which for the hinge is 0.
    """
    old, ridge = alpha[i], bend / upper[i] if bend else 0.0
    best = old + (1 - y[i] * score - ridge * old) / (curvature + ridge)
    alpha[i] = min(max(best, lower[i]), upper[i])
    return y[i] * (alpha[i] - old)  # type: ignore[no-any-return]


@generic_kernel
def dense_ascend(
    matrix: Array, square_norms: Array, rows: Array, y: Array, lower: Array, upper: Array,
    alpha: Array, w: Array, b: float, imbalance: float, penalty: float,
    bend: float,
) -> float:  # fmt: skip
    for i in rows:
        row, score = matrix[i], b + penalty * imbalance
        for j in range(len(w)):
            score = add_in_any_order((score, row[j] * w[j]))
        push = _push(i, score, square_norms[i] + penalty, bend, y, lower, upper, alpha)
        if push != 0:
            imbalance += push
            for j in range(len(w)):
                w[j] += push * row[j]
    return imbalance


@generic_kernel
def dense_column_squares(matrix: Array, rows: Array) -> Array:
    squares = np.zeros(matrix.shape[1])
    for row in rows:
        for j in range(len(squares)):
            squares[j] += matrix[row, j] ** 2
    return squares


@generic_kernel
def dense_sizes(matrix: Array) -> tuple[Array, Array]:
    square_norms, peaks = np.zeros(len(matrix)), np.zeros(matrix.shape[1])
    for i in range(len(matrix)):
        row, total = matrix[i], 0.0
        for j in range(len(peaks)):
            size, peak = abs(row[j]), peaks[j]
            total, peaks[j] = add_in_any_order((total, size * size)), size if size > peak else peak
        square_norms[i] = total
    return square_norms, peaks


@generic_kernel
def compressed(matrix: Array) -> tuple[Array, Array, Array]:
    """The three arrays of CSR. SciPy's conversion takes as long as a fit."""
    count, flat = 0, matrix.ravel()
    for p in range(len(flat)):
        count += flat[p] != 0
    values, columns = np.empty(count + 1), np.empty(count + 1, np.int32)
    starts, end = np.zeros(len(matrix) + 1, np.int32), np.uint64(0)
    for i in range(len(matrix)):
        row = matrix[i]
        for j in range(len(row)):
            values[end], columns[end] = row[j], j
            end += np.uint64(row[j] != 0)
        starts[i + 1] = end
    return values[:count], columns[:count], starts


@inlined
def row_dot(values: Array, columns: Array, starts: Array, row: int, w: Array) -> float:
    """Two sums, so that an addition need not wait for the one before."""
    p, stop, even, odd = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0.0, 0.0
    while p + _ONE < stop:
        even += values[p] * w[columns[p]]
        odd += values[p + _ONE] * w[columns[p + _ONE]]
        p += _TWO
    return even + odd + (values[p] * w[columns[p]] if p < stop else 0.0)


@inlined
def fetch(array: Array, start: int, stop: int) -> None:
    first, size = np.int64(array.ctypes.data), array.itemsize
    for offset in range(np.int64(start) * size, np.int64(stop) * size, _CACHE_LINE):
        prefetch((first + offset,))


@generic_kernel
def sparse_dot(values: Array, columns: Array, starts: Array, rows: Array, w: Array) -> Array:
    result = np.empty(len(rows))
    for k in range(len(rows)):
        result[k] = row_dot(values, columns, starts, rows[k], w)
    return result


@generic_kernel
def sparse_combine(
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
def sparse_ascend(
    values: Array, columns: Array, starts: Array, square_norms: Array, rows: Array, y: Array,
    lower: Array, upper: Array, alpha: Array, w: Array, b: float, imbalance: float, penalty: float,
    bend: float,
) -> float:  # fmt: skip
    for k, i in enumerate(rows):
        later = rows[min(k + _AHEAD, len(rows) - 1)]
        fetch(values, starts[later], starts[later + 1])
        fetch(columns, starts[later], starts[later + 1])
        score = b + penalty * imbalance + row_dot(values, columns, starts, i, w)
        push = _push(i, score, square_norms[i] + penalty, bend, y, lower, upper, alpha)
        if push != 0:
            imbalance += push
            for p in range(starts[i], starts[i + 1]):
                w[columns[p]] += push * values[p]
    return imbalance


@generic_kernel
def sparse_to_dense(
    values: Array, columns: Array, starts: Array, rows: Array, features: int
) -> Array:
    result = np.zeros((len(rows), features))
    for k, row in enumerate(rows):
        for p in range(starts[row], starts[row + 1]):
            result[k, columns[p]] = values[p]
    return result


@generic_kernel
def sparse_gram(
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
def sparse_inner_products(
    values: Array, columns: Array, starts: Array, rows: Array, features: int
) -> Array:
    result, spread = np.zeros((len(rows), len(rows))), np.zeros(features)
    for k, row in enumerate(rows):
        for p in range(starts[row], starts[row + 1]):
            spread[columns[p]] = values[p]
        for j in range(k + 1):
            result[j, k] = row_dot(values, columns, starts, rows[j], spread)
        for p in range(starts[row], starts[row + 1]):
            spread[columns[p]] = 0.0
    return result


@generic_kernel
def sparse_column_squares(
    values: Array, columns: Array, starts: Array, rows: Array, features: int
) -> Array:
    squares = np.zeros(features)
    for row in rows:
        for p in range(starts[row], starts[row + 1]):
            squares[columns[p]] += values[p] ** 2
    return squares


@generic_kernel
def sparse_sizes(
    values: Array, columns: Array, starts: Array, features: int
) -> tuple[Array, Array]:
    square_norms, peaks = np.zeros(len(starts) - 1), np.zeros(features)
    for row in range(len(square_norms)):
        total = 0.0
        for p in range(starts[row], starts[row + 1]):
            size, peak = abs(values[p]), peaks[columns[p]]
            total, peaks[columns[p]] = total + size * size, size if size > peak else peak
        square_norms[row] = total
    return square_norms, peaks


@generic_kernel
def weighted_sizes(w: Array, first: Array, second: Array) -> tuple[float, float, float]:
    """|w|·|first|, |w|·|second| and w·w."""
    one = two = square = 0.0
    for j in range(len(w)):
        one = add_in_any_order((one, abs(w[j] * first[j])))
        two = add_in_any_order((two, abs(w[j] * second[j])))
        square = add_in_any_order((square, w[j] * w[j]))
    return one, two, square


@generic_kernel
def all_within(values: Array, limit: float) -> bool:
    """False for a NaN."""
    within = True
    for p in range(len(values)):
        within &= abs(values[p]) <= limit
    return within


@generic_kernel
def is_canonical(columns: Array, starts: Array, features: int) -> bool:
    """Whether every row lies within `columns`, and has rising indices that are in range."""
    valid, descents = starts[0] == 0 and starts[-1] == len(columns), 0
    for row in range(len(starts) - 1):
        valid &= starts[row] <= starts[row + 1]
    if not valid or not len(columns):
        return bool(valid)
    later = columns[1:]
    for p in range(len(later)):
        descents += later[p] <= columns[p]
    for row in range(len(starts) - 1):
        first = starts[row]
        if first < starts[row + 1]:
            valid &= (columns[first] >= 0) & (columns[starts[row + 1] - 1] < features)
            descents -= (first > 0) & (columns[first] <= columns[first - 1])
    return bool(valid and descents == 0)

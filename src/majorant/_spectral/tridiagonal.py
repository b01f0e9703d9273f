"""One matrix at a time, by LAPACK's routines for just the eigenpairs that are needed.

Once an envelope has settled, a step has few positive eigenvalues or none, and then the reduction to
tridiagonal form is nearly all of the work. Everything stays in SciPy's BLAS, whose threads would
fight with those of NumPy's. It sees each array transposed, so its vectors are the rows here.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba.np.numpy_support import carray

from majorant._checks import Array
from majorant._intrinsics import TASK_SIGNATURE, call_fortran
from majorant._jit import callback, inlined, portable
from majorant._loading import routine
from majorant._spectral import batch
from majorant._spectral.batch import share

# Up to this share of the spectrum, finding eigenpairs one by one beats finding them all.
_FEW = 1 / 16
_WORK_COLUMNS = 64
_LAPACK = ("sytrd", "stebz", "stein", "stedc", "ormtr")
_SYTRD, _STEBZ, _STEIN, _STEDC, _ORMTR, _SYRK = range(6)
_B, _I, _L, _N, _V = np.frombuffer(b"BILNV", np.uint8)


def reduce(matrices: Array, to_parts: bool) -> Array | None:
    task, routines = _task(matrices.dtype.char)
    return batch.reduce(task, matrices, to_parts, routines)


@cache
def _task(code: str) -> tuple[Any, tuple[int, ...]]:
    real = np.dtype(code).type

    def tridiagonal(table: Any, size: int, _numbers: Any, start: int, stop: int, out: Any) -> None:
        matrices, parts, largest, routines = share(table, size, start, stop, real)
        results = carray(out, 2, np.float64)
        results[:] = 1.0  # A callback swallows an exception, such as a lack of memory.
        results[0] = not _reduce(matrices, parts, largest, routines, real)

    letter = "s" if real is np.float32 else "d"
    routines = (*(routine(letter + name) for name in _LAPACK), routine(f"{letter}syrk", "blas"))
    return callback(tridiagonal, TASK_SIGNATURE, real.__name__), routines


@portable
def _reduce(matrices: Array, parts: Array, largest: Array, lapack: Array, real: Any) -> bool:
    """Each matrix counts as its symmetric part, which is scale·Q·T·Qᵀ."""
    d, to_parts = matrices.shape[1], len(parts) > 0
    Q, Z = np.empty((d, d), real), np.empty((d if to_parts else 0, d), real)
    T, factors, values = np.empty((2, d), real), np.empty(d, real), np.empty(d, real)
    work = np.empty(d * len(Z) + _WORK_COLUMNS * (d + _WORK_COLUMNS + 1), real)
    integers, status = np.empty((9, d), np.int32), np.zeros(1, np.int32)
    for index in range(len(matrices)):
        scale = _scale_down(matrices[index], Q)
        if not scale < math.inf:
            return False
        call_fortran(lapack[_SYTRD], (_L, d, Q, d, T[0], T[1], factors, work, len(work), status))
        if not to_parts:
            count = _bisect(lapack, _I, real(0), T, values, work, integers, real)
            if count < 1:
                return False
            largest[index] = np.float64(values[:count].max()) * scale
            continue

        # With a tolerance as wide as the spectrum, bisection only counts.
        count = _bisect(lapack, _V, real(4 * d), T, values, work, integers, real)
        first, from_below = 0, 2 * count > d
        if 0 < count <= _FEW * d:
            count = _bisect(lapack, _V, real(0), T, values, work, integers, real)
            blocks, splits, scratch, failures = integers[0], integers[1], integers[2], integers[3]
            operands = (d, T[0], T[1], count, values, blocks, splits, Z, d, work, scratch, failures)
            call_fortran(lapack[_STEIN], operands + (status,))  # noqa: RUF005
            _orthonormalise(Z[:count])
        elif count > 0:
            spare = integers.size
            call_fortran(
                lapack[_STEDC], (_I, d, T[0], T[1], Z, d, work, len(work), integers, spare, status)
            )
            negatives = 0
            for k in range(d):
                values[k], negatives = abs(T[0, k]), negatives + (T[0, k] < 0)
            # [S]₊ = S + [−S]₊, so the smaller side of the spectrum will do.
            first, count = (0, negatives) if from_below else (negatives, d - negatives)
        if count < 0 or status[0]:
            return False
        for k in range(first, first + count):
            root = real(math.sqrt(max(values[k], 0)))
            for j in range(d):
                Z[k, j] *= root
        kept, part = Z[first:], parts[index]
        call_fortran(
            lapack[_ORMTR], (_L, _L, _N, d, count, Q, d, factors, kept, d, work, len(work), status)
        )
        call_fortran(lapack[_SYRK], (_L, _N, d, count, real(scale), kept, d, real(0), part, d))
        _complete(part, matrices[index], from_below)
    return True


@inlined
def _symmetric(M: Array, i: int, j: int) -> Any:
    return M[i, j] + (M[j, i] - M[i, j]) / 2


@portable
def _scale_down(M: Array, scaled: Array) -> float:
    """Fill the upper triangle, with a largest entry of one, and return the scale."""
    peak = 0.0
    for i in range(len(M)):
        for j in range(i, len(M)):
            scaled[i, j] = _symmetric(M, i, j)
            peak = max(peak, abs(scaled[i, j]) if scaled[i, j] == scaled[i, j] else math.inf)
    scale = peak or 1.0
    for i in range(len(M)):
        for j in range(i, len(M)):
            scaled[i, j] /= scale
    return scale


@portable
def _bisect(
    lapack: Array, kind: np.uint8, tolerance: float, T: Array, values: Array, work: Array,
    integers: Array, real: Any,
) -> int:  # fmt: skip
    """Find the positive eigenvalues of T, or its largest. Returns their number, or −1."""
    d, found = len(values), integers[8]
    call_fortran(
        lapack[_STEBZ],
        (kind, _B, d, real(0), real(2 * d), d, d, tolerance, T[0], T[1], found, found[1:], values,
         integers[0], integers[1], work, integers[2], found[2:]),
    )  # fmt: skip
    return -1 if found[2] else found[0]


@portable
def _orthonormalise(vectors: Array) -> None:
    """Inverse iteration leaves them only nearly so."""
    for k in range(len(vectors)):
        for earlier in range(k + 1):
            overlap = 0.0
            for j in range(vectors.shape[1]):
                overlap += vectors[k, j] * vectors[earlier, j]
            excess = overlap if earlier < k else 1 - 1 / math.sqrt(overlap)
            for j in range(vectors.shape[1]):
                vectors[k, j] -= excess * vectors[earlier, j]


@portable
def _complete(part: Array, M: Array, add_it: bool) -> None:
    for i in range(len(M)):
        for j in range(i, len(M)):
            part[j, i] = part[i, j] = part[i, j] + _symmetric(M, i, j) if add_it else part[i, j]

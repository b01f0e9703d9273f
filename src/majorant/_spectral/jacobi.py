"""Many small matrices by Jacobi's method, each in one lane of the processor's vectors.

On matrices this small, LAPACK spends most of its time on anything but arithmetic.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba.np.numpy_support import carray

from majorant._checks import Array
from majorant._intrinsics import TASK_SIGNATURE
from majorant._jit import callback, inlined, portable
from majorant._spectral import batch
from majorant._spectral.batch import share

_LANES = 16
_MOST_SWEEPS = 40
_TINY = float(np.finfo(np.float64).tiny)
# Relative to the largest entry, which is scaled to one.
_NEGLIGIBLE = float(np.finfo(np.float64).eps) / 4


def reduce(matrices: Array, to_parts: bool) -> Array | None:
    return batch.reduce(_task(matrices.dtype.char), matrices, to_parts)


@cache
def _task(code: str) -> Any:
    real = np.dtype(code).type

    def jacobi(table: Any, size: int, _numbers: Any, start: int, stop: int, out: Any) -> None:
        matrices, parts, largest, _ = share(table, size, start, stop, real)
        results = carray(out, 2, np.float64)
        results[:] = 1.0  # A failure, should the callback swallow an exception.
        _reduce(matrices, parts, largest)
        results[0] = 0.0

    return callback(jacobi, TASK_SIGNATURE, real.__name__)


@portable
def _reduce(matrices: Array, parts: Array, largest: Array) -> None:
    """Each matrix counts as its symmetric part."""
    count, d, to_positive_part = len(matrices), matrices.shape[1], len(parts) > 0
    A, V, work = np.zeros((d * d, _LANES)), np.zeros((d * d, _LANES)), np.ones((3, _LANES))
    scales = work[2]
    for first in range(0, count, _LANES):
        used = min(count - first, _LANES)
        for lane in range(used):
            M, peak = matrices[first + lane], _TINY
            for i in range(d):
                for j in range(d):
                    peak = max(peak, abs(M[i, j]))
            scales[lane] = peak
            for i in range(d):
                for j in range(i + 1):
                    A[i * d + j, lane] = M[i, j] + (np.float64(M[j, i]) - M[i, j]) / 2
        for i in range(d):
            for j in range(i + 1):
                for lane in range(_LANES):
                    A[i * d + j, lane] = A[i * d + j, lane] / scales[lane] if lane < used else 0.0
                    V[i * d + j, lane] = V[j * d + i, lane] = i == j
        _diagonalise(A, V, d, work[0], work[1], to_positive_part)

        for lane in range(0 if to_positive_part else used):
            top = A[0, lane]
            for i in range(d):
                top = max(top, A[i * d + i, lane])
            largest[first + lane] = top * scales[lane]
        total = work[0]
        for i in range(d if to_positive_part else 0):
            for j in range(i + 1):
                total[:] = 0.0
                for k in range(d):
                    for lane in range(_LANES):
                        weight = max(A[k * d + k, lane], 0.0)
                        total[lane] += weight * V[k * d + i, lane] * V[k * d + j, lane]
                for lane in range(used):
                    entry = total[lane] * scales[lane]
                    parts[first + lane, i, j] = parts[first + lane, j, i] = entry


@portable
def _diagonalise(A: Array, V: Array, d: int, sines: Array, halves: Array, vectors: bool) -> None:
    """Only the lower triangle of A is used. The rows of V become the eigenvectors."""
    for _ in range(_MOST_SWEEPS):
        settled = True
        for q in range(1, d):
            for p in range(q):
                pp, qq, qp = A[p * d + p], A[q * d + q], A[q * d + p]
                large = 0
                for lane in range(_LANES):
                    large += abs(qp[lane]) > _NEGLIGIBLE
                if not large:
                    continue
                settled = False
                for lane in range(_LANES):
                    # A lane that is done turns by zero, so it never depends on its neighbours.
                    off = qp[lane] if abs(qp[lane]) > _NEGLIGIBLE else 0.0
                    gap = (qq[lane] - pp[lane]) / 2
                    reach = abs(gap) + math.sqrt(gap * gap + off * off) + _TINY
                    tangent = off / math.copysign(reach, gap)
                    secant = math.sqrt(1 + tangent * tangent)
                    sines[lane], halves[lane] = tangent / secant, tangent / (1 + secant)
                    pp[lane] -= tangent * off
                    qq[lane] += tangent * off
                    qp[lane] -= off
                for k in range(d):
                    if k != p and k != q:
                        kp, kq = max(k, p) * d + min(k, p), max(k, q) * d + min(k, q)
                        _rotate(A, kp, kq, sines, halves)
                    if vectors:
                        _rotate(V, p * d + k, q * d + k, sines, halves)
        if settled:
            return


@inlined
def _rotate(rows: Array, first: int, second: int, sines: Array, halves: Array) -> None:
    """`halves` is the tangent of half the angle, with which a small turn rounds little."""
    for lane in range(_LANES):
        x, y = rows[first, lane], rows[second, lane]
        rows[first, lane] = x - sines[lane] * (y + halves[lane] * x)
        rows[second, lane] = y + sines[lane] * (x - halves[lane] * y)

"""The SVD of a diagonal matrix with one more row, in O(d²), by LAPACK's secular equation solver."""

import math

import numpy as np

from majorant import _loading
from majorant._checks import Array
from majorant._intrinsics import add_in_any_order, call_fortran
from majorant._jit import inlined, kernel

NOISE = 8 * float(np.finfo(np.float64).eps)
"""A number this small, relative to its neighbours, is taken for rounding."""


def decompose(values: Array, rows: Array) -> tuple[Array, Array] | None:
    """For each diag(values[i]) over rows[i]: the singular values, and right vectors as rows.

    Returns None if LAPACK does not converge.
    """
    roots, rotations = values.copy(), np.zeros((*values.shape, values.shape[-1]))
    solved = _decompose(roots, rows.copy(), rotations, _loading.routine("dlasd8"))
    return (roots, rotations) if solved else None


@kernel
def _decompose(values: Array, rows: Array, rotations: Array, lasd8: int) -> bool:
    size = values.shape[1]
    active, pairs = np.empty(size, np.intp), np.empty((size, 2), np.intp)
    turns, work = np.empty((size, 2)), np.empty((11, size))
    status = np.zeros(1, np.int32)
    for block in range(len(values)):
        s, z, rotation = values[block], rows[block], rotations[block]
        # The solver needs distinct values, each with a component of the row that matters.
        peak, kept, turned = np.abs(z).max(), 0, 0
        for j in np.argsort(s):
            rotation[j, j] = 1.0
            if abs(z[j]) > NOISE * s[j]:
                i = active[max(kept - 1, 0)]
                if kept and s[j] - s[i] <= NOISE * max(s[j], peak):
                    # Divided first, since subnormal numbers have too few digits for a rotation.
                    cos, sin = z[j] / peak, z[i] / peak
                    length = math.hypot(cos, sin)
                    pairs[turned, 0], pairs[turned, 1] = i, j
                    turns[turned, 0], turns[turned, 1] = cos / length, sin / length
                    z[j], kept, turned = length * peak, kept - 1, turned + 1
                active[kept] = j
                kept += 1
        if kept == 1:
            s[active[0]] = math.hypot(s[active[0]], z[active[0]])
        elif kept and not _solve(s, z, rotation, active[:kept], work, lasd8, status):
            return False
        for line in rotation:
            for turn in range(turned - 1, -1, -1):
                i, j, cos, sin = pairs[turn, 0], pairs[turn, 1], turns[turn, 0], turns[turn, 1]
                line[i], line[j] = cos * line[i] + sin * line[j], cos * line[j] - sin * line[i]
    return True


@inlined
def _solve(
    s: Array, z: Array, rotation: Array, active: Array, work: Array, lasd8: int, status: Array
) -> bool:
    k = len(active)
    poles, weights, roots, below, above = work[0], work[1], work[2], work[3], work[4:6].ravel()
    scale = max(s[active[-1]], np.abs(z).max())
    for i in range(k):
        poles[i], weights[i] = s[active[i]] / scale, z[active[i]] / scale
    # LAPACK goes wrong in silence on a pole near underflow. Only the first can be that far below
    # the row, and then no digit of any root depends on it.
    if poles[0] < NOISE * NOISE * abs(weights[0]):
        poles[0] = 0.0
    work[6:8] = 0.0
    call_fortran(
        lasd8, (1, k, roots, weights, work[6], work[7], below, above, k, poles, work[8], status)
    )
    if status[0]:
        return False
    # Root j is `below[j]` from pole j and `above[j]` from the next. As an offset from the nearer
    # one, it keeps every digit of its distance from any pole.
    origins, offsets, products, vector = work[6], work[7], work[8], work[9]
    for j in range(k):
        upper = j < k - 1 and -above[j] < below[j]
        origins[j], offsets[j] = (poles[j + 1], above[j]) if upper else (poles[j], below[j])
        s[active[j]] = scale * (origins[j] + offsets[j])
    # The vectors are orthogonal only for the row of which these are the exact roots. LAPACK's own
    # estimate of that row can be out by half the digits, beside a pole that dwarfs the others.
    for i in range(k):
        products[i] = _gap(poles[i], origins[k - 1], offsets[k - 1])
    for j in range(k - 1):
        origin, offset, low, high = origins[j], offsets[j], poles[j], poles[j + 1]
        for i in range(k):
            paired = low if i > j else high
            products[i] *= _gap(poles[i], origin, offset) / _gap(poles[i], paired, 0.0)
    for i in range(k):
        weights[i] = math.copysign(math.sqrt(abs(products[i])), weights[i])
    for j in range(k):
        origin, offset, square = origins[j], offsets[j], 0.0
        for i in range(k):
            vector[i] = weights[i] / _gap(poles[i], origin, offset)
        for i in range(k):
            square = add_in_any_order((square, vector[i] * vector[i]))
        if not 0 < square < math.inf:
            return False
        line, shrink = rotation[active[j]], 1 / math.sqrt(square)
        for i in range(k):
            line[active[i]] = shrink * vector[i]
    return True


@inlined
def _gap(pole: float, origin: float, offset: float) -> float:
    """pole² − (origin + offset)², without cancellation."""
    return ((pole - origin) - offset) * ((pole + origin) + offset)

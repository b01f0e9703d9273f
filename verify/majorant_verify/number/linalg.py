"""The part of `np.linalg` that has a bound. Decompositions take one matrix at a time."""

from typing import Any

import numpy as np

from majorant_verify.number.functions import stands_for
from majorant_verify.number.rounded import MP, Array, Rounded, refuse


def frobenius(matrices: Array) -> Array:
    return np.asarray(np.hypot.reduce(matrices, axis=(-2, -1)))


def spectral_error(matrices: Rounded) -> Array:
    """How far a backward-stable eigensolver may move a symmetric matrix, in the Frobenius norm.

    It bounds the error of each eigenvalue (Weyl), and of the positive part, which is a projection.
    """
    d = max(matrices.shape[-2:])
    size, inherited = (frobenius(part) for part in (matrices.floats, matrices.error))
    return np.asarray(inherited + 2 * d * (matrices.unit * size + matrices.underflow))


@stands_for(np.linalg.norm)
def norm(x: Rounded, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    of_matrix = np.size(axis) == 2 or (axis is None and x.ndim == 2)
    if ord in (None, "fro") or (ord == 2 and not of_matrix):
        return (x * x).sum(axis, keepdims).sqrt()
    if ord in (1, np.inf) and not of_matrix:
        return (abs(x).sum if ord == 1 else abs(x).max)(axis, keepdims)
    if ord not in (2, "nuc") or axis is not None or keepdims:
        refuse(f"np.linalg.norm with ord={ord!r} and axis={axis!r}")
    values = svd(x, compute_uv=False)
    return values[0] if ord == 2 else values.sum()


@stands_for(np.linalg.solve, operands=2)
def solve(A: Rounded, B: Rounded) -> Rounded:
    """The backward errors, over the least singular value."""
    least = svd(A, compute_uv=False)[-1]
    if not (room := least.floats - least.error) > 0:
        return Rounded(0 * B.value, np.inf, B.dtype)
    if A.precise:
        solutions = _array(MP.matrix(A.value.tolist()) ** -1) @ B.value
    else:
        solutions = np.linalg.solve(A.value, B.value)
    sizes = (np.hypot.reduce(abs(x), axis=0) for x in (B.error, np.asarray(solutions, float)))
    return B.result(solutions, (next(sizes) + least.error * next(sizes)) / room, A)


@stands_for(np.linalg.eigh)
def eigh(A: Rounded) -> tuple[Rounded, Rounded]:
    """The sign of an eigenvector is arbitrary, so a result must not depend on it."""
    A = _matrix(A, "eigh").rearranged(lambda a: np.where(np.tri(len(a), dtype=bool), a, a.T))
    if A.precise:
        values, vectors = map(_array, MP.eigsy(MP.matrix(A.value.tolist())))
    else:
        values, vectors = np.linalg.eigh(A.value)
    spectrum = Rounded(values.ravel(), spectral_error(A), A.dtype)
    return spectrum, Rounded(vectors, _turns(spectrum, []), A.dtype)


@stands_for(np.linalg.eigvalsh)
def eigvalsh(A: Rounded) -> Rounded:
    return eigh(A)[0]


@stands_for(np.linalg.svd)
def svd(A: Rounded, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    rows, columns = _matrix(A, "svd").shape
    if compute_uv and full_matrices and rows != columns:
        refuse("np.linalg.svd of an oblong matrix without full_matrices=False")
    if A.precise:
        U, values, V = map(_array, MP.svd_r(MP.matrix(A.value.tolist())))
    else:
        U, values, V = np.linalg.svd(A.value, full_matrices=False)
    spectrum = Rounded(values.ravel(), spectral_error(A), A.dtype)
    turns = _turns(spectrum, [0.0])
    whole = Rounded(U, turns, A.dtype), spectrum, Rounded(V, turns[:, None], A.dtype)
    return whole if compute_uv else spectrum


def _turns(spectrum: Rounded, others: list[float]) -> Array:
    """How far each vector may move: the error over the gap to its neighbours (Davis and Kahan)."""
    gaps = abs(spectrum.floats[:, None] - np.append(spectrum.floats, others))
    np.fill_diagonal(gaps, np.inf)
    own = 2 * len(spectrum) * spectrum.unit
    return np.fmin(2**1.5 * spectrum.error / gaps.min(axis=1) + own, 2.0)  # type: ignore[no-any-return]


def _matrix(A: Rounded, function: str) -> Rounded:
    if A.ndim != 2:
        refuse(f"np.linalg.{function} with {A.ndim} axes")
    known = np.isfinite(A.floats)
    return Rounded(np.where(known, A.value, 0), np.where(known, A.error, np.inf), A.dtype)


def _array(matrix: Any) -> Array:
    return np.array(matrix.tolist(), object)

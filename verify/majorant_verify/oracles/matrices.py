"""Spectra, Λ_T and the envelope. A diagonal matrix is given by its diagonal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from majorant_verify.tolerance import (
    MP,
    Array,
    Rounded,
    normwise,
    solution_error,
    spectral_error,
    stack,
)


def eigenvalues(matrices: Rounded, diagonal: bool) -> Rounded:
    if diagonal:
        return matrices
    if matrices.precise:
        values = _each(matrices, lambda matrix: list(MP.eigsy(matrix, eigvals_only=True)))
    else:
        values = np.linalg.eigvalsh(matrices.value)
    return Rounded(values, spectral_error(matrices)[..., None], matrices.dtype)


def trace(matrices: Rounded, diagonal: bool) -> Rounded:
    return (matrices if diagonal else matrices.rearranged(lambda a: a.diagonal(0, -2, -1))).sum(-1)


def full(matrices: Rounded, diagonal: bool) -> Rounded:
    identity = np.eye(matrices.shape[-1], dtype=int)
    return matrices.rearranged(lambda a: a[..., None] * identity) if diagonal else matrices


def rotated(matrices: Rounded, Q: Array, factor: float) -> Rounded:
    """c·QHQᵀ as the dtype can hold it, for a Q that is orthogonal up to its own rounding."""
    exact = matrices.computed_in(np.float64)
    skew = np.linalg.norm(Q.T @ Q - np.eye(len(Q))) + len(Q) * exact.unit
    basis = Rounded.of(Q, matrices.precise).widened(skew)
    product = basis @ exact @ basis.T
    symmetric: Rounded = (product + product.mT) / 2
    return (factor * symmetric).computed_in(matrices.dtype).stored()


def apply(matrices: Rounded, vectors: Rounded, diagonal: bool) -> Rounded:
    """Hx."""
    return matrices * vectors if diagonal else (matrices * vectors[..., None, :]).sum(-1)


def square_norm(matrices: Rounded, vectors: Rounded, diagonal: bool) -> Rounded:
    """xᵀHx."""
    return (vectors * apply(matrices, vectors, diagonal)).sum(-1)


def inverse(matrices: Rounded) -> Array:
    """With no bound on its error."""
    if matrices.precise:
        return _each(matrices, lambda matrix: MP.inverse(matrix).tolist())
    return np.asarray(np.linalg.inv(matrices.value))


def increments(H: Rounded, diagonal: bool) -> Rounded:
    """H_t − H_{t−1} along the time axis, with H_0 = 0."""
    axis = -2 if diagonal else -3

    def delayed(array: Array) -> Array:
        before = np.zeros_like(array)
        before.swapaxes(0, axis)[1:] = array.swapaxes(0, axis)[:-1]
        return before

    return H - H.rearranged(delayed)


def positive_variation(H: Rounded, diagonal: bool) -> Rounded:
    """Λ_T of semidefinite matrices, where the first term needs no rule of its own."""
    rises = eigenvalues(increments(H, diagonal), diagonal).max(-1).maximum(0)
    return rises.computed_in(np.float64).sum(-1)


def envelope(H: Rounded, diagonal: bool) -> Rounded:
    """For one sequence, with time as the first axis."""
    terms = [H[0]]
    for t in range(1, len(H)):
        if diagonal:
            terms.append(terms[-1].maximum(H[t]))
        else:
            # The step is a projection of Ĥ_{t−1}, so its error is passed on without growing.
            previous = terms[-1].exact()
            step = normwise(previous + positive_part(H[t] - previous))
            terms.append(step.widened(terms[-1].error))
    return stack(terms)


def positive_part(matrices: Rounded) -> Rounded:
    values, vectors = eigenpairs(matrices)
    part = (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT
    return Rounded((part + part.mT) / 2, spectral_error(matrices)[..., None, None], matrices.dtype)


def eigenpairs(matrices: Rounded) -> tuple[Array, Array]:
    """Rising eigenvalues, and their vectors as columns. The caller bounds the error."""
    if not matrices.precise:
        return np.linalg.eigh(matrices.value)

    def values_above_vectors(matrix: Any) -> list[Any]:
        values, vectors = MP.eigsy(matrix)
        return [list(values), *vectors.tolist()]

    both = _each(matrices, values_above_vectors)
    return both[..., 0, :], both[..., 1:, :]


def singular_pairs(factors: Rounded) -> tuple[Array, Array]:
    """The eigenvalues of (AᵀA)^{1/2}, and their vectors as rows."""
    if factors.precise:
        values, vectors = eigenpairs(Rounded(factors.value.mT @ factors.value))
        return Rounded(abs(values)).sqrt().value, vectors.mT
    count, rows, d = factors.shape
    tall = np.concatenate([factors.value, np.zeros((count, max(d - rows, 0), d))], axis=1)
    return np.linalg.svd(tall, full_matrices=False)[1:]


def solve(H: Rounded, vectors: Rounded, diagonal: bool) -> Rounded:
    """H⁻¹x."""
    if diagonal:
        return vectors / H
    values, basis = eigenpairs(H)
    x = Rounded((basis @ ((basis.mT @ vectors.value[..., None]) / values[..., None]))[..., 0])
    return x.widened(solution_error(H, vectors, x.floats, np.asarray(values[..., 0], float)))


def _each(matrices: Rounded, function: Callable[[Any], Any]) -> Array:
    flat = matrices.value.reshape(-1, *matrices.shape[-2:])
    results = np.array([function(MP.matrix(matrix.tolist())) for matrix in flat], object)
    return results.reshape(matrices.shape[:-2] + results.shape[1:])

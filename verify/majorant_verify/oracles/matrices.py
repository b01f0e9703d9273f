"""Spectra, Λ_T and the envelope. A diagonal matrix is given by its diagonal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from majorant_verify.tolerance import (
    MP,
    Array,
    Rounded,
    inverse_error,
    normwise,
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
    entries = matrices if diagonal else matrices.rearranged(lambda a: a.diagonal(0, -2, -1))
    return entries.sum(-1)


def apply(matrices: Rounded, vectors: Rounded, diagonal: bool) -> Rounded:
    """Hx."""
    return matrices * vectors if diagonal else (matrices * vectors[..., None, :]).sum(-1)


def square_norm(matrices: Rounded, vectors: Rounded, diagonal: bool) -> Rounded:
    """xᵀHx."""
    return (vectors * apply(matrices, vectors, diagonal)).sum(-1)


def inverse(matrices: Rounded) -> Rounded:
    if matrices.precise:
        values = _each(matrices, lambda matrix: MP.inverse(matrix).tolist())
    else:
        values = np.linalg.inv(matrices.value)
    return Rounded(values, inverse_error(matrices, values), matrices.dtype)


def increments(H: Rounded, diagonal: bool) -> Rounded:
    """H_t − H_{t−1} along the time axis, with H_0 = 0."""
    axis = -2 if diagonal else -3

    def delayed(array: Array) -> Array:
        return np.delete(np.insert(array, 0, 0, axis), -1, axis)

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
            step = normwise(previous + _positive_part(H[t] - previous))
            terms.append(step.widened(terms[-1].error))
    return stack(terms)


def _positive_part(matrix: Rounded) -> Rounded:
    if matrix.precise:
        spectrum, basis = MP.eigsy(MP.matrix(matrix.value.tolist()))
        values, vectors = np.array(list(spectrum)), np.array(basis.tolist())
    else:
        values, vectors = np.linalg.eigh(matrix.value)
    part = (vectors * np.maximum(values, 0)) @ vectors.T
    return Rounded((part + part.T) / 2, spectral_error(matrix), matrix.dtype)


def _each(matrices: Rounded, function: Callable[[Any], Any]) -> Array:
    flat = matrices.value.reshape(-1, *matrices.shape[-2:])
    results = np.array([function(MP.matrix(matrix.tolist())) for matrix in flat], object)
    return results.reshape(matrices.shape[:-2] + results.shape[1:])

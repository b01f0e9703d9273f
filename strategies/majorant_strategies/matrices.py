"""Positive semidefinite matrices, and sequences of them."""

import math

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from majorant_strategies.numbers import (
    Array,
    Size,
    draw_list,
    draw_size,
    float_info,
    real_arrays,
    safe_exponent,
    scales,
)
from majorant_strategies.reuse import among, composite, reused

DIMENSIONS = st.integers(1, 5)

_DEGREES = st.integers(-179, 180)
_GRADED = st.sampled_from([0.0, 1.0]) | st.integers(0, 16).map(lambda k: 10.0**-k)
_EIGENVALUE_KINDS = st.sampled_from(
    [
        st.integers(0, 3).map(float),  # zero and repeated
        _GRADED,  # ill-conditioned
        st.integers(0, 52).map(lambda k: 1 + 2.0**-k),  # clustered
    ]
)


@composite
def orthogonal_matrices(draw: st.DrawFn, dim: Size = DIMENSIONS) -> Array:
    """Products of plane rotations and sign flips. They shrink to the identity."""
    d = draw_size(draw, "dim", dim)
    matrix = np.eye(d)
    for i, j, degrees in draw(st.lists(_turns(d), min_size=d - 1, max_size=3 * d)):
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        if i != j:
            one, other = matrix[i], matrix[j]
            matrix[i], matrix[j] = cos * one - sin * other, sin * one + cos * other
        elif degrees < 0:
            matrix[i] *= -1
    return matrix


def psd_matrices(
    dim: Size = DIMENSIONS, *, definite: bool = False, dtype: DTypeLike = np.float64
) -> st.SearchStrategy[Array]:
    """Exactly symmetric matrices that are semidefinite up to rounding, often singular.

    With `definite`, the condition number stays below about 1/√ε for the dtype's ε.
    """
    return psd_sequences(dim, 1, definite=definite, dtype=dtype).map(lambda terms: terms[0])


@composite
def psd_sequences(
    draw: st.DrawFn,
    dim: Size = DIMENSIONS,
    steps: Size | None = None,
    *,
    monotone: bool = False,
    diagonal: bool = False,
    definite: bool = False,
    dtype: DTypeLike = np.float64,
) -> Array:
    """Arrays (T, d, d) of `psd_matrices`, or (T, d) of their diagonals. T is 1 to 8 by default.

    With `monotone`, H_t ⪰ H_{t−1} up to rounding. Otherwise the terms are unrelated, or drift
    as a moving average does, or differ by very little.
    """
    d, epsilon = draw_size(draw, "dim", dim), float(float_info(dtype).eps)
    kind = draw(among("any", "rank one", "any", "commuting"))
    if kind == "commuting":
        # One basis makes the differences ill-conditioned too, with eigenvalues of both signs.
        basis, spectra = draw(orthogonal_matrices(d)), st.lists(_GRADED, min_size=d, max_size=d)
        terms = _with_spectra(basis, np.array(draw_list(draw, "steps", spectra, steps, longest=8)))
    else:
        # Sums of rank one are what optimizers build, and they make Λ_T ≤ tr(H_T) tight.
        term = _from_factors(d, 1) if kind == "rank one" else _any_term(d)
        terms = np.array(draw_list(draw, "steps", term, steps, longest=8))
    if diagonal:
        terms = terms * np.eye(d)
    relation = "sum" if monotone else draw(among("none", "average", "wobble"))
    if relation == "sum":
        terms = terms.cumsum(axis=0)
    elif relation == "average":
        for t in range(1, len(terms)):
            terms[t] = 0.9 * terms[t - 1] + 0.1 * terms[t]
    elif relation == "wobble":
        terms[1:] = terms[0] + math.sqrt(epsilon) * terms[1:]
    if definite:
        floor = math.sqrt(epsilon) * np.trace(terms, axis1=1, axis2=2).max()
        terms += max(2.0 ** -draw(st.integers(0, 20)), floor) * np.eye(d)
    terms *= draw(scales(safe_exponent(dtype) // 2 if definite else safe_exponent(dtype)))
    return np.array(terms.diagonal(axis1=1, axis2=2) if diagonal else terms, dtype)


@reused
def _any_term(d: int) -> st.SearchStrategy[Array]:
    return _from_factors(d, d) | _from_spectrum(d)


@reused
def _from_factors(d: int, max_rank: int) -> st.SearchStrategy[Array]:
    factors = st.lists(real_arrays(d), min_size=1, max_size=max_rank)
    return factors.map(lambda vectors: np.sum([np.outer(v, v) for v in vectors], axis=0))


@composite
def _from_spectrum(draw: st.DrawFn, d: int) -> Array:
    eigenvalue = draw(_EIGENVALUE_KINDS)
    spectrum = np.array([draw(eigenvalue) for _ in range(d)])
    return _with_spectra(draw(orthogonal_matrices(d)), spectrum)


def _with_spectra(basis: Array, spectra: Array) -> Array:
    matrices = (basis * spectra[..., None, :]) @ basis.T
    return np.asarray((matrices + matrices.swapaxes(-1, -2)) / 2)


@composite
def _turns(draw: st.DrawFn, d: int) -> tuple[int, ...]:
    """Two axes, and an angle."""
    return *divmod(draw(among(*range(d * d))), d), draw(_DEGREES)

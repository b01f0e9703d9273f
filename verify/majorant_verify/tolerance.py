"""The one tolerance policy: every number carries a bound on what rounding may have done to it.

A law does its arithmetic on `Rounded` values, and its sides may differ by a multiple of their
bounds. So no law names a tolerance.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from majorant_verify.number import Rounded as Rounded
from majorant_verify.number import functions
from majorant_verify.number.linalg import frobenius
from majorant_verify.number.linalg import spectral_error as spectral_error
from majorant_verify.number.rounded import MP as MP
from majorant_verify.number.rounded import Array as Array
from majorant_verify.number.rounded import limits as limits

SAFETY = 4.0
"""Bounds are for one order of evaluation. Correct code may use one with more roundings."""

RESOLVED = 100.0
"""A side is well above zero when it is this many times its tolerance."""

LEAST_TELLING = 0.2
"""The share of its cases that must be telling for a claim to hold."""

SOLVER_WIDTH = 1e-6
"""A solver decides a case when its primal and dual bounds agree to this, relative to the scale."""


def stack(items: Sequence[Rounded], axis: int = 0) -> Rounded:
    return functions.joined(np.stack, items, axis)


def allowance(left: Rounded, right: Rounded) -> Array:
    """How far two sides may be apart by rounding alone."""
    return np.asarray(SAFETY * (left.error + right.error))


def stands_out(values: ArrayLike, allowed: ArrayLike) -> Array:
    """Where a value is finite and beyond its allowance, so that a comparison tells something."""
    return np.asarray(np.isfinite(values) & (np.abs(values) > np.asarray(allowed)))


def enough(telling: int, cases: int) -> bool:
    """Whether so many of the cases were telling that a claim which none broke may hold."""
    return telling >= max(LEAST_TELLING * cases, 1)


def for_copies(result: Rounded, copies: int) -> Rounded:
    """A spectral result, if computed on that many diagonal blocks: d·‖A‖_F grows as copies^1.5."""
    return result.widened((copies**1.5 - 1) * result.error) if copies > 1 else result


def normwise(matrices: Rounded) -> Rounded:
    """Give each entry the error of the whole matrix, as a spectral function may mix them all."""
    return Rounded(matrices.value, frobenius(matrices.error)[..., None, None], matrices.dtype)


def solution_error(matrices: Rounded, right: Rounded, solutions: Array, least: Array) -> Array:
    """The error of each entry of H⁻¹b: the backward errors over the least eigenvalue."""
    moved = spectral_error(matrices.computed_in(np.float64))
    residual = lengths(right.error) + 2 * moved * lengths(solutions)
    return np.where(least > moved, residual / (least - moved), np.inf)[..., None]


def root_error(factors: Rounded) -> Array:
    """How far one update of (AᵀA)^{1/2} in its own basis may move it, in the Frobenius norm.

    It takes four orthogonal transformations, each as backward stable as an eigensolver: into the
    basis, to bidiagonal form, to diagonal form, and of the basis itself. A change of A moves the
    root by at most √2 times as much (Araki and Yamagami, 1981).
    """
    return np.asarray(4 * np.sqrt(2) * spectral_error(factors.exact()))


def basis_error(vectors: Rounded, updates: int) -> Array:
    """The length of a vector's error, once it has been taken into a basis and back.

    Those are two orthogonal transformations. Each update of the basis was one more, and has left
    it that much further from orthogonal.
    """
    each = 2 * vectors.shape[-1] * vectors.unit * lengths(vectors.floats)
    return np.asarray((2 + updates) * each)


def projection_error(points: Rounded, nearest: Array, spectra: Rounded, diameter: float) -> Array:
    """The error of projections in the norms of matrices with these spectra.

    In that norm a projection does not magnify an error in its point. A relative error in the
    matrix counts as one in the distance moved.
    """
    d, sizes = points.shape[-1], lengths(points.floats) + lengths(nearest) + diameter
    low, high = spectra.floats - spectra.error, (spectra.floats + spectra.error).max(-1)
    stretch = np.where(low.min(-1) > 0, np.sqrt(high / low.min(-1)), np.inf)
    relative = (spectra.error / abs(low)).max(-1)
    moved = lengths(points.error) + relative * lengths(points.floats - nearest)
    error = stretch * (moved + 2 * d * points.unit * sizes)
    return np.asarray(np.fmin(error, diameter) + points.unit * lengths(nearest))


def lengths(vectors: Array) -> Array:
    return np.asarray(np.hypot.reduce(abs(np.asarray(vectors, np.float64)), axis=-1))

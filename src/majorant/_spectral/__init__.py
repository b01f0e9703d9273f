"""The two spectral functions behind the envelope and Λ_T, for batches of symmetric matrices."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from majorant._arrays import decomposed, on_device, widened
from majorant._checks import Array
from majorant._metric import transposed
from majorant._spectral import jacobi, tridiagonal

# The largest orders for Jacobi's method. A lone matrix costs it as much as a full vector of them.
_LARGEST_LONE, _LARGEST_SMALL = 5, 8


def positive_part(matrices: Array) -> Array:
    """[S]₊ for the symmetric part S of each matrix. The result is exactly symmetric."""
    if (parts := _compiled(matrices, to_parts=True)) is not None:
        return parts
    values, vectors = decomposed(np.linalg.eigh, finite(symmetrized(matrices)))
    kept = vectors * np.maximum(values, 0)[..., None, :]
    return symmetrized(kept @ transposed(vectors))


def largest_eigenvalue(terms: Array, diagonal: bool = False) -> Array:
    """In float64, for the symmetric part of each matrix."""
    terms = widened(terms)
    largest = terms.max(axis=-1) if diagonal else _compiled(terms, to_parts=False)
    if largest is None:
        largest = decomposed(np.linalg.eigvalsh, finite(symmetrized(terms))).max(axis=-1)
    return finite(largest).astype(np.float64)


def _compiled(matrices: Array, to_parts: bool) -> Array | None:
    """None on a GPU, or if bisection or inverse iteration gives up on a tight cluster."""
    if on_device(matrices):
        return None
    d = matrices.shape[-1]
    if d <= _LARGEST_LONE or (d <= _LARGEST_SMALL and matrices.size >= 4 * d * d):
        return jacobi.reduce(finite(matrices), to_parts)
    return tridiagonal.reduce(matrices, to_parts)


def symmetrized(matrices: Array) -> Array:
    # Halving first would lose the last bit of a subnormal entry.
    result: Array = (matrices + transposed(matrices)) / 2
    return result


@contextmanager
def no_overflow(what: str) -> Iterator[None]:
    try:
        with np.errstate(over="raise", invalid="raise", under="ignore"):
            yield
    except FloatingPointError:
        raise OverflowError(f"{what} overflows the dtype of H; scale H down") from None


def finite(values: Array) -> Array:
    """LAPACK and a GPU overflow without raising the flag that `no_overflow` watches."""
    if not np.isfinite(values).all():
        raise FloatingPointError
    return values

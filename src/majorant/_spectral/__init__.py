"""The two spectral functions behind the envelope and Λ_T, for batches of symmetric matrices."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from majorant._arrays import on_device
from majorant._checks import Array
from majorant._metric import transposed
from majorant._spectral import jacobi, tridiagonal

# Between these sizes, and on a GPU, the batched eigensolver is the quickest.
_LARGEST_LONE, _LARGEST_SMALL, _SMALLEST_LARGE = 5, 8, 64


def positive_part(matrices: Array) -> Array:
    """[S]₊ for the symmetric part S of each matrix. The result is exactly symmetric."""
    d = matrices.shape[-1]
    if _is_small(matrices):
        return jacobi.positive_part(finite(matrices).reshape(-1, d, d)).reshape(matrices.shape)
    matrices = symmetrized(matrices)
    with suppress(np.linalg.LinAlgError):  # Inverse iteration can give up on a tight cluster.
        if _is_large(matrices):
            parts = [tridiagonal.positive_part(matrix) for matrix in matrices.reshape(-1, d, d)]
            return np.reshape(parts, matrices.shape)
    values, vectors = np.linalg.eigh(matrices)
    kept = vectors * np.maximum(values, 0)[..., None, :]
    return symmetrized(kept @ transposed(vectors))


def largest_eigenvalue(terms: Array, diagonal: bool = False) -> Array:
    """In float64, for the symmetric part of each matrix."""
    return finite(terms.max(axis=-1) if diagonal else _largest(terms)).astype(np.float64)


def _largest(matrices: Array) -> Array:
    d, batch = matrices.shape[-1], matrices.shape[:-2]
    if _is_small(matrices):
        return jacobi.largest_eigenvalue(finite(matrices).reshape(-1, d, d)).reshape(batch)
    matrices = symmetrized(matrices)
    with suppress(np.linalg.LinAlgError):  # Bisection can fail to single one out of a cluster.
        if _is_large(matrices):
            each = map(tridiagonal.largest_eigenvalue, matrices.reshape(-1, d, d))
            return np.reshape(list(each), batch)
    largest: Array = np.linalg.eigvalsh(matrices).max(axis=-1)
    return largest


def _is_small(matrices: Array) -> bool:
    d = matrices.shape[-1]
    # A lone matrix costs as much as a full vector of them.
    worthwhile = d <= _LARGEST_LONE or (d <= _LARGEST_SMALL and matrices.size >= 4 * d * d)
    return worthwhile and not on_device(matrices)


def _is_large(matrices: Array) -> bool:
    return matrices.shape[-1] >= _SMALLEST_LARGE and not on_device(matrices)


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

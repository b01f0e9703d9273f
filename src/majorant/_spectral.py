"""The two spectral functions behind the envelope and Λ_T, for batches of symmetric matrices."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from majorant._checks import Array
from majorant._metric import transposed


def positive_part(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    kept = vectors * np.maximum(values, 0)[..., None, :]
    return symmetrized(kept @ transposed(vectors))


def largest_eigenvalue(terms: Array, diagonal: bool = False) -> Array:
    spectra = terms if diagonal else np.linalg.eigvalsh(symmetrized(terms))
    largest: Array = finite(spectra.max(axis=-1)).astype(np.float64)
    return largest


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

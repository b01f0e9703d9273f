"""How far a sequence of preconditioners is from monotone, and the least repair of each step."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from majorant._checks import Array, first_index, flag, real_array

# Sequences are processed in blocks of about this many numbers, which bounds the temporaries.
_BLOCK = 2**17


def envelope(H: ArrayLike, diagonal: bool = False) -> Array:
    """Return Ĥ_1 = H_1, Ĥ_t = Ĥ_{t−1} + [H_t − Ĥ_{t−1}]₊, in the shape and precision of `H`.

    `H` holds symmetric matrices, shaped (..., T, d, d), or their diagonals, shaped (..., T, d).
    """
    sequences, batch = _sequences(H, diagonal)
    if diagonal:
        result = np.maximum.accumulate(sequences, axis=1)
    else:
        result = np.empty(sequences.shape, sequences.dtype.type)
        with _no_overflow("the envelope"):
            for rows in _blocks(len(sequences), sequences.shape[-1] ** 2):
                result[rows, 0] = current = _symmetrized(sequences[rows, 0])
                for t in range(1, sequences.shape[1]):
                    current += _positive_part(_symmetrized(sequences[rows, t]) - current)
                    result[rows, t] = current
    return result.reshape(batch + sequences.shape[1:])


def positive_variation(H: ArrayLike, diagonal: bool = False) -> Array:
    """Return Λ_T = λ_max(H_1) + Σ [λ_max(H_t − H_{t−1})]₊ in float64, one for each sequence.

    `H` holds symmetric matrices, shaped (..., T, d, d), or their diagonals, shaped (..., T, d).
    """
    sequences, batch = _sequences(H, diagonal)

    def largest(terms: Array) -> Array:
        spectra = terms if diagonal else np.linalg.eigvalsh(_symmetrized(terms))
        return np.asarray(_finite(spectra.max(axis=-1)), np.float64)

    total = np.empty(len(sequences))
    term_size = sequences.shape[-1] ** (1 if diagonal else 2)
    with _no_overflow("Λ_T"):
        for rows in _blocks(len(sequences), sequences.shape[1] * term_size):
            total[rows] = largest(sequences[rows, 0])
            for steps in _blocks(sequences.shape[1] - 1, term_size):
                increments = np.diff(sequences[rows, steps.start : steps.stop + 1], axis=1)
                total[rows] += np.maximum(largest(increments), 0).sum(axis=1)
    return total.reshape(batch)[()]


def _positive_part(matrices: Array) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    return _symmetrized((vectors * np.maximum(_finite(values), 0)[..., None, :]) @ vectors.mT)


def _symmetrized(matrices: Array) -> Array:
    # Halving first would lose the last bit of a subnormal entry.
    return np.asarray((matrices + matrices.mT) / 2)


def _blocks(length: int, item_size: int) -> Iterator[slice]:
    width = max(_BLOCK // item_size, 1)
    return (slice(start, start + width) for start in range(0, length, width))


def _finite(eigenvalues: Array) -> Array:
    """LAPACK overflows without raising the flag that `_no_overflow` watches."""
    if not np.isfinite(eigenvalues).all():
        raise FloatingPointError
    return eigenvalues


@contextmanager
def _no_overflow(what: str) -> Iterator[None]:
    try:
        with np.errstate(over="raise", invalid="raise", under="ignore"):
            yield
    except FloatingPointError:
        raise OverflowError(f"{what} overflows the dtype of H; scale H down") from None


def _sequences(H: ArrayLike, diagonal: bool) -> tuple[Array, tuple[int, ...]]:
    """Check `H`, and return it with exactly one batch axis, and the batch shape that it had."""
    array = real_array("H", H)
    axes, form = (2, "(..., T, d)") if flag("diagonal", diagonal) else (3, "(..., T, d, d)")
    shape = array.shape[-axes:]
    if len(shape) < axes or 0 in shape or shape[1] != shape[-1]:
        hint = "" if diagonal else "; for diagonals, pass diagonal=True"
        raise ValueError(f"H must have shape {form} with T, d ≥ 1, got {array.shape}{hint}")
    if not diagonal:
        _require_symmetric(array)
    return array.reshape(-1, *shape), array.shape[:-axes]


def _require_symmetric(array: Array) -> None:
    # Half the digits: an inverse or a root of an ill-conditioned matrix is that far out.
    rounding = np.sqrt(np.finfo(array.dtype).eps)
    matrices = array.reshape(-1, *array.shape[-2:])
    asymmetric = np.zeros(len(matrices), bool)
    for rows in _blocks(len(matrices), array.shape[-1] ** 2):
        block = matrices[rows]
        if not np.array_equal(block, block.mT):
            skew = np.abs(block / 2 - block.mT / 2).max(axis=(1, 2))
            asymmetric[rows] = skew > rounding * np.abs(block).max(axis=(1, 2))
    if asymmetric.any():
        index = first_index(asymmetric.reshape(array.shape[:-2]))
        raise ValueError(f"H{list(index)} is not symmetric")

"""How far a sequence of preconditioners is from monotone, and the least repair of each step."""

import numpy as np
from numpy.typing import ArrayLike

from majorant._arrays import place_of, rounded, running_maximum, widened
from majorant._checks import Array, blocks, flag, real_array, require_symmetric
from majorant._spectral import finite, largest_eigenvalue, no_overflow, positive_part, symmetrized


def envelope(H: ArrayLike, diagonal: bool = False) -> Array:
    """Return Ĥ_1 = H_1, Ĥ_t = Ĥ_{t−1} + [H_t − Ĥ_{t−1}]₊, in the shape and precision of `H`.

    `H` holds symmetric matrices, shaped (..., T, d, d), or their diagonals, shaped (..., T, d).
    """
    sequences, batch = _sequences(H, diagonal)
    if diagonal:
        result = running_maximum(sequences)
    else:
        result = np.empty_like(sequences, sequences.dtype.type, "C")
        with no_overflow("the envelope"):
            for rows in blocks(len(sequences), sequences.shape[-1] ** 2, sequences):
                result[rows, 0] = current = _first(sequences[rows, 0])
                for t in range(1, sequences.shape[1]):
                    result[rows, t] = current = raised(current, sequences[rows, t])
    return result.reshape(batch + sequences.shape[1:])


def positive_variation(H: ArrayLike, diagonal: bool = False) -> Array:
    """Return Λ_T = λ_max(H_1) + Σ [λ_max(H_t − H_{t−1})]₊ in float64, one for each sequence.

    `H` holds symmetric matrices, shaped (..., T, d, d), or their diagonals, shaped (..., T, d).
    """
    sequences, batch = _sequences(H, diagonal)
    total = np.empty_like(sequences, np.float64, shape=len(sequences))
    term_size = sequences.shape[-1] ** (1 if diagonal else 2)
    with no_overflow("Λ_T"):
        for rows in blocks(len(sequences), sequences.shape[1] * term_size, sequences):
            total[rows] = largest_eigenvalue(sequences[rows, 0], diagonal)
            for steps in blocks(sequences.shape[1] - 1, term_size, sequences):
                terms = sequences[rows, steps.start : steps.stop + 1]
                total[rows] += rise(terms[:, :-1], terms[:, 1:], diagonal).sum(axis=1)
        finite(total)
    return total.reshape(batch)[()]


def raised(previous: Array, term: Array) -> Array:
    """One step of the dense envelope."""
    previous = widened(previous)
    return finite(rounded(previous + positive_part(widened(term) - previous), term.dtype))


def rise(previous: Array, term: Array, diagonal: bool = False) -> Array:
    """What one step adds to Λ_T."""
    change = widened(term) - widened(previous)
    result: Array = np.maximum(largest_eigenvalue(change, diagonal), 0)
    return result


def _first(term: Array) -> Array:
    return finite(rounded(symmetrized(widened(term)), term.dtype))


class _Stream:
    def __init__(self, diagonal: bool = False) -> None:
        self._diagonal = flag("diagonal", diagonal)
        self._last: Array | None = None
        self.steps = 0
        """The number of terms so far."""

    def _advance(self, **state: Array) -> None:
        """One call, so that an interrupt cannot come between the changes."""
        vars(self).update(state, steps=self.steps + 1)

    def _checked(self, H: ArrayLike) -> Array:
        name = f"H[{self.steps}]"
        term = _matrices(name, H, self._diagonal, time_axes=0)
        if (last := self._last) is not None:
            if term.shape != last.shape:
                raise ValueError(f"{name} has shape {term.shape}, but H[0] had {last.shape}")
            if place_of(term) != place_of(last):
                raise TypeError(f"{name} is on {place_of(term)}, but H[0] was on {place_of(last)}")
            # The rest of a stream is as precise as its most precise term.
            if (dtype := np.result_type(term.dtype, last.dtype)) != term.dtype:
                return widened(term).astype(dtype)
        return term.astype(term.dtype.type)


class EnvelopeStream(_Stream):
    """`envelope`, one term at a time, in memory that does not grow."""

    def update(self, H: ArrayLike) -> Array:
        """Take H_t, shaped (..., d, d) or (..., d), and return Ĥ_t. A refusal changes nothing."""
        term, last = self._checked(H), self._last
        with no_overflow("the envelope"):
            if last is None:
                last = term if self._diagonal else _first(term)
            elif self._diagonal:
                last = rounded(np.maximum(widened(last), widened(term)), term.dtype)
            else:
                last = raised(last, term)
        self._advance(_last=last)
        return last.copy()


class VariationStream(_Stream):
    """`positive_variation`, one term at a time, in memory that does not grow."""

    _total: Array

    def update(self, H: ArrayLike) -> Array:
        """Take H_t, shaped (..., d, d) or (..., d), and return Λ_t. A refusal changes nothing."""
        term, last = self._checked(H), self._last
        with no_overflow("Λ_T"):
            if last is None:
                total = largest_eigenvalue(term, self._diagonal)
            else:
                total = finite(self._total + rise(last, term, self._diagonal))
        self._advance(_last=term, _total=total)
        return total.copy()


def _sequences(H: ArrayLike, diagonal: bool) -> tuple[Array, tuple[int, ...]]:
    """Check `H`, and return it with exactly one batch axis, and the batch shape that it had."""
    array = _matrices("H", H, flag("diagonal", diagonal), time_axes=1)
    axes = 2 if diagonal else 3
    return array.reshape(-1, *array.shape[-axes:]), array.shape[:-axes]


def _matrices(name: str, H: ArrayLike, diagonal: bool, time_axes: int) -> Array:
    array = real_array(name, H, anywhere=True)
    letters = ["T"] * time_axes + ["d"] * (1 if diagonal else 2)
    shape = array.shape[-len(letters) :]
    if len(shape) < len(letters) or 0 in shape or shape[time_axes] != shape[-1]:
        form = f"(..., {', '.join(letters)}) with {', '.join(dict.fromkeys(letters))} ≥ 1"
        hint = "" if diagonal else "; for diagonals, pass diagonal=True"
        raise ValueError(f"{name} must have shape {form}, got {array.shape}{hint}")
    if not diagonal:
        require_symmetric(name, array)
    return array

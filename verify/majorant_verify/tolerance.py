"""The one tolerance policy: every number carries a bound on what rounding may have done to it.

A law does its arithmetic on `Rounded` values. Each operation passes on the errors of its operands
and adds its own, in the precision that the code under test works in. So the bound follows the
dtype, the size of the terms and the conditioning, and no law names a tolerance.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import mpmath
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Array = NDArray[Any]
type Operand = "Rounded | float | Array"

SAFETY = 4.0
"""Bounds are for one order of evaluation. Correct code may use one with more roundings."""

RESOLVED = 100.0
"""A side is well above zero when it is this many times its tolerance."""

LEAST_TELLING = 0.2
"""The share of its cases that must be telling for a claim to hold."""

SOLVER_WIDTH = 1e-6
"""A solver decides a case when its primal and dual bounds agree to this, relative to the scale."""

MP = mpmath.mp.clone()
MP.dps = 50


class Limits(NamedTuple):
    unit: float
    """The unit roundoff."""
    underflow: float
    """The error of an underflow, which may be flushed to zero."""
    largest: float


_LIMITS = {
    "float64": Limits(2.0**-53, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023),
    "float32": Limits(2.0**-24, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
    "bfloat16": Limits(2.0**-8, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
    # It has so few exponents that its subnormal numbers are not flushed.
    "float16": Limits(2.0**-11, 2.0**-24, 65504.0),
}


@cache  # A dtype is slow to give its name.
def limits(dtype: np.dtype[Any] | str) -> Limits:
    return _LIMITS[dtype if isinstance(dtype, str) else dtype.name]


class Rounded:
    """An array of float64 or 50-digit values, with a bound on the error of each.

    The error is infinite where the value would overflow `dtype`.
    """

    __array_ufunc__ = None  # Makes `array * rounded` call `__rmul__`.

    __slots__ = ("dtype", "error", "floats", "value")

    def __init__(self, value: Any, error: ArrayLike = 0.0, dtype: DTypeLike = np.float64) -> None:
        self.value: Array = np.asarray(value)
        self.floats: Array = np.asarray(self.value, np.float64)
        self.error: Array = np.asarray(error, np.float64)
        if self.error.shape != self.value.shape:
            self.error = self.error + np.zeros(self.value.shape)
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @classmethod
    def of(cls, value: ArrayLike, precise: bool, dtype: DTypeLike = np.float64) -> "Rounded":
        """An input that is known exactly."""
        floats = np.array(value, np.float64)  # A copy: the library may go on to change it.
        return cls(_to_mpf(floats.astype(object)) if precise else floats, 0.0, dtype)

    @property
    def precise(self) -> bool:
        return bool(self.value.dtype == object)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def unit(self) -> float:
        return limits(self.dtype).unit

    @property
    def bounded(self) -> bool:
        return bool(np.isfinite(self.error).all())

    def exact(self) -> "Rounded":
        """The same value, taken from here on as a given."""
        return Rounded(self.value, 0.0, self.dtype)

    def widened(self, error: ArrayLike) -> "Rounded":
        return Rounded(self.value, self.error + error, self.dtype)

    def computed_in(self, dtype: DTypeLike) -> "Rounded":
        """The same value and error, with later operations in another precision."""
        return Rounded(self.value, self.error, dtype)

    def stored(self) -> "Rounded":
        """Allow for one rounding to the dtype, as happens to a hyperparameter."""
        return self._rounded(self.value, self.error)

    def rearranged(self, move: Callable[[Array], Array]) -> "Rounded":
        return Rounded(move(self.value), move(self.error), self.dtype)

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, index: Any) -> "Rounded":
        return Rounded(self.value[index], self.error[index], self.dtype)

    def __neg__(self) -> "Rounded":
        return Rounded(-self.value, self.error, self.dtype)

    def __abs__(self) -> "Rounded":
        return Rounded(abs(self.value), self.error, self.dtype)

    def __add__(self, other: Operand) -> "Rounded":
        b = self._operand(other)
        return self._rounded(self.value + b.value, self.error + b.error, b)

    def __sub__(self, other: Operand) -> "Rounded":
        b = self._operand(other)
        return self._rounded(self.value - b.value, self.error + b.error, b)

    def __rsub__(self, other: Operand) -> "Rounded":
        return self._operand(other) - self

    def __mul__(self, other: Operand) -> "Rounded":
        b = self._operand(other)
        inherited = abs(self.floats) * b.error + self.error * (abs(b.floats) + b.error)
        return self._rounded(self.value * b.value, inherited, b)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Operand) -> "Rounded":
        b = self._operand(other)
        least = abs(b.floats) - b.error
        inherited = (self.error + abs(self.floats / b.floats) * b.error) / least
        return self._rounded(self.value / b.value, np.where(least > 0, inherited, np.inf), b)

    def __pow__(self, power: int) -> "Rounded":
        slope = power * (abs(self.floats) + self.error) ** (power - 1)
        return self._rounded(self.value**power, slope * self.error)

    def powers(self, count: int) -> "Rounded":
        """The first `count` powers of a number."""
        return stack([self**power for power in range(1, count + 1)])

    def sqrt(self) -> "Rounded":
        """For values that are never negative. Near zero the error is the root of the error."""
        root = _to_root(self.value) if self.precise else np.sqrt(self.value)
        spread = np.sqrt(self.floats) + np.sqrt(np.maximum(self.floats - self.error, 0))
        spread = np.maximum(spread, np.sqrt(self.error))
        return self._rounded(root, self.error / np.where(spread > 0, spread, 1))

    def log1p(self) -> "Rounded":
        """For values that are never negative."""
        value = _to_log1p(self.value) if self.precise else np.log1p(self.value)
        return self._rounded(value, self.error / (1 + np.maximum(self.floats - self.error, 0)))

    def exp(self) -> "Rounded":
        """For values that are never positive."""
        value = _to_exp(self.value) if self.precise else np.exp(self.value)
        return self._rounded(value, self.error * np.exp(np.minimum(self.floats + self.error, 0)))

    def sum(self, axis: int | None = None) -> "Rounded":
        """Valid for any order of summation."""
        terms = self.value.size if axis is None else self.shape[axis]
        error = self.error.sum(axis) + terms * self.unit * abs(self.floats).sum(axis)
        return self._rounded(self.value.sum(axis), error)

    def max(self, axis: int | None = None) -> "Rounded":
        """A term's error counts only as far as it could reach above the largest."""
        behind = self.value.max(axis, keepdims=True) - self.value
        reach = self.error - np.asarray(behind, np.float64)
        return Rounded(self.value.max(axis), reach.max(axis), self.dtype)

    def maximum(self, other: Operand) -> "Rounded":
        b = self._operand(other)
        lead = np.asarray(self.value - b.value, np.float64)
        reach = np.maximum(self.error + np.minimum(lead, 0), b.error - np.maximum(lead, 0))
        return Rounded(np.where(lead >= 0, self.value, b.value), reach, self.dtype)

    def minimum(self, other: Operand) -> "Rounded":
        return -(-self).maximum(-self._operand(other))

    def _operand(self, other: Operand) -> "Rounded":
        return other if isinstance(other, Rounded) else Rounded.of(other, self.precise, self.dtype)

    def _rounded(self, value: Any, inherited: Any, other: "Rounded | None" = None) -> "Rounded":
        dtype = self.dtype
        if other is not None and other.dtype is not dtype:
            dtype = max(dtype, other.dtype)
        unit, underflow, largest = limits(dtype)
        size = abs(np.asarray(value, np.float64))
        error = inherited + unit * size + underflow
        in_range = size + error <= largest
        if np.count_nonzero(in_range) < in_range.size:
            error = np.where(in_range, error, np.inf)
        return Rounded(value, error, dtype)


def stack(items: Sequence[Rounded], axis: int = 0) -> Rounded:
    values, errors = zip(*((item.value, item.error) for item in items), strict=True)
    return Rounded(np.stack(values, axis), np.stack(errors, axis), items[0].dtype)


def allowance(left: Rounded, right: Rounded) -> Array:
    """How far two sides may be apart by rounding alone."""
    return np.asarray(SAFETY * (left.error + right.error))


def stands_out(values: ArrayLike, allowed: ArrayLike) -> Array:
    """Where a value is finite and beyond its allowance, so that a comparison tells something."""
    return np.asarray(np.isfinite(values) & (np.abs(values) > np.asarray(allowed)))


def enough(telling: int, cases: int) -> bool:
    """Whether so many of the cases were telling that a claim which none broke may hold."""
    return telling >= max(LEAST_TELLING * cases, 1)


def spectral_error(matrices: Rounded) -> Array:
    """How far a backward-stable eigensolver may move a symmetric matrix, in the Frobenius norm.

    It bounds the error of each eigenvalue (Weyl), and of the positive part, which is a projection.
    """
    d = matrices.shape[-1]
    size, inherited = (_frobenius(part) for part in (matrices.floats, matrices.error))
    return np.asarray(inherited + 2 * d * (matrices.unit * size + limits(matrices.dtype).underflow))


def for_copies(result: Rounded, copies: int) -> Rounded:
    """A spectral result, if computed on that many diagonal blocks: d·‖A‖_F grows as copies^1.5."""
    return result.widened((copies**1.5 - 1) * result.error) if copies > 1 else result


def normwise(matrices: Rounded) -> Rounded:
    """Give each entry the error of the whole matrix, as a spectral function may mix them all."""
    return Rounded(matrices.value, _frobenius(matrices.error)[..., None, None], matrices.dtype)


def solution_error(matrices: Rounded, right: Rounded, solutions: Array, least: Array) -> Array:
    """The error of each entry of H⁻¹b: the backward errors over the least eigenvalue."""
    moved = spectral_error(matrices.computed_in(np.float64))
    residual = lengths(right.error) + 2 * moved * lengths(solutions)
    return np.where(least > moved, residual / (least - moved), np.inf)[..., None]


def root_error(factors: Array) -> Array:
    """How far one update of (AᵀA)^{1/2} in its own basis may move it, in the Frobenius norm.

    It takes four orthogonal transformations, each as backward stable as an eigensolver: into the
    basis, to bidiagonal form, to diagonal form, and of the basis itself. A change of A moves the
    root by at most √2 times as much (Araki and Yamagami, 1981).
    """
    unit, underflow, _ = limits("float64")
    each = 2 * factors.shape[-1] * (unit * lengths(lengths(factors)) + underflow)
    return np.asarray(4 * 2**0.5 * each)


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


def _frobenius(matrices: Array) -> Array:
    return np.asarray(np.hypot.reduce(matrices, axis=(-2, -1)))


_to_mpf, _to_root, _to_log1p, _to_exp = (
    np.frompyfunc(function, 1, 1) for function in (MP.mpf, MP.sqrt, MP.log1p, MP.exp)
)

"""The number, and its arithmetic.

Each operation passes on the errors of its operands and adds its own, in the precision that the code
under test works in. So the bound follows the dtype, the size of the terms and the conditioning.
"""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Any, NamedTuple, NoReturn

import mpmath
import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

type Array = NDArray[Any]
type Operand = "Rounded | float | Array"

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


class Undecidable(Exception):
    """A branch was taken on a condition that rounding could decide either way."""


FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""NumPy's functions that have a bound, each with what stands for it."""


def refuse(what: str) -> NoReturn:
    raise TypeError(f"cannot use {what} on numbers that carry an error bound")


def _like(name: str) -> Any:
    """A method that is NumPy's function of this name."""
    return lambda *inputs, **keywords: FUNCTIONS[getattr(np, name)](*inputs, **keywords)


def _reflected(name: str) -> Any:
    return lambda a, b: FUNCTIONS[getattr(np, name)](b, a)


class Rounded:
    """An array of float64 or 50-digit values, with a bound on the error of each.

    The error is infinite where the value would overflow `dtype`. A condition is a 0 or a 1, with an
    error of 1 where rounding could decide it either way.
    """

    __slots__ = ("dtype", "error", "floats", "value")

    def __init__(self, value: Any, error: ArrayLike = 0.0, dtype: DTypeLike = np.float64) -> None:
        self.value: Array = np.asarray(value)
        self.floats: Array = np.asarray(self.value, np.float64)
        self.error: Array = np.asarray(error, np.float64)
        if self.error.shape != self.value.shape:
            given, self.error = self.error, np.empty(self.value.shape)
            self.error[...] = given
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @classmethod
    def of(cls, value: ArrayLike, precise: bool, dtype: DTypeLike = np.float64) -> "Rounded":
        """An input that is known exactly."""
        floats = np.array(value, np.float64)  # A copy: the library may go on to change it.
        return cls(_in_50_digits("mpf")(floats.astype(object)) if precise else floats, 0.0, dtype)

    @property
    def precise(self) -> bool:
        return bool(self.value.dtype == object)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.ndim

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def unit(self) -> float:
        return limits(self.dtype).unit

    @property
    def underflow(self) -> float:
        return limits(self.dtype).underflow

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
        return self.result(self.value, self.error, zeros=np.logical_and)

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
        b = self.lifted(other)
        return self.result(self.value + b.value, self.error + b.error, b, np.logical_and)

    def __sub__(self, other: Operand) -> "Rounded":
        b = self.lifted(other)
        return self.result(self.value - b.value, self.error + b.error, b, np.logical_and)

    def __mul__(self, other: Operand) -> "Rounded":
        b = self.lifted(other)
        inherited = abs(self.floats) * b.error + self.error * (abs(b.floats) + b.error)
        return self.result(self.value * b.value, inherited, b, np.logical_or)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> "Rounded":
        return self.lifted(other) - self

    def __truediv__(self, other: Operand) -> "Rounded":
        b = self.lifted(other)
        least = abs(b.floats) - b.error
        inherited = (self.error + abs(self.floats / b.floats) * b.error) / least
        divisor = np.where(b.value == 0, MP.nan, b.value) if b.precise else b.value
        inherited = np.where(least > 0, inherited, np.inf)
        return self.result(self.value / divisor, inherited, b, np.logical_or)

    def __rtruediv__(self, other: float) -> "Rounded":
        return self.lifted(other) / self

    def __pow__(self, power: Operand) -> "Rounded":
        if isinstance(power, Rounded) or not _are_counts(power):
            return FUNCTIONS[np.power](self, power)  # type: ignore[no-any-return]
        slope = power * (abs(self.floats) + self.error) ** (power - 1)
        return self.result(self.value**power, slope * self.error, zeros=np.logical_and)

    def powers(self, count: int) -> "Rounded":
        """The first `count` powers of a number."""
        return self ** np.arange(1, count + 1)

    def sqrt(self) -> "Rounded":
        """Near zero the error is the root of the error."""
        spread = np.sqrt(self.floats) + np.sqrt(np.maximum(self.floats - self.error, 0))
        spread = np.maximum(spread, np.sqrt(self.error))
        inherited = self.error / np.where(spread > 0, spread, 1)
        return self.result(self.mapped("sqrt"), inherited, zeros=np.logical_and)

    def sum(self, axis: Any = None, keepdims: Any = False) -> "Rounded":
        """Valid for any order of summation."""
        value = self.value.sum(axis, keepdims=keepdims)
        terms = self.size // max(np.size(value), 1)
        reach = self.error + terms * self.unit * abs(self.floats)
        return self.result(value, reach.sum(axis, keepdims=keepdims), zeros=_no_term)

    def max(self, axis: Any = None, keepdims: Any = False) -> "Rounded":
        """A term's error counts only as far as it could reach above the largest."""
        behind = self.value.max(axis, keepdims=True) - self.value
        reach = (self.error - np.asarray(behind, np.float64)).max(axis, keepdims=keepdims)
        return Rounded(self.value.max(axis, keepdims=keepdims), reach, self.dtype)

    def maximum(self, other: Operand) -> "Rounded":
        b = self.lifted(other)
        lead = np.asarray(self.value - b.value, np.float64)
        reach = np.maximum(self.error + np.minimum(lead, 0), b.error - np.maximum(lead, 0))
        return Rounded(np.where(lead >= 0, self.value, b.value), reach, self.dtype)

    def minimum(self, other: Operand) -> "Rounded":
        return -(-self).maximum(-self.lifted(other))

    def reshape(self, *shape: Any) -> "Rounded":
        return self.rearranged(lambda array: array.reshape(*shape))

    def __bool__(self) -> bool:
        if self.size != 1:
            refuse("a condition on many elements in `if`, max() or min(); use np.where")
        if np.any(self.error > 0) and not np.all(abs(self.floats) > self.error):
            raise Undecidable("rounding could decide a condition either way")
        return bool(self.floats)

    def __eq__(self, other: Any) -> Any:
        return False if other is None or isinstance(other, str) else np.equal(self, other)

    def __ne__(self, other: Any) -> Any:
        return True if other is None or isinstance(other, str) else np.not_equal(self, other)

    __hash__ = object.__hash__
    __lt__, __le__, __gt__, __ge__ = map(_like, ("less", "less_equal", "greater", "greater_equal"))
    __and__, __or__, __invert__ = map(_like, ("logical_and", "logical_or", "logical_not"))
    __matmul__, __pos__, copy, dot = map(_like, ("matmul", "positive", "positive", "dot"))
    __rmatmul__, __rpow__ = _reflected("matmul"), _reflected("power")
    exp, log1p, min, mean, cumsum = map(_like, ("exp", "log1p", "min", "mean", "cumsum"))
    clip, ravel, flatten, trace = map(_like, ("clip", "ravel", "ravel", "trace"))
    T, mT = property(_like("transpose")), property(_like("matrix_transpose"))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__":
            refuse(f"np.{ufunc.__name__}.{method}")
        return self.__array_function__(ufunc, (), inputs, keywords)

    def __array_function__(self, function: Any, _: Any, inputs: Any, keywords: Any) -> Any:
        bounded = FUNCTIONS.get(function)
        unknown = keywords and bounded and set(keywords) - set(signature(bounded).parameters)
        if bounded is None or unknown:
            name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
            refuse(f"{name} with {min(unknown)}=" if unknown else name)
        return bounded(*inputs, **keywords)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        refuse("np.array, np.asarray or a list of values in a NumPy function")

    def __float__(self) -> NoReturn:
        refuse("float(), int() or the module math")

    __int__ = __float__

    def lifted(self, other: Operand) -> "Rounded":
        """A constant that the dtype does not hold is rounded by the code that uses it."""
        if isinstance(other, Rounded):
            return other
        exact = Rounded.of(other, self.precise, self.dtype)
        narrow = isinstance(other, float) and self.dtype.itemsize < 8
        return exact.stored() if narrow and float(self.dtype.type(other)) != other else exact

    def mapped(self, name: str) -> Array:
        """The values under the function that has this name in both NumPy and mpmath."""
        return (_in_50_digits(name) if self.precise else getattr(np, name))(self.value)  # type: ignore[no-any-return]

    def result(
        self,
        value: Any,
        inherited: Any,
        other: "Rounded | None" = None,
        zeros: Callable[[Array, Array], Array] | None = None,
    ) -> "Rounded":
        """A value made from these operands and rounded once.

        `zeros` says where it is an exact zero, from where they are. That does not underflow, so
        the sign of a state at rest stays known.
        """
        dtype = self.dtype
        if other is not None and other.dtype is not dtype:
            dtype = max(dtype, other.dtype)
        unit, underflow, largest = limits(dtype)
        made = object.__new__(Rounded)  # Most of a law's time is spent here.
        made.value, made.dtype = np.asarray(value), dtype
        made.floats = np.asarray(made.value, np.float64)
        size = abs(made.floats)
        made.error = error = np.asarray(inherited + unit * size + underflow, np.float64)
        if zeros and np.count_nonzero(size) < size.size:
            mine = self._is_zero()
            at_rest = zeros(mine, mine if other is None else other._is_zero())
            np.copyto(error, 0.0, where=at_rest & (error <= largest))
        in_range = size + error <= largest
        if np.count_nonzero(in_range) < in_range.size:
            np.copyto(error, np.inf, where=~in_range)
        return made

    def _is_zero(self) -> Any:
        return ~np.logical_or(self.floats, self.error)


def _are_counts(powers: Any) -> bool:
    if isinstance(powers, int):
        return powers >= 1
    return not np.any(np.less(powers, 1) | (np.mod(powers, 1) != 0))


def _no_term(zero: Array, _: Array) -> Array:
    return np.asarray(zero.all())


@cache
def _in_50_digits(name: str) -> Any:
    def real(x: Any) -> Any:
        result = getattr(MP, name)(x)
        return result if isinstance(result, MP.mpf) else MP.nan

    return np.frompyfunc(real, 1, 1)

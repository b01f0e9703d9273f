"""A reference that the user writes as a small function, evaluated with error bounds."""

from collections.abc import Callable
from typing import Any

import numpy as np

from majorant_verify.tolerance import Rounded


class Number:
    """`Rounded` values that behave as arrays do under arithmetic and a few NumPy functions."""

    def __init__(self, rounded: Rounded) -> None:
        self.rounded = rounded

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "__call__" or keywords or ufunc not in _FUNCTIONS:
            known = ", ".join(f"np.{function.__name__}" for function in _FUNCTIONS)
            raise TypeError(f"a reference cannot use np.{ufunc.__name__}; it has {known}")
        if ufunc is np.power:
            return Number(_power(self._lifted(inputs[0]), inputs[1]))
        return Number(_FUNCTIONS[ufunc](*map(self._lifted, inputs)))

    def __bool__(self) -> bool:
        return bool(self.rounded.floats)

    def __eq__(self, other: object) -> bool:
        return bool(self.rounded.floats == self._lifted(other).floats)

    def __neg__(self) -> "Number":
        return Number(-self.rounded)

    def __abs__(self) -> "Number":
        return Number(abs(self.rounded))

    def _lifted(self, value: Any) -> Rounded:
        if isinstance(value, Number):
            return value.rounded
        return Rounded.of(value, self.rounded.precise, self.rounded.dtype).stored()


def _power(base: Rounded, exponent: Any) -> Rounded:
    if isinstance(exponent, Number) or exponent < 0 or exponent % 0.5:
        raise TypeError("a reference can raise only to whole and half powers, from 0 up")
    return base ** int(exponent) if exponent % 1 == 0 else base.sqrt() ** int(2 * exponent)


def _sign(x: Rounded) -> Rounded:
    unsure = (abs(x.floats) <= x.error) & (x.error > 0)
    return Rounded.of(np.sign(x.floats), x.precise, x.dtype).widened(np.where(unsure, np.inf, 0))


_FUNCTIONS: dict[np.ufunc, Callable[..., Rounded]] = {
    np.add: Rounded.__add__,
    np.subtract: Rounded.__sub__,
    np.multiply: Rounded.__mul__,
    np.divide: Rounded.__truediv__,
    np.power: _power,
    np.square: lambda x: x * x,
    np.sqrt: Rounded.sqrt,
    np.absolute: Rounded.__abs__,
    np.sign: _sign,
    np.maximum: Rounded.maximum,
    np.minimum: Rounded.minimum,
}

for _name, _ufunc in zip(("add", "sub", "mul", "truediv", "pow"), _FUNCTIONS, strict=False):
    setattr(Number, f"__{_name}__", lambda a, b, ufunc=_ufunc: ufunc(a, b))
    setattr(Number, f"__r{_name}__", lambda a, b, ufunc=_ufunc: ufunc(b, a))


class State:
    """`t` is the number of the step, from 1. Any other attribute is zero until it is set."""

    def __init__(self, zero: Number) -> None:
        self.t, self._zero = 0, zero

    def __getattr__(self, name: str) -> Number:
        return self._zero

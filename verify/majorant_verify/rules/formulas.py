"""A reference that the user writes as a small function, evaluated with error bounds.

The function is run on a few elements at once, from any tensors. So whatever is not elementwise
would give a result that means nothing, and is refused like all that has no error bound.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from majorant_verify.tolerance import Array, Rounded


class Number:
    """`Rounded` values that take part in arithmetic and in a few of NumPy's functions."""

    def __init__(self, rounded: Rounded) -> None:
        self.rounded = rounded

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
        return self._applied(ufunc if method == "__call__" else None, name, inputs, keywords)

    def __array_function__(self, function: Any, _: Any, inputs: Any, keywords: Any) -> Any:
        name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
        return self._applied(function, name, inputs, keywords)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        # An AttributeError would let `getattr(g, "ndim", 0)` go on with a wrong answer.
        _refuse(f".{name}")

    def __bool__(self) -> bool:
        return self != 0

    def __eq__(self, other: object) -> bool:
        if other is None or isinstance(other, str):
            return False
        same = self.rounded.floats == self._lifted(other).floats
        if same.ndim:
            _refuse("a condition (if, == or !=) on θ, a gradient or the state")
        return bool(same)

    def _applied(self, function: Any, name: str, inputs: Any, keywords: Any) -> "Number":
        if function not in _FUNCTIONS:
            _refuse(name)
        if keywords:
            _refuse(f"{name} with {next(iter(keywords))}=")
        if function is np.power:
            return Number(_power(self._lifted(inputs[0]), inputs[1]))
        operands = [None if value is None else self._lifted(value) for value in inputs]
        return Number(_FUNCTIONS[function](*operands))

    def _lifted(self, value: Any) -> Rounded:
        if isinstance(value, Number):
            return value.rounded
        if np.ndim(value):
            _refuse(f"an array or a list of its own, as the one of shape {np.shape(value)}")
        return number(value, self.rounded).rounded


def number(value: float, like: Rounded) -> Number:
    """A constant, which the subject may round to its dtype."""
    exact = Rounded.of(value, like.precise, like.dtype)
    return Number(exact.stored() if value and np.isfinite(value) else exact)


def _refuse(what: str) -> NoReturn:
    known = ", ".join(f"np.{function.__name__}" for function in _FUNCTIONS)
    raise TypeError(f"a reference cannot use {what}; it steps one element, with {known}")


def _power(base: Rounded, exponent: Any) -> Rounded:
    if isinstance(exponent, Number) or np.ndim(exponent) or exponent % 0.5:
        _refuse("a power (**) whose exponent is not a whole or half constant")
    if exponent <= 0:
        return _filled(base, 1) / _power(base, -exponent) if exponent else _filled(base, 1)
    return base ** int(exponent) if exponent % 1 == 0 else base.sqrt() ** int(2 * exponent)


def _filled(x: Rounded, value: float) -> Rounded:
    return Rounded.of(np.full(x.shape, value), x.precise, x.dtype)


def _sign(x: Rounded) -> Rounded:
    sure = (abs(x.floats) > x.error) | (x.error == 0)
    return Rounded.of(np.sign(x.floats), x.precise, x.dtype).widened(np.where(sure, 0, 2))


def _clip(x: Rounded, low: Rounded | None, high: Rounded | None) -> Rounded:
    x = x if low is None else x.maximum(low)
    return x if high is None else x.minimum(high)


def _keeping_zeros(
    function: Callable[..., Rounded], combined: Callable[..., Array]
) -> Callable[..., Rounded]:
    """An exact zero does not underflow, so that the sign of a state at rest stays known."""

    def applied(*operands: Rounded) -> Rounded:
        result = function(*operands)
        zero = combined(*((x.floats == 0) & (x.error == 0) for x in operands))
        error = np.where(zero & np.isfinite(result.error), 0, result.error)
        return Rounded(result.value, error, result.dtype)

    return applied


_FUNCTIONS: dict[Any, Callable[..., Rounded]] = {
    np.add: _keeping_zeros(Rounded.__add__, np.logical_and),
    np.subtract: _keeping_zeros(Rounded.__sub__, np.logical_and),
    np.multiply: _keeping_zeros(Rounded.__mul__, np.logical_or),
    np.divide: _keeping_zeros(Rounded.__truediv__, np.logical_or),
    np.power: _power,
    np.negative: Rounded.__neg__,
    np.positive: lambda x: x,
    np.absolute: Rounded.__abs__,
    np.square: lambda x: x * x,
    np.sqrt: Rounded.sqrt,
    np.sign: _sign,
    np.maximum: Rounded.maximum,
    np.minimum: Rounded.minimum,
    np.clip: _clip,
    np.zeros_like: lambda x: _filled(x, 0),
    np.ones_like: lambda x: _filled(x, 1),
}

_REFUSED = {
    "array": "np.array, np.asarray or a list of values in a NumPy function",
    "float": "float() or the module math",
    "int": "int()",
    "index": "a value as an index or a count",
    "round": "round()",
    "len": "len()",
    "iter": "iteration, as in sum() or max()",
    "getitem": "indexing",
    "setitem": "indexing",
    **dict.fromkeys(("matmul", "rmatmul"), "@"),
    **dict.fromkeys(("lt", "le", "gt", "ge"), "<, <=, > or >=, as in max() or min()"),
}

for _name, _ufunc in zip(("add", "sub", "mul", "truediv", "pow"), _FUNCTIONS, strict=False):
    setattr(Number, f"__{_name}__", lambda a, b, ufunc=_ufunc: ufunc(a, b))
    setattr(Number, f"__r{_name}__", lambda a, b, ufunc=_ufunc: ufunc(b, a))
for _name, _ufunc in [("neg", np.negative), ("pos", np.positive), ("abs", np.absolute)]:
    setattr(Number, f"__{_name}__", lambda a, ufunc=_ufunc: ufunc(a))
for _name, _what in _REFUSED.items():
    setattr(Number, f"__{_name}__", lambda *_, what=_what, **__: _refuse(what))


class State:
    """`t` is the number of the step, from 1. Any other attribute is zero until it is set."""

    def __init__(self, zero: Number) -> None:
        self.t, self._zero = 0, zero

    def __getattr__(self, name: str) -> Number:
        return self._zero

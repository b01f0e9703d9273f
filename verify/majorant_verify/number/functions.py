"""What stands for NumPy's functions on `Rounded`. Any other is refused by name."""

import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from majorant_verify.number.rounded import FUNCTIONS, Rounded, refuse

_ARITHMETIC = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.maximum: Rounded.maximum,
    np.minimum: Rounded.minimum,
}
_REARRANGING = (
    "reshape ravel transpose matrix_transpose swapaxes moveaxis squeeze expand_dims broadcast_to "
    "flip roll tile repeat diag diagonal tril triu"
)


def stands_for[Function: Callable[..., Any]](
    *originals: Any, operands: int = 1
) -> Callable[[Function], Function]:
    """Among the first `operands`, plain numbers and arrays become `Rounded` too."""

    def register(function: Function) -> Function:
        @wraps(function)
        def lifting(*inputs: Any, **keywords: Any) -> Any:
            return function(*_lifted(inputs[:operands]), *inputs[operands:], **keywords)

        FUNCTIONS.update(dict.fromkeys(originals, lifting if operands > 1 else function))
        return function

    return register


def _lifted(inputs: Any) -> list[Rounded]:
    like = next(each for each in inputs if isinstance(each, Rounded))
    return [like.lifted(each) for each in inputs]


def _rearranging(function: Any) -> None:
    @wraps(function)
    def rearranged(x: Rounded, *rest: Any, **keywords: Any) -> Rounded:
        return x.rearranged(lambda array: function(array, *rest, **keywords))

    FUNCTIONS[function] = rearranged


def joined(function: Any, arrays: Any, axis: int | None = 0) -> Rounded:
    parts = _lifted(arrays)
    values, errors = zip(*((part.value, part.error) for part in parts), strict=True)
    return Rounded(function(values, axis), function(errors, axis), parts[0].dtype)


def _comparing(function: Any) -> None:
    @stands_for(function, operands=2)
    def compared(a: Rounded, b: Rounded) -> Rounded:
        lead, reach = np.asarray(a.value - b.value, np.float64), a.error + b.error
        sure = (abs(lead) > reach) | (reach == 0)
        # A hyperparameter equals the number that it was given as.
        sure |= function in (np.equal, np.not_equal) and not lead.ndim and lead == 0
        return Rounded.of(function(lead, 0), a.precise, a.dtype).widened(~sure)


for _function, _operation in _ARITHMETIC.items():
    stands_for(_function, operands=2)(_operation)
for _name in _REARRANGING.split():
    _rearranging(getattr(np, _name))
for _joining in (np.stack, np.concatenate):
    FUNCTIONS[_joining] = partial(joined, _joining)
for _function in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal):
    _comparing(_function)

FUNCTIONS.update(
    {
        np.negative: Rounded.__neg__,
        np.positive: lambda x: x,
        np.absolute: Rounded.__abs__,
        np.square: lambda x: x * x,
        np.sqrt: Rounded.sqrt,
        np.sum: Rounded.sum,
        np.max: Rounded.max,
        np.min: lambda x, axis=None, keepdims=False: -(-x).max(axis, keepdims),
        np.trace: lambda x: np.diagonal(x).sum(-1),
        np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
        np.diff: lambda x: x[..., 1:] - x[..., :-1],
        np.logical_and: lambda a, b: np.minimum(a != 0, b != 0),
        np.logical_or: lambda a, b: np.maximum(a != 0, b != 0),
        np.logical_not: lambda x: Rounded.of(x.floats == 0, x.precise, x.dtype).widened(_doubt(x)),
        np.zeros_like: lambda x: Rounded.of(np.zeros(x.shape), x.precise, x.dtype),
        np.ones_like: lambda x: Rounded.of(np.ones(x.shape), x.precise, x.dtype),
        np.shape: lambda x: x.shape,
        np.ndim: lambda x: x.ndim,
        np.size: lambda x: x.size,
    }
)


def _doubt(x: Rounded) -> Any:
    """Where rounding could put it at zero, or on the other side."""
    return ~((abs(x.floats) > x.error) | (x.error == 0))


@stands_for(np.sign)
def _sign(x: Rounded) -> Rounded:
    return Rounded.of(np.sign(x.floats), x.precise, x.dtype).widened(np.where(_doubt(x), 2, 0))


@stands_for(np.where)
def where(condition: Any, a: Any, b: Any) -> Rounded:
    condition, a, b = _lifted((condition, a, b))
    holds = condition.floats != 0
    error, doubt = np.where(holds, a.error, b.error), _doubt(condition)
    if doubt.any():
        either = abs(a.floats - b.floats) + np.maximum(a.error, b.error)
        error = np.where(doubt, np.nan_to_num(either, nan=np.inf, posinf=np.inf), error)
    return Rounded(np.where(holds, a.value, b.value), error, a.dtype)


@stands_for(np.clip)
def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@stands_for(np.mean)
def _mean(x: Rounded, axis: Any = None, keepdims: bool = False) -> Rounded:
    total = x.sum(axis, keepdims)
    return total / (x.size // max(total.size, 1))


@stands_for(np.cumsum)
def _cumsum(x: Rounded, axis: int | None = None) -> Rounded:
    terms = np.ones(x.shape).cumsum(axis)
    rounding = terms * x.unit * abs(x.floats).cumsum(axis)
    return x.result(x.value.cumsum(axis), x.error.cumsum(axis) + rounding)


@stands_for(np.matmul, operands=2)
def _matmul(a: Rounded, b: Rounded) -> Rounded:
    left, right = abs(a.floats), abs(b.floats)
    own = a.shape[-1] * (a.unit * (left @ right) + a.underflow)
    return a.result(a.value @ b.value, left @ b.error + a.error @ (right + b.error) + own, b)


@stands_for(np.dot, operands=2)
def _dot(a: Rounded, b: Rounded) -> Rounded:
    if b.ndim > 2:
        refuse("np.dot with more than two axes")
    return _matmul(a, b) if a.ndim and b.ndim else a * b


@stands_for(np.exp)
def _exp(x: Rounded) -> Rounded:
    return x.result(x.mapped("exp"), x.error * np.exp(x.floats + x.error))


@stands_for(np.log)
def _log(x: Rounded) -> Rounded:
    least = x.floats - x.error
    return x.result(x.mapped("log"), np.where(least > 0, x.error / least, np.inf))


@stands_for(np.log1p)
def _log1p(x: Rounded) -> Rounded:
    least = 1 + x.floats - x.error
    return x.result(x.mapped("log1p"), np.where(least > 0, x.error / least, np.inf))


@stands_for(np.power)
def _power(base: Any, exponent: Any) -> Any:
    if not isinstance(exponent, Rounded) and not np.ndim(exponent) and not exponent % 0.5:
        if exponent <= 0:
            return 1 / base**-exponent if exponent else np.ones_like(base)
        return base ** int(exponent) if exponent % 1 == 0 else base.sqrt() ** int(2 * exponent)
    base, exponent = _lifted((base, exponent))
    general = _exp(exponent * _log(base))
    # A positive power rises from zero, so near zero its bound is the most that it can be.
    least = exponent.floats - exponent.error
    near = (base.floats >= 0) & (base.floats <= base.error) & (base.error < 0.5) & (least > 0)
    at_zero = Rounded(0 * base.value * exponent.value, (2 * base.error) ** abs(least), base.dtype)
    return where(near, at_zero, general)

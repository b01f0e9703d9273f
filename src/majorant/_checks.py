"""Checks of arguments, with messages that name them."""

import math
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.ma import MaskedArray

from majorant._arrays import Array as Array
from majorant._arrays import on_device, to_host

# A processor wants a block to fit its cache, and a GPU wants it to be worth a launch.
_BLOCK, _DEVICE_BLOCK = 2**17, 2**25


def number(
    name: str,
    value: object,
    *,
    at_least: float | None = None,
    above: float | None = None,
    below: float | None = None,
) -> float:
    """Return `value` as a float if it is a finite real number within the limits."""
    if isinstance(value := to_host(value), np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, float | Real):
        raise TypeError(f"{name} must be a real number, got {value!r}")
    result = float(value)
    if not math.isfinite(result):
        raise ValueError(f"{name} must be finite, got {result}")
    if at_least is not None and result < at_least:
        raise ValueError(f"{name} must be at least {at_least:g}, got {result}")
    if above is not None and result <= above:
        raise ValueError(f"{name} must be above {above:g}, got {result}")
    if below is not None and result >= below:
        raise ValueError(f"{name} must be below {below:g}, got {result}")
    return result


def count(name: str, value: object, *, at_least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < at_least:
        raise ValueError(f"{name} must be at least {at_least}, got {value}")
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def real_array(name: str, values: Any, *, anywhere: bool = False) -> Array:
    """Return a finite float32 or float64 array. Integers become float64.

    A CuPy array is copied to the host, unless it may be `anywhere`.
    """
    if isinstance(values, MaskedArray):
        raise TypeError(f"{name} is a masked array; fill or drop its masked entries first")
    array: Array = values if anywhere and on_device(values) else np.asarray(to_host(values))
    if array.dtype.kind in "biu":
        return array.astype(np.float64)
    if array.dtype.type not in (np.float32, np.float64):
        raise TypeError(f"{name} must hold float32, float64 or integers, got {array.dtype}")
    require(name, array, np.isfinite(array), "finite")
    return array


def require(name: str, array: Array, satisfied: Array, what: str) -> None:
    """Raise for the first entry of `array` that is not `satisfied`."""
    if not satisfied.all():
        index = first_index(~to_host(satisfied))
        raise ValueError(f"{name} must be {what}, but {name}{list(index)} is {array[index]}")


def first_index(mask: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def require_symmetric(name: str, array: Array) -> None:
    # Half the digits: an inverse or a root of an ill-conditioned matrix is that far out.
    rounding = np.sqrt(np.finfo(array.dtype).eps)
    matrices = array.reshape(-1, *array.shape[-2:])
    for rows in blocks(len(matrices), array.shape[-1] ** 2, array):
        block, mirrored = matrices[rows], matrices[rows].swapaxes(1, 2)
        if not np.array_equal(block, mirrored):
            skew = np.abs(block / 2 - mirrored / 2).max(axis=(1, 2))
            if (asymmetric := skew > rounding * np.abs(block).max(axis=(1, 2))).any():
                index = np.unravel_index(rows.start + int(asymmetric.argmax()), array.shape[:-2])
                raise ValueError(f"{name}{list(map(int, index)) or ''} is not symmetric")


def blocks(length: int, item_size: int, like: Array) -> Iterator[slice]:
    """Ranges of items with about `_BLOCK` numbers in each, which bounds the temporaries."""
    width = max((_DEVICE_BLOCK if on_device(like) else _BLOCK) // max(item_size, 1), 1)
    return (slice(start, start + width) for start in range(0, length, width))

"""Where NumPy and CuPy differ. Elsewhere, NumPy's own functions pass a CuPy array on to CuPy."""

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_word_at, _OBJECT_HEADER = ctypes.c_size_t.from_address, object.__basicsize__


def on_device(array: object) -> bool:
    """Nobody can hold a CuPy array without having imported CuPy."""
    return "cupy" in sys.modules and isinstance(array, sys.modules["cupy"].ndarray)


def namespace(array: object) -> Any:
    return sys.modules["cupy"] if on_device(array) else np


def to_host(array: Any) -> Any:
    return array.get() if on_device(array) else array


def beside(like: object, array: Any) -> Array:
    """The array, copied if need be to where `like` is."""
    moved: Array = sys.modules["cupy"].asarray(array) if on_device(like) else to_host(array)
    return moved


def place_of(array: Any) -> str:
    return f"GPU {array.device.id}" if on_device(array) else "the host"


def layout_of(array: Any) -> Array:
    """A NumPy array with the same address, shape and strides. Its elements must never be read."""
    if not on_device(array):
        return np.asarray(array)
    interface = {
        "version": 3,
        "data": (array.data.ptr or array.itemsize, False),  # An empty array has no address.
        "typestr": array.dtype.str,
        "shape": array.shape,
        "strides": array.strides,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def host_address(array: Array) -> int:
    """`array.ctypes.data` in a tenth of the time: NumPy's ABI has it as an array's first field."""
    return _word_at(id(array) + _OBJECT_HEADER).value


def running_maximum(sequences: Array) -> Array:
    """Along the second axis."""
    if not on_device(sequences):
        return np.maximum.accumulate(sequences, axis=1)
    # CuPy has no `accumulate` for a maximum. Each pass doubles how far back the result looks.
    result, reach = sequences.copy(), 1
    while reach < result.shape[1]:
        result[:, reach:] = np.maximum(result[:, reach:], result[:, :-reach])
        reach *= 2
    return result

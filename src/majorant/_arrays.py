"""Where NumPy and CuPy differ. Elsewhere, NumPy's own functions pass a CuPy array on to CuPy."""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]

_word_at, _OBJECT_HEADER = ctypes.c_size_t.from_address, object.__basicsize__

# CuPy gives a batch to Jacobi's method, which beyond this order is slower than a loop.
_LARGEST_BATCHED = 32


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


def widened(array: Array) -> Array:
    """The array in a dtype whose arithmetic keeps subnormal numbers.

    CuPy flushes those of float32 to zero, even in `astype`. So on a GPU, float32 is `widened`,
    worked on in float64, and `rounded` again.
    """
    flushes = on_device(array) and array.dtype == np.float32
    return _conversion(64, 32)(array) if flushes else array


def rounded(array: Array, dtype: np.dtype[Any]) -> Array:
    """Undoes `widened`, for an array that was of this dtype."""
    narrows = on_device(array) and array.dtype == np.float64 and dtype == np.float32
    return _conversion(32, 64)(array) if narrows else array


def write_back(values: Array, array: Array) -> None:
    """Store in the array what was worked out from its `widened` form, which may be itself."""
    if values is not array:
        array[...] = rounded(values, array.dtype)


@cache
def _conversion(to_bits: int, from_bits: int) -> Callable[[Array], Array]:
    instruction, to, of = ("cvt.rn", "f", "d") if to_bits == 32 else ("cvt", "d", "f")
    code = f'asm("{instruction}.f{to_bits}.f{from_bits} %0, %1;" : "={to}"(y) : "{of}"(x))'
    kernel: Callable[[Array], Array] = sys.modules["cupy"].ElementwiseKernel(
        f"float{from_bits} x", f"float{to_bits} y", code, f"majorant_to_float{to_bits}"
    )
    return kernel


def decomposed(routine: Callable[[Array], Any], matrices: Array) -> Any:
    """`np.linalg`'s `eigh` or `eigvalsh` of a batch. A failure to converge raises."""
    if not on_device(matrices):
        return routine(matrices)
    with import_module("cupyx").errstate(linalg="raise"):
        if matrices.ndim == 2 or matrices.shape[-1] <= _LARGEST_BATCHED or not matrices.size:
            return routine(matrices)
        results = [decomposed(routine, matrix) for matrix in matrices]
    if isinstance(results[0], tuple):
        return tuple(map(np.stack, zip(*results, strict=True)))
    return np.stack(results)


def running_maximum(sequences: Array) -> Array:
    """Along the second axis."""
    if not on_device(sequences):
        return np.maximum.accumulate(sequences, axis=1)
    # CuPy has no `accumulate` for a maximum. Each pass doubles how far back the result looks.
    result, reach = widened(sequences).copy(), 1
    while reach < result.shape[1]:
        result[:, reach:] = np.maximum(result[:, reach:], result[:, :-reach])
        reach *= 2
    return rounded(result, sequences.dtype)

"""Arrays in a chosen memory layout, inside buffers whose other elements nothing should touch."""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majorant_verify.tolerance import Array

LAYOUTS = ("c", "fortran", "strided", "reversed", "offset", "padded", "permuted")

GUARD = 53 / 128
"""Exact in every dtype, and small enough that a small stray update changes it."""

_MARGIN = 65  # More than the widest vector store, and odd, so that a view is not aligned to one.


class Placement(NamedTuple):
    """Where a view lies in its buffer, in elements."""

    size: int
    offset: int
    strides: tuple[int, ...]


@lru_cache(4096)
def placement(shape: tuple[int, ...], layout: str) -> Placement:
    """Code that ignores the strides stays inside the buffer, so it cannot crash the check."""
    axes = list(range(len(shape)))
    fastest_first = {"fortran": axes, "permuted": axes[1:] + axes[:1]}.get(layout, axes[::-1])
    strides, extent = [0] * len(shape), 2 if layout == "strided" else 1
    for axis in fastest_first:
        strides[axis] = extent
        extent *= max(shape[axis], 1) + (layout == "padded")
    if layout == "reversed":
        return Placement(2 * (extent + _MARGIN), _MARGIN + extent, tuple(-s for s in strides))
    offset = 0 if layout == "c" else _MARGIN
    return Placement(offset + extent + _MARGIN, offset, tuple(strides))


class Arrays:
    """How to make, write and read the arrays of one library. These are NumPy's."""

    name = "numpy"
    layouts: tuple[str, ...] = LAYOUTS
    mutable = True
    compiles = False
    """Whether each new shape costs a compilation."""

    def __init__(self) -> None:
        self._xp: Any = np

    def precision(self, dtype: np.dtype[Any]) -> AbstractContextManager[object]:
        """A context in which arrays of this dtype exist."""
        return nullcontext()

    def place(self, values: Array, where: Placement) -> tuple[Any, Any]:
        """A buffer of guards, and the view of it that holds the values."""
        buffer = self._xp.full(where.size, GUARD, values.dtype)
        strides = [stride * values.itemsize for stride in where.strides]
        view = self._xp.lib.stride_tricks.as_strided(buffer[where.offset :], values.shape, strides)
        self.write(view, values)
        return buffer, view

    def write(self, array: Any, values: Array) -> None:
        array[...] = self._xp.asarray(values)

    def read(self, array: Any) -> Array:
        """The values on the host. They may share memory with the array."""
        return np.asarray(array)


class View:
    def __init__(self, arrays: Arrays, values: Array, layout: str) -> None:
        self._buffer, self.array = arrays.place(values, placement(values.shape, layout))

    def spoilt(self) -> int:
        """How many elements next to the view have changed."""
        return int((self._buffer != GUARD).sum()) - int((self.array != GUARD).sum())


def tiled(values: Array, shape: tuple[int, ...]) -> Array:
    """The values, repeated in row-major order until they fill the shape."""
    size = math.prod(shape)
    repeated = values if size <= len(values) else np.tile(values, -(-size // len(values)))
    return repeated[:size].reshape(shape)

"""Spreads a few columns of numbers over tensors of any size and memory layout.

A diagonal optimizer treats every element alike, so a reference for three columns checks a
million elements that copy them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from majorant_verify.tolerance import Array

LAYOUTS = ("c", "fortran", "strided", "reversed")

_GUARD = 12345.0


class Storage:
    """The columns themselves as the first tensor, then one tensor for each description.

    A description has a `shape`, and one of `LAYOUTS` for each of `param` and `grad`.
    """

    def __init__(self, start: Array, tensors: Sequence[dict[str, Any]]) -> None:
        width = len(start)
        self._columns = [np.arange(width)]
        self._param_views = [_View((width,), "c", start.dtype)]
        self._grad_views = [_View((width,), "c", start.dtype)]
        for tensor in tensors:
            shape = tuple(tensor["shape"])
            # Scrambled, so that an element read from the wrong place is likely to differ.
            position = np.arange(math.prod(shape)) + len(self._columns)
            self._columns.append(((position * 2654435761 >> 13) % width).reshape(shape))
            self._param_views.append(_View(shape, tensor["param"], start.dtype))
            self._grad_views.append(_View(shape, tensor["grad"], start.dtype))
        self._last_grad = start
        self.params = self._filled(self._param_views, start)
        self.copies = np.bincount(np.concatenate([columns.ravel() for columns in self._columns]))

    def grads(self, values: Array) -> list[Array]:
        self._last_grad = values
        return self._filled(self._grad_views, values)

    def furthest_from(self, expected: Array) -> Array:
        """For each column, the copy of it that is furthest from the expected value."""
        furthest = self.params[0].copy()
        for param, columns in zip(self.params[1:], self._columns[1:], strict=True):
            differing = param != self.params[0][columns]
            for column in np.unique(columns[differing]):
                values = np.append(param[columns == column], furthest[column])
                furthest[column] = values[np.argmax(abs(values - expected[column]))]
        return furthest

    def stray_writes(self) -> int:
        """How many elements have changed in a gradient, or next to a view."""
        grads = zip(self._grad_views, self._columns, strict=True)
        changed = sum(np.count_nonzero(view.array != self._last_grad[c]) for view, c in grads)
        return int(changed) + sum(view.spoilt() for view in self._param_views + self._grad_views)

    def _filled(self, views: list["_View"], values: Array) -> list[Array]:
        for view, columns in zip(views, self._columns, strict=True):
            view.array[...] = values[columns]
        return [view.array for view in views]


class _View:
    """An array inside a larger buffer, whose other elements nothing should touch."""

    def __init__(self, shape: tuple[int, ...], layout: str, dtype: np.dtype[Any]) -> None:
        gap = 2 if layout == "strided" else 1
        self._buffer = np.full(gap * math.prod(shape) + 2, _GUARD, dtype)
        self._outside = np.ones(len(self._buffer), bool)
        self._outside[1:-1:gap] = False
        flat = self._buffer[1:-1:gap][:: -1 if layout == "reversed" else 1]
        self.array = flat.reshape(shape, order="F" if layout == "fortran" else "C")

    def spoilt(self) -> int:
        return int(np.count_nonzero(self._buffer[self._outside] != _GUARD))

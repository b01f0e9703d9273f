"""Spreads a few columns of numbers over tensors of any size and memory layout.

A diagonal optimizer treats every element alike, so a reference for three columns checks a
million elements that copy them.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from majorant_verify.subjects.views import Arrays, View
from majorant_verify.tolerance import Array


class Storage:
    """A plain vector, then one tensor for each description.

    A description has a `shape`, and one of `views.LAYOUTS` for each of `param` and `grad`. Every
    other step has its gradients somewhere else, laid out as the parameters are.
    """

    def __init__(self, start: Array, tensors: Sequence[dict[str, Any]]) -> None:
        self._columns = _assign_columns(len(start), [tuple(t["shape"]) for t in tensors])

        def views(role: str) -> list[_View]:
            layouts = ["c", *(tensor[role] for tensor in tensors)]
            pairs = zip(self._columns, layouts, strict=True)
            return [_View(columns, layout, start.dtype) for columns, layout in pairs]

        self._params, self._grads, self._old_grads = views("param"), views("param"), views("grad")
        self._last_grad = start
        self._all_columns = np.concatenate([columns.ravel() for columns in self._columns])
        self._homes = np.unique(self._all_columns, return_index=True)[1]
        self.copies = np.bincount(self._all_columns)

    def params(self, values: Array) -> Array | list[Array]:
        return _filled(self._params, values)

    def grads(self, values: Array) -> Array | list[Array]:
        _filled(self._grads, np.full_like(values, np.nan))
        self._grads, self._old_grads, self._last_grad = self._old_grads, self._grads, values
        return _filled(self._grads, values)

    def furthest_from(self, expected: Array) -> Array:
        """For each column, the copy of it that is furthest from the expected value."""
        values = np.concatenate([view.array.ravel() for view in self._params])
        furthest: Array = values[self._homes]
        for column in np.unique(self._all_columns[values != furthest[self._all_columns]]):
            copies = values[self._all_columns == column]
            furthest[column] = copies[np.argmax(abs(copies - expected[column]))]
        return furthest

    def stray_writes(self) -> int:
        """How many elements have changed in a gradient, or next to a view."""
        changed = sum(np.count_nonzero(v.array != self._last_grad[v.columns]) for v in self._grads)
        return int(changed) + sum(v.spoilt() for v in self._params + self._grads + self._old_grads)


class _View(View):
    def __init__(self, columns: Array, layout: str, dtype: np.dtype[Any]) -> None:
        super().__init__(Arrays(), np.zeros(columns.shape, dtype), layout)
        self.columns = columns


def _filled(views: list[_View], values: Array) -> Array | list[Array]:
    for view in views:
        view.array[...] = values[view.columns]
    return [view.array for view in views] if len(views) > 1 else views[0].array


def _assign_columns(width: int, shapes: list[tuple[int, ...]]) -> list[Array]:
    """The last column gets only the very last element, which a total must not skip."""
    sizes = [math.prod(shape) for shape in shapes]
    total = sum(sizes)
    common = width - 1 if width > 1 and total else width
    # Scrambled, so that an element read from the wrong place is likely to differ.
    columns = (np.arange(1, total + 1) * 2654435761 >> 13) % common
    columns[-1:] = width - 1
    pieces = np.split(columns, np.cumsum(sizes, dtype=int))
    return [np.arange(common), *map(np.reshape, pieces, shapes)]

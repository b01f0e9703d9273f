"""The tensors in which the library holds a vector of θ, of any size and memory layout."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from majorant_verify.subjects.views import Arrays, View
from majorant_verify.tolerance import Array


class Tensors:
    """`places` has an array for each tensor, which says what entry of the vector each element is.

    `layouts` has a pair from `views.LAYOUTS` for each, of the parameter and of its gradient. Every
    other step has its gradients somewhere else, laid out as the parameters are.
    """

    def __init__(self, start: Array, places: list[Array], layouts: Sequence[Sequence[str]]) -> None:
        def views(role: int) -> list[View]:
            pairs = zip(places, layouts, strict=True)
            return [View(Arrays(), start[each], layout[role]) for each, layout in pairs]

        self.places, self._last_grad = places, start
        self._params, self._grads, self._old_grads = views(0), views(0), views(1)
        self.params: list[Array] = [view.array for view in self._params]
        self._every_place = np.concatenate([each.ravel() for each in places])
        self.copies, self._homes = np.bincount(self._every_place), np.empty(len(start), int)
        self._homes[self._every_place] = np.arange(len(self._every_place))

    @classmethod
    def cut(cls, start: Array, shapes: Sequence[Sequence[int]], layout: str = "c") -> Self:
        """Each entry once, and in order."""
        return cls(start, _pieces(np.arange(len(start)), shapes), [(layout, layout)] * len(shapes))

    @classmethod
    def spread(cls, start: Array, tensors: Sequence[dict[str, Any]]) -> Self:
        """A plain vector, and copies of its entries in each `shape`, with its `param` and `grad`.

        A diagonal optimizer treats every element alike, so a reference for three entries checks a
        million. The last entry is only in the very last element, which a total must not skip.
        """
        shapes, width = [tensor["shape"] for tensor in tensors], len(start)
        total = sum(map(math.prod, shapes))
        common = width - 1 if width > 1 and total else width
        # Scrambled, so that an element read from the wrong place is likely to differ.
        places = (np.arange(1, total + 1) * 2654435761 >> 13) % common
        places[-1:] = width - 1
        layouts = [("c", "c"), *((tensor["param"], tensor["grad"]) for tensor in tensors)]
        return cls(start, [np.arange(common), *_pieces(places, shapes)], layouts)

    def write(self, theta: Array) -> None:
        self._fill(self._params, theta)

    def grads(self, values: Array) -> list[Array]:
        for view in self._grads:
            view.array[...] = np.nan
        self._grads, self._old_grads, self._last_grad = self._old_grads, self._grads, values
        return self._fill(self._grads, values)

    def furthest(self, tensors: list[Array], expected: Array) -> Array:
        """For each entry, the copy of it that is furthest from the expected value."""
        values = np.concatenate([tensor.ravel() for tensor in tensors])
        furthest: Array = values[self._homes]
        for place in set(self._every_place[values != furthest[self._every_place]].tolist()):
            copies = values[self._every_place == place]
            furthest[place] = copies[np.argmax(abs(copies - expected.flat[place]))]
        return furthest.reshape(expected.shape)

    def stray_writes(self) -> int:
        """How many elements have changed in a gradient, or next to a view."""
        pairs = zip(self._grads, self.places, strict=True)
        changed = sum(np.count_nonzero(view.array != self._last_grad[at]) for view, at in pairs)
        return int(changed) + sum(v.spoilt() for v in self._params + self._grads + self._old_grads)

    def _fill(self, views: list[View], values: Array) -> list[Array]:
        for view, places in zip(views, self.places, strict=True):
            view.array[...] = values[places]
        return [view.array for view in views]


def _pieces(flat: Array, shapes: Sequence[Sequence[int]]) -> list[Array]:
    ends = np.cumsum([math.prod(shape) for shape in shapes], dtype=int)
    return list(map(np.reshape, np.split(flat, ends), shapes))

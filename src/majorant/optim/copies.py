"""Keeps a copied or unpickled optimizer on the copy of the buffer that its parameters view.

NumPy copies a view as an array of its own, and does not tell who copies one what else is being
copied. So the optimizer takes along each array that might be its buffer. Once the copying is over,
it sees which of their copies the program has kept.
"""

import gc
import sys
import weakref
from collections import Counter
from itertools import compress, filterfalse, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from majorant._arrays import layout_of, namespace, on_device
from majorant._checks import Array

type Place = tuple[int, tuple[int, ...]]
"""The offset in bytes of a view's first element from its buffer's, and its strides."""


class Buffer(NamedTuple):
    array: Any
    strides: tuple[int, ...]
    places: dict[int, Place]
    """By the index of the parameter."""


def buffers_of(params: list[Array]) -> list[Buffer]:
    """The other arrays of the program that have parameters inside them."""
    if not _may_have_buffers(params):
        return []
    arrays = _contained_arrays(namespace(params[0]).ndarray)
    layouts = list(map(layout_of, params))
    starts, stops = np.array(list(map(byte_bounds, layouts))).T
    sizes, order = np.array([param.size for param in params]), np.argsort(starts)
    sorted_starts, own, smallest = starts[order], set(map(id, params)), sizes.min()
    buffers = []
    for array in arrays:
        if id(array) in own:
            continue
        outer = layout_of(array)
        # With gaps, an array of a parameter's size is its neighbour and not its buffer.
        largest = outer.size - (not outer.flags.forc)
        if largest < smallest:
            continue
        start, stop = byte_bounds(outer)
        near = order[slice(*np.searchsorted(sorted_starts, (start, stop)))]
        inside = near[(stops[near] <= stop) & (sizes[near] <= largest)].tolist()
        places = {
            index: (layouts[index].ctypes.data - outer.ctypes.data, layouts[index].strides)
            for index in inside
            if np.shares_memory(layouts[index], outer)
        }
        if places:
            buffers.append(Buffer(array, outer.strides, places))
    return buffers


class Copied:
    """The copies of the buffers, for as long as someone else keeps them."""

    def __init__(self, buffers: list[Buffer]) -> None:
        self._buffers = [buffer._replace(array=weakref.ref(buffer.array)) for buffer in buffers]

    def kept(self) -> list[Buffer]:
        buffers = (buffer._replace(array=buffer.array()) for buffer in self._buffers)
        return [buffer for buffer in buffers if buffer.array is not None]

    def move_in(self, params: list[Array]) -> None:
        """Replace entries of `params`, their only holder, by views of the buffers, or raise."""
        if self._obstacle(params):
            gc.collect()  # An unpickler may be garbage that still holds all that it made.
        if obstacle := self._obstacle(params):
            raise ValueError(
                f"{obstacle}. Make the views again, build an optimizer on them, and give its "
                "load_state_dict this one's state_dict()"
            )
        for array, _, places in self.kept():
            for index, place in places.items():
                params[index] = _view(array, place, params[index])

    def _obstacle(self, params: list[Array]) -> str | None:
        placed = set()
        for array, strides, places in self.kept():
            for index in places:
                cause = f"params[{index}] was a view of a buffer that was copied with the optimizer"
                if index in placed or _has_other_holders(params, index):
                    return f"{cause}, and so was another view of it, which is now a separate array"
                if not _same_layout(array, strides):
                    return f"{cause}, and the buffer's copy is laid out differently"
                placed.add(index)
        return None


def _same_layout(array: Array, strides: tuple[int, ...]) -> bool:
    axes = zip(array.shape, array.strides, strides, strict=True)
    return all(length == 1 or new == old for length, new, old in axes)


def _has_other_holders(params: list[Array], index: int) -> bool:
    alone = [object()]
    return sys.getrefcount(params[index]) > sys.getrefcount(alone[0])


def _view(buffer: Any, place: Place, like: Array) -> Array:
    offset, strides = place
    xp = namespace(buffer)
    first = xp.asarray(buffer).ravel("K").view(np.uint8)[offset : offset + like.itemsize]
    view: Array = xp.lib.stride_tricks.as_strided(first.view(like.dtype), like.shape, strides)
    return view


def _may_have_buffers(params: list[Array]) -> bool:
    """False, and no search is needed, if only the parameters refer to the memory's owners."""
    if on_device(params[0]):
        return True
    views = [param for param in params if param.base is not None]
    counts = Counter(id(view.base) for view in views)
    return any(
        not (isinstance(view.base, np.ndarray) and view.base.flags.owndata)
        or sys.getrefcount(view.base) > counts[id(view.base)] + 1
        for view in views
    )


def _contained_arrays(kind: type) -> list[Array]:
    """The arrays that some object holds, other than a module, which is never copied.

    A view's `base` would not do: it skips a buffer that is a view itself, as after `reshape`.
    """
    # In one call: another thread that is still filling a tuple must not find it referred to.
    held = next(starmap(gc.get_referents, iter(gc.get_objects, None)))
    arrays = []
    while held:
        arrays += _instances(held, kind)
        # The collector loses sight of a tuple or a dict with nothing but arrays in it.
        held = gc.get_referents(*filterfalse(gc.is_tracked, _instances(held, tuple | dict)))
    spaces = filter(gc.is_tracked, gc.get_referents(*sys.modules.values()))
    global_names = Counter(map(id, _instances(gc.get_referents(*spaces), kind)))
    contained = Counter(map(id, arrays)) - global_names
    return list({id(array): array for array in arrays if id(array) in contained}.values())


def _instances(objects: list[Any], kind: Any) -> list[Any]:
    """`isinstance` is slower, and would run the code of any proxy."""
    types = list(map(type, objects))
    wanted = {each for each in set(types) if issubclass(each, kind)}
    return list(compress(objects, map(wanted.__contains__, types)))

"""Shrinks a case by deleting whole steps, coordinates or rows from all of its arrays at once.

Hypothesis cannot do that once a size has been drawn, and real data never came from Hypothesis.
The law's other cases tell which axes belong together: those that had equal lengths in all of them.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

import numpy as np

from majorant_verify.law import Case

type Axis = tuple[str, int]
type Lengths = frozenset[tuple[Axis, int]]

_MOST_BLOCKS = 32


def lengths_of(case: Case) -> Lengths:
    shapes = ((name, getattr(value, "shape", ())) for name, value in case.items())
    return frozenset(((name, axis), n) for name, shape in shapes for axis, n in enumerate(shape))


def trimmed(case: Case, seen: Collection[Lengths], still_fails: Callable[[Case], bool]) -> Case:
    own = dict(lengths_of(case))
    alike = [own, *(other for other in map(dict, seen) if other.keys() == own.keys())]
    together = defaultdict[tuple[int, ...], list[Axis]](list)
    for axis in sorted(own, key=lambda axis: axis[::-1]):
        together[tuple(each[axis] for each in alike)].append(axis)
    # An axis whose length never changes may have to have that length.
    groups = [axes for lengths, axes in together.items() if len(set(lengths)) > 1]
    while smaller := next(filter(still_fails, _smaller(case, groups)), None):
        case = smaller
    return case


def _smaller(case: Case, groups: list[list[Axis]]) -> Iterator[Case]:
    """The case without a half of one group of axes, then a quarter, and so on."""
    blocks = 2
    while blocks <= _MOST_BLOCKS:
        for axes in groups:
            name, axis = axes[0]
            places = np.arange(case[name].shape[axis])
            if len(places) > blocks // 2:
                for block in np.array_split(places, min(blocks, len(places)))[::-1]:
                    result, kept = dict(case), np.delete(places, block)
                    for name, axis in axes:
                        result[name] = result[name][(*[slice(None)] * axis, kept)].copy()
                    yield result
        blocks *= 2

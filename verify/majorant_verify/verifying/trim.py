"""Shrinks a case by deleting whole steps, coordinates or rows from all of its arrays at once.

Hypothesis cannot do that once a size has been drawn, and real data never came from Hypothesis.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from majorant_verify.law import Case
from majorant_verify.tolerance import Array

# The last axes of each array that a case may hold: t steps, d coordinates, n rows, k scores.
_AXES = {
    "H": "tdd",
    "gradients": "td",
    "offsets_from_phi": "td",
    "path": "t",
    "q": "t",
    "matrices": "tnd",
    "stream": "t.",
    "lower": "d",
    "upper": "d",
    "center": "d",
    "end": "d",
    "S": "dd",
    "shift": "dd",
    "weights": "t",
    "rates": "t",
    "start": "d",
    "comparator": "d",
    "slopes": "nkd",
    "offsets": "nk",
    "sample_scales": "n",
    "A": "nd",
    "c": "n",
    "X": "nd",
    "y": "n",
    "sample_weight": "n",
    "coef_init": "d",
}
_MOST_BLOCKS = 32


def trimmed(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    while smaller := next(filter(still_fails, _smaller(case)), None):
        case = smaller
    return case


def _smaller(case: Case) -> Iterator[Case]:
    """The case without a half of one axis, then a quarter, and so on."""
    blocks = 2
    while blocks <= _MOST_BLOCKS:
        for letter in "tndk":
            places = _places(case, letter)
            length = case[places[0][0]].shape[places[0][1]] if places else 0
            if length > blocks // 2:
                for block in np.array_split(np.arange(length), min(blocks, length))[::-1]:
                    yield _keeping(case, places, length, np.delete(np.arange(length), block))
        blocks *= 2


def _places(case: Case, letter: str) -> list[tuple[str, int]]:
    if letter == "d" and "Q" in case:  # A part of an orthogonal matrix is not orthogonal.
        return []
    axes = _AXES | ({"H": "td"} if case.get("diagonal") else {})
    return [
        (name, position - len(letters))
        for name, letters in axes.items()
        for position, found in enumerate(letters)
        if found == letter and case.get(name) is not None
    ]


def _keeping(case: Case, places: list[tuple[str, int]], length: int, kept: Array) -> Case:
    result = dict(case)
    for name, axis in places:
        # Rates that repeat have a length of their own.
        if case[name].shape[axis] == length:
            index: list[Any] = [slice(None)] * case[name].ndim
            index[axis] = kept
            result[name] = result[name][tuple(index)].copy()
    return result

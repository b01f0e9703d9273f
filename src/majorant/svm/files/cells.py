"""The numbers in the cells of a table, with either decimal mark."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from majorant._checks import Array

OTHER_MARK = {".": ",", ",": "."}

ANSWERS = dict.fromkeys(("yes", "y", "t", "on"), 1.0) | dict.fromkeys(("no", "n", "f", "off"), 0.0)
"""Among other numbers, these could stand for anything."""

_WORDS = ANSWERS | {"true": 1.0, "false": 0.0}
_EITHER_WAY = re.compile(r"[+−-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}\s'’])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in OTHER_MARK.items()
}


def is_ambiguous(cell: str) -> bool:
    """Whether its mark could part the thousands as well as the decimals, as in 1,234."""
    return _EITHER_WAY.fullmatch(cell.strip()) is not None


def marks_of(cell: str) -> list[str]:
    """The decimal marks with which it is a number."""
    return [mark for mark in OTHER_MARK if math.isfinite(number(cell, mark, stated=True))]


def number(cell: str, mark: str, stated: bool) -> float:
    """NaN if it is none. An ambiguous cell has thousands only if the user stated the mark."""
    text = cell.strip().lower().replace("−", "-")
    if (grouped := _GROUPED[mark].fullmatch(text)) and (stated or not is_ambiguous(text)):
        text = text.replace(grouped[1], "")
    if _is_plain(text, mark):
        with suppress(ValueError):
            return float(text.replace(mark, "."))
    return _WORDS.get(text, math.nan)


def plain_numbers(cells: Sequence[str], mark: str) -> Array | None:
    """A quick way to `number` for many cells, or None if one of them needs more care."""
    if not _is_plain("".join(cells), mark):
        return None
    texts = cells if mark == "." else [cell.replace(mark, ".") for cell in cells]
    try:
        return np.fromiter(map(float, texts), np.float64, len(cells))
    except ValueError:
        return None


def _is_plain(text: str, mark: str) -> bool:
    # Python would read 2024_01 as 202401.
    return OTHER_MARK[mark] not in text and "_" not in text

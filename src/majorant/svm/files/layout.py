"""What is known of a data file before it is read, and what comes of reading it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from majorant._checks import Array


class Spellings(StrEnum):
    merge = "merge"
    distinct = "distinct"


class Quotes(StrEnum):
    text = "text"
    multiline = "multiline"


@dataclass(frozen=True)
class Habits:
    """What the training file showed, or what was said of it. None where nothing was."""

    decimal: str | None = None
    spellings: str | None = None
    columns: int | None = None
    """How many it had, if it had no header."""


@dataclass(frozen=True)
class Layout:
    """What a model keeps of its training file: LIBSVM, or CSV if there is a `label`."""

    index_base: int = 1
    label: str | None = None
    features: list[str] | None = None
    """None until the training file has been read."""
    habits: Habits = field(default_factory=Habits)


@dataclass(frozen=True)
class Options:
    """What is said of this one file. None leaves it to the file and the layout."""

    label: str | None = None
    ignored: Sequence[str] = ()
    dropped: Sequence[str] = ()
    """The labels of rows to leave out."""
    header: bool | None = None
    decimal: str | None = None
    quotes: Quotes | None = None
    encoding: str | None = None
    classes: Sequence[str] = ()
    """Those of the model, in prediction."""


class Data(NamedTuple):
    X: Any
    labels: Array
    """As text, and empty where a row has none."""
    lines: Array
    """Where each row starts in the file."""
    layout: Layout

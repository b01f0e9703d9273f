"""Finds the features and the label of a CSV file: by name in its header, or else by number."""

import csv
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from majorant.svm.files.cells import marks_of
from majorant.svm.files.layout import Layout, Options, Quotes
from majorant.svm.files.text import FileError

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE = 100
_MOST_NAMES_SHOWN = 12
# What pandas and R call a column that had no name, which is how a row index gets saved again.
_NAMELESS = re.compile(r"|unnamed: \d+(\.\d+)*|\.\.\.\d+", re.IGNORECASE)


class Columns(NamedTuple):
    features: dict[str, int]
    label: int | None
    width: int
    delimiter: str
    lines_above: int
    """Those before the first row."""
    named: bool


class _Row(NamedTuple):
    cells: list[str]
    delimiter: str
    start: int
    end: int


def dialect(delimiter: str, options: Options) -> dict[str, Any]:
    quoting = csv.QUOTE_NONE if options.quotes is Quotes.text else csv.QUOTE_MINIMAL
    return {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": True}


def find_columns(file: TextIO, path: Path, layout: Layout, options: Options) -> Columns:
    return _Finder(list(islice(file, _MOST_LINES_ABOVE)), path, layout, options).columns()


class _Finder:
    def __init__(self, top: list[str], path: Path, layout: Layout, options: Options) -> None:
        self._top, self._path, self._layout, self._options = top, path, layout, options
        self._label = options.label or layout.label or ""
        self._needed = layout.features or [self._label, *options.ignored]
        self._starts = [k for k, line in enumerate(top) if line.strip(f" \n{_DELIMITERS}")]
        if not self._starts:
            raise FileError(f"{path} is empty")
        # Where another delimiter parts the cells, a comma may be a decimal mark.
        splits = list(self._splits(self._starts[0], _DELIMITERS[::-1]))
        self._first = next((row for row in splits if len(row.cells) > 1), splits[0])
        while len(self._first.cells) > 1 and not self._first.cells[-1]:
            self._first.cells.pop()

    def columns(self) -> Columns:
        stated, training = self._options.header, self._layout.features is None
        if stated is False:
            return self._numbered()
        if self._layout.habits.columns:
            return self._numbered(self._first.end) if stated else self._unstated()
        header, complete = self._header()
        if stated is None and training:
            if self._asks_by_number():
                return self._unstated()
            if complete and marks_of(self._label) and _is_data(header.cells):
                raise self._ambiguous(header)
        elif stated is None and sum(map(_is_number, self._first.cells)) >= len(self._needed):
            by_chance = header.start > self._first.start and all(map(marks_of, self._needed))
            if by_chance or not complete:
                return self._unstated()
        if not complete:
            found = _places(header.cells, self._needed)
            raise FileError(
                f"{self._path} has no column named {_some([n for n in found if not found[n]])}; "
                f"its header has {_some(header.cells)}. If that is no header, pass --no-header "
                "and give columns by their numbers"
            )
        return self._named(header)

    def _splits(self, start: int, delimiters: str) -> Iterator[_Row]:
        for delimiter in delimiters:
            reader = csv.reader(self._top[start:], **dialect(delimiter, self._options))
            with suppress(csv.Error):
                cells = [cell.strip() for cell in next(reader)]
                yield _Row(cells, delimiter, start, start + reader.line_num)

    def _header(self) -> tuple[_Row, bool]:
        """The first row with all the names needed, which shows the delimiter, or the nearest."""
        commas = self._decimal_commas()
        nearest, best = self._first, (False, 0, 0)
        for start in self._starts:
            for row in self._splits(start, _DELIMITERS[::-1] if commas else _DELIMITERS):
                places = _places(row.cells, self._needed).values()
                filled = sum(map(bool, row.cells))
                # In training, the label's name alone may be a title.
                if all(places) and (self._layout.features or filled > 1):
                    return row, True
                if (score := (all(places), sum(map(bool, places)), filled)) > best:
                    nearest, best = row, score
        return nearest, best[0]

    def _decimal_commas(self) -> bool:
        return (self._options.decimal or self._layout.habits.decimal) == ","

    def _asks_by_number(self) -> bool:
        cells = self._first.cells
        numbered = {str(k): cell for k, cell in enumerate(cells, 1)}
        if not set(self._needed) <= set(numbered) or (_counts_from(0, cells) and len(cells) > 2):
            return False
        return all(_is_number(cell) for name, cell in numbered.items() if name not in self._needed)

    def _unstated(self) -> Columns:
        """The columns of a file that seems to have no header."""
        cells = self._first.cells
        if _counts_from(0, cells) or (_counts_from(1, cells) and len(cells) > 2):
            raise self._ambiguous(self._first)
        columns = self._numbered()
        if self._layout.features and not self._layout.habits.columns:
            order = _some(self._layout.features)
            warnings.warn(
                f"{self._path} has no header; its features are taken as {order}", stacklevel=1
            )
        return columns

    def _ambiguous(self, row: _Row) -> FileError:
        return FileError(
            f"line {row.start + 1} of {self._path} has {_some(row.cells)}, which may be names or "
            "data; pass --header, or --no-header with columns given by their numbers from 1"
        )

    def _named(self, header: _Row) -> Columns:
        names, features = header.cells, self._layout.features
        further = self._top[header.start + 1 : header.end]
        rows = any(any(map(_is_number, line.split(header.delimiter))) for line in further)
        if rows and self._options.quotes is not Quotes.multiline:
            raise FileError(
                f"line {header.start + 1} of {self._path} has a quote that takes rows into the "
                "header; remove it, or pass --quotes text or --quotes multiline"
            )
        places = _places(names, [self._label, *self._needed])
        if features is None:
            taken = {k for found in places.values() for k in found}
            features = [
                name
                for k, name in enumerate(names)
                if k not in taken and not _NAMELESS.fullmatch(name)
            ]
            places |= _places(names, features)
        for name in (self._label, *features):
            if len(places[name]) > 1:
                raise FileError(f"{self._path} has more than one column named {name!r}")
        where = {name: places[name][0] for name in features}
        label = next(iter(places[self._label]), None)
        return Columns(where, label, len(names), header.delimiter, header.end, named=True)

    def _numbered(self, lines_above: int = 0) -> Columns:
        layout, options, row = self._layout, self._options, self._first
        names, had = layout.features, layout.habits.columns
        if names and len(names) == 1 and row.delimiter == "," and self._decimal_commas():
            row = next(self._splits(row.start, ";"))
        width = len(row.cells)
        ignored = {self._place(name, width) for name in options.ignored}
        label = self._place(self._label, width) if options.label or not names else None
        places = [k for k in range(width) if k != label and k not in ignored]
        if names is None:
            names = [str(k + 1) for k in places]
        elif len(places) == width and had and had - width in (0, 1) and width != len(names):
            # As in training, with or without the label.
            was, absent = int(self._label), width < had
            places = [k - 1 - (absent and k > was) for k in map(int, names)]
            label = None if absent else was - 1
        elif label is None and len(places) == len(names) + 1:
            words = [k for k in places if not _is_number(row.cells[k])]
            if len(words) == 1 and row.cells[words[0]] in options.classes:
                places.remove(label := words[0])
        if len(places) != len(names):
            raise FileError(
                f"line {row.start + 1} of {self._path} has {len(places)} cells for the model's "
                f"{len(names)} features, and no names; add a header, or give the other columns "
                "to --label and --ignore by their numbers"
            )
        where = dict(zip(names, places, strict=True))
        return Columns(where, label, width, row.delimiter, lines_above, named=False)

    def _place(self, name: str, width: int) -> int:
        if not (name.isdecimal() and 1 <= int(name) <= width):
            raise FileError(
                f"without a header, the columns of {self._path} are 1 to {width}, and not {name!r}"
            )
        return int(name) - 1


def _places(names: list[str], wanted: Sequence[str]) -> dict[str, list[int]]:
    """The columns with each name: as it is spelled, or else in another case or spacing."""
    exact, loose, asked = defaultdict(list), defaultdict(list), set(wanted)
    for place, name in enumerate(names):
        if name in asked:
            exact[name].append(place)
        else:
            loose[_folded(name)].append(place)
    return {name: exact.get(name) or loose.pop(_folded(name), []) for name in dict.fromkeys(wanted)}


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name.casefold()).split())


def _is_number(cell: str) -> bool:
    return bool(marks_of(cell))


def _is_data(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return all(map(_is_number, filled)) and not (_counts_from(0, filled) and len(filled) > 2)


def _counts_from(first: int, cells: list[str]) -> bool:
    """As the header does that pandas gives to an array."""
    return len(cells) > 1 and cells == [str(first + k) for k in range(len(cells))]


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:_MOST_NAMES_SHOWN])
    return shown + (", ..." if len(names) > _MOST_NAMES_SHOWN else "")

"""Reads the rows of a CSV file, and says on which line one goes wrong."""

import csv
import re
import shlex
import warnings
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from majorant._checks import Array
from majorant.svm.files import cells, labels
from majorant.svm.files.columns import dialect, find_columns
from majorant.svm.files.layout import Data, Layout, Options, Quotes
from majorant.svm.files.text import FileError, reading

_CELLS_AT_ONCE = 2**13
_FEWEST_ROWS_AT_ONCE = 64
_LONGEST_QUOTE = 60
_NAMES_ROWS = re.compile(r"(.*[ _])?id|index|level_0|row|no\.?", re.IGNORECASE)

type _Row = tuple[int, list[str]]


def read_csv(path: Path, layout: Layout, options: Options) -> Data:
    """Read the layout's features, with the label if it is there, or else the label and the rest."""
    csv.field_size_limit(2**31 - 1)
    with reading(path, options.encoding) as file:
        return _Table(file, path, layout, options).read()


class _Table:
    def __init__(self, file: TextIO, path: Path, layout: Layout, options: Options) -> None:
        self._file, self._path, self._layout, self._options = file, path, layout, options
        self._columns = find_columns(file, path, layout, options)
        self._training = layout.features is None
        if not self._columns.features:
            raise FileError(f"{path} has no column of features beside {layout.label!r}")
        self._mark = options.decimal or self._shown_mark()
        self._answers: dict[str, tuple[int, str]] = {}

    def read(self) -> Data:
        columns, values, lines = self._columns, array("d"), array("q")
        texts: list[str] = []
        spelled: dict[str, str] = {}
        at_once = max(_CELLS_AT_ONCE // columns.width, _FEWEST_ROWS_AT_ONCE)
        for batch in batched(self._rows(), at_once):
            starts, rows = zip(*batch, strict=True)
            table = list(zip(*rows, strict=True))
            block = [self._numbers(name, table[k], starts) for name, k in columns.features.items()]
            values.frombytes(np.transpose(block).tobytes())
            lines.extend(starts)
            given = [""] * len(rows) if columns.label is None else table[columns.label]
            spelled |= {text: labels.cleaned(text) for text in set(given).difference(spelled)}
            texts += map(spelled.__getitem__, given)
        X = np.frombuffer(values).reshape(len(lines), len(columns.features))
        for j, name in enumerate(columns.features):
            if name in self._answers and not np.isin(X[:, j], (0, 1)).all():
                raise self._bad_cell(name, *self._answers[name])
            if self._training and _NAMES_ROWS.fullmatch(name) and set(np.diff(X[:, j])) == {1}:
                message = f"the feature {name!r} only counts the rows; see --ignore"
                warnings.warn(message, stacklevel=1)
        habits = replace(
            self._layout.habits,
            decimal=self._mark,
            columns=None if columns.named else columns.width,
        )
        layout = replace(self._layout, features=list(columns.features), habits=habits)
        return Data(X, np.array(texts, object), np.array(lines), layout)

    def _rows(self) -> Iterator[_Row]:
        """The rows of data, each as wide as the table, with the line on which it starts."""
        width, label, gap = self._columns.width, self._columns.label, None
        dropped = labels.among(self._options.dropped) if self._options.dropped else None
        for line, row in self._records():
            if not any(map(str.strip, row)):
                # If a row of empty cells had no prediction, the later ones would all move up.
                if not self._training and (len(row) > 1 or width == 1):
                    gap = gap or line
                continue
            if gap:
                raise self._bad_cell(next(iter(self._columns.features)), gap, "")
            if len(row) != width:
                if any(map(str.strip, row[width:])):
                    raise FileError(
                        f"line {line} of {self._path} has more cells than the table's {width}; "
                        f"put quotes around a cell that holds {self._columns.delimiter!r}"
                    )
                row = row[:width] + [""] * (width - len(row))
            if not (dropped and label is not None and dropped(row[label])):
                yield line, row

    def _records(self) -> Iterator[_Row]:
        above, ended = self._columns.lines_above, False

        def lines() -> Iterator[str]:
            nonlocal ended
            self._file.seek(0)
            yield from islice(self._file, above, None)
            ended = True

        reader = csv.reader(lines(), **dialect(self._columns.delimiter, self._options))
        start = above + 1
        for row in reader:
            end = above + reader.line_num
            # The reader looks past the last line only for a closing quote.
            if ended or (end > start and self._swallows_rows(row)):
                raise self._stray_quote(row, start, None if ended else end)
            yield start, row
            start = end + 1

    def _swallows_rows(self, row: list[str]) -> bool:
        """Whether two of its lines would pass for rows, were it not for the quotes."""
        if self._options.quotes is Quotes.multiline:
            return False
        columns = self._columns
        lines = [line.split(columns.delimiter) for line in columns.delimiter.join(row).split("\n")]
        whole = [line for line in lines if len(line) > max(columns.features.values())]
        numbers = [sum(bool(cells.marks_of(cell)) for cell in line) for line in whole]
        return sum(2 * count > len(columns.features) for count in numbers) > 1

    def _stray_quote(self, row: list[str], start: int, end: int | None) -> FileError:
        cell = next((cell for cell in row if "\n" in cell), row[-1])
        begins = '"' + cell.partition("\n")[0][:_LONGEST_QUOTE]
        effect = f"swallows the rows up to line {end}" if end else "is never closed"
        remedy = "remove it, or pass --quotes text if quotes are ordinary characters"
        remedy += ", or --quotes multiline if that is one cell" if end else ""
        return FileError(
            f"line {start} of {self._path} has a quote that {effect}, at {begins!r}; {remedy}"
        )

    def _shown_mark(self) -> str | None:
        """The decimal mark of the first number that can be read with only one."""
        doubts: dict[str, tuple[str, int, str]] = {}
        for line, row in self._rows():
            if "." not in (text := "".join(row)) and "," not in text:
                continue
            for name, k in self._columns.features.items():
                if "." not in (cell := row[k]) and "," not in cell:
                    continue
                if cells.is_ambiguous(cell):
                    doubts.setdefault("." if "." in cell else ",", (name, line, cell))
                elif len(marks := cells.marks_of(cell)) == 1:
                    return marks[0]
        # Semicolons suggest a country in which a point parts the thousands.
        unsure = self._training and self._columns.delimiter == ";"
        usual = None if unsure else self._layout.habits.decimal or "."
        if unusual := [doubt for mark, doubt in doubts.items() if mark != usual]:
            raise self._bad_cell(*unusual[0])
        return usual if doubts else None

    def _numbers(self, name: str, texts: Sequence[str], lines: Sequence[int]) -> Array:
        mark, stated = self._mark or ".", self._options.decimal is not None
        if (numbers := cells.plain_numbers(texts, mark)) is None:
            known = {text: cells.number(text, mark, stated) for text in dict.fromkeys(texts)}
            numbers = np.array([known[text] for text in texts])
            if answers := [text for text in known if text.strip().lower() in cells.ANSWERS]:
                self._answers.setdefault(name, (lines[texts.index(answers[0])], answers[0]))
        if not (finite := np.isfinite(numbers)).all():
            first = int(finite.argmin())
            raise self._bad_cell(name, lines[first], texts[first])
        return numbers

    def _bad_cell(self, name: str, line: int, cell: str) -> FileError:
        place, cell = f"line {line} of {self._path}", cell.strip()
        ignore = f"train with --ignore {shlex.quote(name)}"
        if not cell:
            return FileError(
                f"{place} has no value in the column {name!r}; "
                f"fill it, delete the line, or {ignore}"
            )
        cause = f"is no finite number; write the column as numbers or as yes and no, or {ignore}"
        if cells.is_ambiguous(cell):
            cause = "may have decimals or thousands; pass --decimal with the file's decimal mark"
        elif len(cells.marks_of(cell)) == 1:
            cause = (
                f"lacks the decimal mark {self._mark!r} of --decimal or of the earlier numbers; "
                "write them all with one mark"
            )
        elif line == self._columns.lines_above + 1 and not self._columns.named:
            cause += ". If that line holds names, pass --header"
        return FileError(
            f"{place} has {cell[:_LONGEST_QUOTE]!r} in the column {name!r}, which {cause}"
        )

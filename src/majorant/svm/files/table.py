"""Reads CSV files with pandas: a header, then rows of numbers with a label in a named column."""

import csv
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from majorant._checks import Array
from majorant.svm.files.text import FileError, reading

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE = 100
_MOST_NAMES_SHOWN = 12


class Table(NamedTuple):
    X: Array
    labels: Array
    features: list[str]


class _Header(NamedTuple):
    names: list[str]
    delimiter: str
    line: int


def read_csv(
    path: Path,
    label: str,
    features: Sequence[str] | None = None,
    ignored: Sequence[str] = (),
    decimal: str = ".",
) -> Table:
    """Read the `features`, with the label if it is there, or else the label and all the rest.

    The header is the first line that holds the names asked for, which also shows the delimiter.
    """
    with reading(path) as file:
        header = _find_header(file, path, [label, *ignored] if features is None else features)
        if features is None:
            features = [name for name in header.names if name and name not in (label, *ignored)]
        wanted = {label, *features}
        if twice := [name for name, n in Counter(header.names).items() if n > 1 and name in wanted]:
            raise FileError(f"{path} has more than one column named {twice[0]!r}")
        if not features:
            raise FileError(f"{path} has no column of features beside {label!r}")
        frame = _read_rows(file, path, header, label, decimal)

    place = {name: k for k, name in enumerate(header.names)}
    X = np.empty((len(frame), len(features)))
    for j, name in enumerate(features):
        X[:, j] = _numbers(frame[place[name]], decimal)
        if (bad := ~np.isfinite(X[:, j])).any():
            raise _bad_cell(frame[place[name]][bad], path, name, decimal)
    labels = np.full(len(frame), "", object)
    if label in place:
        labels = frame[place[label]].fillna("").str.strip().to_numpy(object)
    return Table(X, labels, list(features))


def _find_header(file: Any, path: Path, needed: Sequence[str]) -> _Header:
    nearest: tuple[int, int, list[str]] = (0, 0, [])
    for line in range(1, _MOST_LINES_ABOVE + 1):
        text = file.readline()
        for delimiter in _DELIMITERS if text.strip() else "":
            try:
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            except csv.Error:
                continue
            names = [cell.strip() for cell in cells]
            found = len(set(needed) & set(names))
            if found == len(set(needed)):
                return _Header(names, delimiter, line)
            nearest = max(nearest, (found, len(names), names), key=lambda each: each[:2])
    if not (names := nearest[2]):
        raise FileError(f"{path} is empty")
    missing = [name for name in needed if name not in set(names)]
    raise FileError(f"{path} has no column named {_some(missing)}; its header has {_some(names)}")


def _read_rows(file: Any, path: Path, header: _Header, label: str, decimal: str) -> Any:
    """The rows that are not blank, indexed by line, with the columns numbered."""
    width = len(header.names)
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            frame = pd.read_csv(
                file,
                sep=header.delimiter,
                decimal=decimal,
                names=range(width + 1),
                index_col=False,
                dtype={k: str for k, name in enumerate(header.names) if name == label},
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,  # Which could give the parts of a column different types.
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        cause = f"below its header on line {header.line}: {str(error).strip()}"
        raise FileError(f"{path} is not a table of {width} columns {cause}") from None
    frame.index += header.line + 1
    if len(long := frame.index[frame[width].notna()]):
        raise FileError(f"line {long[0]} of {path} has more cells than the {width} of its header")
    return frame.dropna(how="all")


def _numbers(column: Any, decimal: str) -> Array:
    if not pd.api.types.is_numeric_dtype(column):
        text = column.astype(str).str.strip().str.lower().replace({"true": "1", "false": "0"})
        if decimal != ".":
            text = text.str.translate({ord("."): "?", ord(decimal): "."})
        column = pd.to_numeric(text, errors="coerce")
    return np.asarray(column, np.float64)


def _bad_cell(cells: Any, path: Path, name: str, decimal: str) -> FileError:
    value, place = cells.iloc[0], f"line {cells.index[0]} of {path}"
    if pd.isna(value):
        return FileError(f"{place} has no value in the column {name!r}; fill it or drop the row")
    remedy = f"write the column as plain numbers, or train with --ignore {name!r}"
    if decimal == "." and "," in str(value):
        remedy = "for decimal commas pass --decimal ',', and write no thousands separators"
    return FileError(
        f"{place} has {str(value)!r} in the column {name!r}, which is no finite number; {remedy}"
    )


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:_MOST_NAMES_SHOWN])
    return shown + (", ..." if len(names) > _MOST_NAMES_SHOWN else "")

"""Reads LIBSVM files with scikit-learn, and says on which line one goes wrong."""

import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from majorant._checks import Array
from majorant.svm.files.text import FileError, reading

_LONGEST_QUOTE = 60
_START = re.compile(r"\s*(?:(?P<comment>#)|(?P<blank>$)|(?P<bare>\?(?!\S)|(?=\w+:)))?")


class _Lines:
    """A binary file to scikit-learn, which goes through it line by line and needs every label."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.number, self.text = file, 0, ""
        self.starts, self.blank, self.unlabelled = array("q"), array("q"), array("q")

    def read(self) -> bytes:
        return b"".join(self)

    def __iter__(self) -> Iterator[bytes]:
        for self.number, self.text in enumerate(self._file, 1):  # noqa: B020
            start = _START.match(self.text)
            assert start is not None
            if start.lastgroup == "blank":
                self.blank.append(self.number)
            elif start.lastgroup == "bare":
                self.unlabelled.append(len(self.starts))
                self.starts.append(self.number)
                yield f"0 {self.text[start.end() :]}".encode()
            elif start.lastgroup is None:
                self.starts.append(self.number)
                yield self.text.encode()


def read_libsvm(path: Path, index_base: int = 1) -> tuple[Any, Array]:
    """Return a CSR array that is as wide as its largest index asks for, and the labels."""
    X, labels, lines = read_rows(path, index_base)
    if (missing := np.isnan(labels)).any():
        raise FileError(f"line {lines[missing.argmax()]} of {path} has no label")
    return X, labels


def read_rows(path: Path, index_base: int, encoding: str | None = None) -> tuple[Any, Array, Array]:
    """As `read_libsvm`, with NaN for a row without a label, and with the line of each row."""
    with reading(path, encoding) as file:
        lines = _Lines(file)
        try:
            X, labels = load_svmlight_file(lines, zero_based=index_base == 0)
        except UnicodeError:
            raise
        except (ValueError, OverflowError) as error:
            raise FileError(_explained(error, path, lines)) from None
    starts = np.array(lines.starts)
    bad_rows = np.searchsorted(X.indptr, np.flatnonzero(~np.isfinite(X.data)), side="right") - 1
    if len(bad_rows := np.union1d(bad_rows, np.flatnonzero(~np.isfinite(labels)))):
        raise FileError(f"line {starts[bad_rows[0]]} of {path} has a value that is NaN or infinite")
    if 0 < len(starts) == len(lines.unlabelled) and lines.blank and lines.blank[0] < starts[-1]:
        raise FileError(
            f"line {lines.blank[0]} of {path} is blank, which without labels may be a row of "
            f"zeros; delete it, or write it as {index_base}:0"
        )
    labels[np.array(lines.unlabelled)] = np.nan
    return sparse.csr_array(X), labels, starts


def _explained(error: Exception, path: Path, lines: _Lines) -> str:
    place = f"line {lines.number} of {path}"
    if str(error).startswith("Invalid index 0"):
        return f"{place} has the index 0, but indices start at 1; if not, pass --index-base 0"
    cause = str(error)[: 2 * _LONGEST_QUOTE]
    if isinstance(error, OverflowError):
        cause = f"an index is beyond {np.iinfo(np.int32).max}"
    elif "to unpack" in cause:
        cause = "a feature lacks its colon"
    return (
        f"{place} is not in LIBSVM format ('label index:value ...', all numbers): {cause}. "
        f"It begins {lines.text.strip()[:_LONGEST_QUOTE]!r}"
    )

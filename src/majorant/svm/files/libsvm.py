"""Reads LIBSVM files with scikit-learn, and says on which line one goes wrong."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from majorant._checks import Array
from majorant.svm.files.text import FileError, reading

_LONGEST_QUOTE = 60


class _Lines:
    """A binary file to scikit-learn, which goes through it line by line."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.number, self.text = file, 0, ""

    def read(self) -> bytes:
        return self._file.read().encode()

    def __iter__(self) -> Iterator[bytes]:
        for self.number, self.text in enumerate(self._file, 1):  # noqa: B020
            yield self.text.encode()


def read_libsvm(path: Path, index_base: int = 1) -> tuple[Any, Array]:
    """Return a CSR array that is as wide as its largest index asks for, and the labels."""
    with reading(path) as file:
        lines = _Lines(file)
        try:
            X, labels = load_svmlight_file(lines, zero_based=index_base == 0)
        except UnicodeDecodeError:
            raise
        except (ValueError, OverflowError) as error:
            raise FileError(_explained(error, path, lines)) from None
    bad_rows = np.searchsorted(X.indptr, np.flatnonzero(~np.isfinite(X.data)), side="right") - 1
    if len(bad_rows := np.union1d(bad_rows, np.flatnonzero(~np.isfinite(labels)))):
        raise FileError(f"row {bad_rows[0] + 1} of {path} has a value that is NaN or infinite")
    return sparse.csr_array(X), labels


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

"""Reads LIBSVM files, and says on which line one goes wrong.

scikit-learn's reader would take longer to import than most files take to read and fit.
"""

import re
from array import array
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from majorant._checks import Array
from majorant.svm.files.text import FileError, reading

_LONGEST_QUOTE, _LARGEST_INDEX = 60, np.iinfo(np.int32).max
_LINE = re.compile(
    r"\s*+(?:(?P<label>[^\s:#]++)(?!:))?\s*+(?:qid:\d++\s*+)?"
    r"(?P<features>(?:[+-]?\d++:[^\s:#]++\s*+)*+)(?P<comment>#.*)?",
    re.DOTALL,
)


def read_libsvm(path: Path, index_base: int = 1) -> tuple[Any, Array]:
    """Return a CSR array that is as wide as its largest index asks for, and the labels."""
    X, labels, lines = read_rows(path, index_base)
    if (missing := np.isnan(labels)).any():
        raise FileError(f"line {lines[missing.argmax()]} of {path} has no label")
    return X, labels


def read_rows(path: Path, index_base: int, encoding: str | None = None) -> tuple[Any, Array, Array]:
    """As `read_libsvm`, with NaN for a row without a label, and with the line of each row."""
    numbers, labels, ends, lines = array("d"), array("d"), array("q", [0]), array("q")
    unlabelled, blank = array("q"), None
    with reading(path, encoding) as file:
        for line, text in enumerate(file, 1):
            try:
                if (parts := _LINE.fullmatch(text)) is None:
                    raise ValueError("a feature lacks its colon, its index or its value")
                label, features, comment = parts.groups()
                if not (label or features):
                    blank = blank or (None if comment else line)
                    continue
                numbers.extend(map(float, features.replace(":", " ").split()))
                labels.append(float(label) if (known := label not in (None, "?")) else 0.0)
            except ValueError as error:
                raise _malformed(path, line, str(error), text) from None
            if not known:
                unlabelled.append(len(lines))
            ends.append(len(numbers) // 2)
            lines.append(line)
    if 0 < len(lines) == len(unlabelled) and blank and blank < lines[-1]:
        raise FileError(
            f"line {blank} of {path} is blank, which without labels may be a row of "
            f"zeros; delete it, or write it as {index_base}:0"
        )
    y, starts = np.array(labels), np.array(lines)
    X = _matrix(np.frombuffer(numbers).reshape(-1, 2), np.array(ends), index_base, path, starts)
    if (bad := ~np.isfinite(y)).any():
        raise FileError(
            f"line {starts[bad.argmax()]} of {path} has a value that is NaN or infinite"
        )
    y[np.array(unlabelled)] = np.nan
    return X, y, starts


def _matrix(pairs: Array, ends: Array, index_base: int, path: Path, lines: Array) -> Any:
    indices, values = pairs[:, 0], pairs[:, 1].copy()
    falling = np.zeros(len(pairs) + 1, bool)
    falling[1:-1], falling[ends] = indices[1:] <= indices[:-1], False
    for wrong, cause in [
        (indices < 0, "a negative index"),
        (indices < index_base, "the index 0, but indices start at 1; if not, pass --index-base 0"),
        (indices > _LARGEST_INDEX, f"an index that is beyond {_LARGEST_INDEX}"),
        (falling, "indices that are not sorted and unique"),
        (~np.isfinite(values), "a value that is NaN or infinite"),
    ]:
        if wrong.any():
            row = np.searchsorted(ends, wrong.argmax(), side="right") - 1
            raise FileError(f"line {lines[row]} of {path} has {cause}")
    width = int(indices.max(initial=index_base)) + 1 - index_base
    kind = np.int32 if max(width, len(values)) <= _LARGEST_INDEX else np.int64
    arrays = values, (indices - index_base).astype(kind), ends.astype(kind)
    return sparse.csr_array(arrays, shape=(len(lines), width))


def _malformed(path: Path, line: int, cause: str, text: str) -> FileError:
    return FileError(
        f"line {line} of {path} is not in LIBSVM format ('label index:value ...', all numbers): "
        f"{cause[: 2 * _LONGEST_QUOTE]}. It begins {text.strip()[:_LONGEST_QUOTE]!r}"
    )

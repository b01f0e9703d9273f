"""Rows and labels from a file of either format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from majorant._checks import Array
from majorant.svm.files import labels
from majorant.svm.files.libsvm import read_libsvm
from majorant.svm.files.table import read_csv
from majorant.svm.files.text import FileError

# More classes than this, with fewer than two rows to each, are measurements or names of rows.
_MANY_CLASSES = 100


@dataclass(frozen=True)
class Layout:
    """How a file is read: as LIBSVM, or as CSV if there is a `label`."""

    index_base: int = 1
    label: str | None = None
    features: list[str] | None = None


class Data(NamedTuple):
    X: Any
    labels: Array
    """As text, and empty where a row has none."""
    layout: Layout
    """With the features of a CSV file named."""


def read_data(path: Path, layout: Layout, decimal: str = ".", ignored: Sequence[str] = ()) -> Data:
    if layout.label is not None:
        X, y, features = read_csv(path, layout.label, layout.features, ignored, decimal)
        data = Data(X, y, replace(layout, features=features))
    elif {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes} or ignored:
        raise FileError(f"to read {path} as CSV, train with --label COLUMN")
    else:
        rows, numbers = read_libsvm(path, layout.index_base)
        data = Data(rows, labels.spelled(numbers), layout)
    if not len(data.labels):
        raise FileError(f"{path} has no rows")
    return data


def training_classes(y: Array, path: Path) -> list[str]:
    if len(blank := np.flatnonzero(y == "")):
        raise FileError(f"row {blank[0] + 1} of {path} has no label")
    classes = labels.classes_of(y)
    if broken := [label for label in classes if "\n" in label]:
        raise FileError(f"{path} has a label with a line break, {broken[0][:60]!r}")
    if len(classes) < 2:
        raise FileError(f"every row of {path} has the label {classes[0]}; two classes are needed")
    if len(classes) > max(_MANY_CLASSES, len(y) / 2):
        raise FileError(f"{path} has {len(classes)} labels in {len(y)} rows: they are not classes")
    return classes

"""Rows and labels from a file of either format."""

from pathlib import Path

import numpy as np

from majorant.svm.files import labels, libsvm
from majorant.svm.files.layout import Data, Layout, Options
from majorant.svm.files.table import read_csv
from majorant.svm.files.text import FileError


def read_data(path: Path, layout: Layout, options: Options) -> Data:
    tabular = {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}
    if layout.label is not None:
        data = read_csv(path, layout, options)
    elif tabular or options.ignored or options.header is not None:
        raise FileError(f"to read {path} as CSV, train with --label COLUMN, a name or a number")
    else:
        X, numbers, lines = libsvm.read_rows(path, layout.index_base, options.encoding)
        data = Data(X, labels.spelled(numbers), lines, layout)
        if options.dropped:
            rows = np.flatnonzero(
                np.logical_not([*map(labels.among(options.dropped), data.labels)])
            )
            data = Data(X[rows], data.labels[rows], lines[rows], layout)
    if not len(data.labels):
        raise FileError(f"{path} has no rows")
    return data

"""Chooses the passes over the rows for a matrix."""

from typing import Any

import numpy as np

from majorant.svm.device import DeviceRows, is_device_matrix
from majorant.svm.rows import DenseRows, Rows, SparseRows, checked_matrix


def as_rows(X: Any, centre: bool = True) -> Rows:
    """Wrap a C-ordered float64 array or CSR matrix, which is never modified."""
    if is_device_matrix(X):
        return DeviceRows(X, centre)
    return (DenseRows if isinstance(X, np.ndarray) else SparseRows)(checked_matrix(X), centre)

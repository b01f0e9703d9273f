"""Chooses the passes over the rows for a matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from majorant.svm.device import DeviceRows, is_device_matrix
from majorant.svm.rows import DenseRows, Rows, SparseRows


def as_rows(X: Any, centre: bool = True) -> Rows:
    """Wrap a checked array or CSR matrix, which is never modified."""
    if is_device_matrix(X):
        return DeviceRows(X, centre)
    if isinstance(X, np.ndarray):
        return DenseRows(X, centre)
    return SparseRows(X if isinstance(X, sparse.csr_array) else sparse.csr_array(X), centre)

"""Chooses the passes over the rows for a matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from majorant.svm import passes
from majorant.svm.device import DeviceRows, is_device_matrix
from majorant.svm.rows import DenseRows, Rows, SparseRows

_LARGE, _LONG_ROW, _SPARSE_SHARE, _SAMPLE = 2**19, 200, 0.25, 100


def as_rows(X: Any, centre: bool = True) -> Rows:
    """Wrap a checked array or CSR matrix, which is never modified."""
    if is_device_matrix(X):
        return DeviceRows(X, centre)
    if isinstance(X, np.ndarray):
        if not _is_mostly_zero(X):
            return DenseRows(X, centre)
        X = sparse.csr_array(passes.compressed(X), shape=X.shape)
    return SparseRows(X if isinstance(X, sparse.csr_array) else sparse.csr_array(X), centre)


def _is_mostly_zero(X: Any) -> bool:
    """Whether a copy without the zeros pays for itself."""
    if not _LARGE <= X.size < 2**31 or X.shape[1] < _LONG_ROW:
        return False
    sample = X[:: len(X) // _SAMPLE + 1]
    return bool(np.count_nonzero(sample) < _SPARSE_SHARE * sample.size)

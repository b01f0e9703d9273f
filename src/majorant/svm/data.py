"""Chooses the passes over the rows for a matrix."""

from typing import Any

from majorant.svm.device import DeviceRows, is_device_matrix
from majorant.svm.rows import Rows, host_rows


def as_rows(X: Any, centre: bool = True) -> Rows:
    """Wrap a C-ordered float64 array or CSR matrix, which is never modified."""
    return DeviceRows(X, centre) if is_device_matrix(X) else host_rows(X, centre)

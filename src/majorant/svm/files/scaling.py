"""Brings every feature of the training rows to a range of 1, and keeps zeros where they are."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from majorant._checks import Array
from majorant.svm.kernel import as_dense
from majorant.svm.rows import less_shift


class Scaling(NamedTuple):
    """x_j becomes (x_j − shift)/span in these columns."""

    columns: Array
    shifts: Array
    spans: Array

    @classmethod
    def of(cls, X: Any, columns: Array) -> Self:
        """X holds these columns. One is shifted only if it lies on one side of zero."""
        low, high = (np.ravel(as_dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
        return cls(columns, np.clip(0, low, high), np.where(high > low, high - low, 1.0))

    def applied(self, X: Any, columns: Array) -> Any:
        """X holds these columns, which include all of ours."""
        shifts, spans = np.zeros(len(columns)), np.ones(len(columns))
        places = np.searchsorted(columns, self.columns)
        shifts[places], spans[places] = self.shifts, self.spans
        shifted = less_shift(X, shifts)
        if not sparse.issparse(X):
            return shifted / spans
        shifted.data /= spans[shifted.indices]
        return shifted

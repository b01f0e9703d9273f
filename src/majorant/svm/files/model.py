"""A model of a data file, which takes files of any width."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from majorant._checks import Array
from majorant.svm.estimators import TruncatedSVC
from majorant.svm.files import labels
from majorant.svm.files.layout import Data, Layout
from majorant.svm.kernel import Kernel, gamma_for
from majorant.svm.targets import finite_scores, winners
from majorant.svm.truncation import Stage


@dataclass(frozen=True)
class Model:
    """The score of problem k is Σ_j weights[k, j]·kernel(x, vectors[j]) + intercepts[k].

    A linear model has no `weights`: row k of `vectors` is the w of problem k.
    """

    classes: list[str]
    layout: Layout
    kernel: Kernel
    vectors: Any
    """A CSR array."""
    weights: Array | None
    intercepts: Array

    def predict(self, X: Any) -> Array:
        """X may be of any width. What one side lacks is zero there, as in a LIBSVM file."""
        vectors = self.vectors
        if sparse.issparse(X):
            used = np.union1d(_used_columns(X), vectors.indices)
            X, vectors = narrowed(X, used), narrowed(vectors, used)
        else:
            vectors = vectors.toarray()
        if self.weights is None:
            sums = self.kernel.matrix(X, vectors)
        else:
            sums = self.kernel.expand(X, vectors, self.weights.T)
        return np.asarray(
            np.array(self.classes, object)[winners(finite_scores(sums + self.intercepts))]
        )


def fit_model(
    estimator: TruncatedSVC, data: Data, classes: list[str], on_stage: Callable[[Stage], object]
) -> Model:
    """Fit the estimator to the columns that are in use."""
    X, y, _, layout = data
    linear, width = estimator.kernel == "linear", X.shape[1]
    if not linear:  # While X still has its empty columns, which count in the default.
        estimator.gamma = gamma_for(estimator.gamma, X, np.ones(len(y)), estimator.kernel)
    used = _used_columns(X) if sparse.issparse(X) else np.arange(width)
    rows = narrowed(X, used) if sparse.issparse(X) else X
    codes = labels.encoded(y, classes, layout.habits.spellings)
    estimator.fit(rows, np.array(classes)[codes], on_stage=on_stage)
    found = sparse.csr_array(estimator.coef_ if linear else estimator.support_vectors_)
    vectors = sparse.csr_array(
        (found.data, used[found.indices], found.indptr), shape=(found.shape[0], width)
    )
    weights = None if linear else estimator.dual_coef_
    return Model(classes, layout, estimator.kernel_, vectors, weights, estimator.intercept_)


def _used_columns(X: Any) -> Array:
    """Never empty, as no estimator takes rows without features."""
    return np.union1d(np.unique(X.indices), [0])


def narrowed(X: Any, columns: Array) -> Any:
    """X with only these columns, so that a huge index costs nothing. They must hold all of it."""
    indices = np.searchsorted(columns, X.indices).astype(X.indices.dtype)
    return sparse.csr_array((X.data, indices, X.indptr), shape=(X.shape[0], len(columns)))

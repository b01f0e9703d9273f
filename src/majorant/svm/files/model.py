"""A model of a data file, which takes files of any width."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from majorant._checks import Array
from majorant.svm.files.layout import Layout
from majorant.svm.files.scaling import Scaling
from majorant.svm.kernel import Kernel, gamma_for
from majorant.svm.rows import checked_matrix
from majorant.svm.targets import finite_scores, winners
from majorant.svm.training import Options, Trained, train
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
    scaling: Scaling | None = None

    def scores(self, X: Any) -> Array:
        """X may be of any width. What one side lacks is zero there, as in a LIBSVM file."""
        vectors, used = self.vectors, used_columns(X)
        if sparse.issparse(X):
            scaled = self.scaling.columns if self.scaling else used
            used = np.union1d(np.union1d(used, scaled), vectors.indices)
            X, vectors = narrowed(X, used), narrowed(vectors, used)
        else:
            vectors = vectors.toarray()
        with np.errstate(over="ignore", invalid="ignore"):
            X = self.scaling.applied(X, used) if self.scaling else X
        if self.weights is None:
            return finite_scores(self.kernel.matrix(X, vectors) + self.intercepts)
        return finite_scores(self.kernel.expand(X, vectors, self.weights.T) + self.intercepts)

    def labels(self, scores: Array) -> Array:
        return np.asarray(np.array(self.classes, object)[winners(scores)])


class Task(NamedTuple):
    """What a model is trained on. `codes` are the indices of the labels in `classes`."""

    X: Any
    codes: Array
    classes: list[str]
    layout: Layout
    scaled: bool

    def part(self, rows: Array) -> "Task":
        return self._replace(X=self.X[rows], codes=self.codes[rows])

    def prepared(self) -> tuple[Any, Array, Scaling | None]:
        """The columns that are in use, scaled if so asked, and their indices."""
        used = used_columns(self.X)
        X = checked_matrix(narrowed(self.X, used) if sparse.issparse(self.X) else self.X)
        scaling = Scaling.of(X, used) if self.scaled else None
        return scaling.applied(X, used) if scaling else X, used, scaling


def fit_model(
    task: Task, options: Options, on_stage: Callable[[Stage], object] | None = None
) -> tuple[Model, Trained]:
    (X, used, scaling), width = task.prepared(), task.X.shape[1]
    if options.kernel != "linear":  # The empty columns count in the default.
        gamma = gamma_for(options.gamma, X, np.ones(X.shape[0]), options.kernel, width)
        options = replace(options, gamma=gamma)
    trained = train(X, np.array(task.classes)[task.codes], options, on_stage=on_stage)
    found = sparse.csr_array(X[trained.support] if trained.coef is None else trained.coef)
    vectors = sparse.csr_array(
        (found.data, used[found.indices], found.indptr), shape=(found.shape[0], width)
    )
    weights = trained.dual_coef if trained.coef is None else None
    parts = trained.kernel, vectors, weights, trained.intercept, scaling
    return Model(trained.classes.tolist(), task.layout, *parts), trained


def used_columns(X: Any) -> Array:
    """Never empty, as no solver takes rows without features."""
    if isinstance(X, np.ndarray) or X.shape[1] <= X.nnz:
        return np.arange(X.shape[1])
    return np.union1d(X.indices, [0])


def narrowed(X: Any, columns: Array) -> Any:
    """X with only these columns, so that a huge index costs nothing. They must hold all of it."""
    whole = columns[-1] == len(columns) - 1
    indices = X.indices if whole else np.searchsorted(columns, X.indices).astype(X.indices.dtype)
    return sparse.csr_array((X.data, indices, X.indptr), shape=(X.shape[0], len(columns)))

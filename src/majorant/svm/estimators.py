"""The scikit-learn estimators that see all rows at once."""

import warnings
from collections.abc import Callable
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from majorant import _checks
from majorant._checks import Array
from majorant.svm.classifier import Classifier
from majorant.svm.kernel import KernelFunction
from majorant.svm.targets import ClassWeight
from majorant.svm.training import DEFAULT_TOL, Options, Trained, train
from majorant.svm.truncation import Stage


class _BatchSVC(Classifier):
    warm_start = False  # For a model that was pickled before it existed.

    def _train(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None,
        start: tuple[ArrayLike | None, ArrayLike | None],
        on_stage: Callable[[Stage], object] | None = None,
    ) -> tuple[Any, Trained]:
        # Not `get_params`, since a subclass may have other arguments.
        names = [field.name for field in fields(Options) if hasattr(self, field.name)]
        arguments: dict[str, Any] = {"delta": None} | {name: getattr(self, name) for name in names}
        warm = _checks.flag("warm_start", self.warm_start) and hasattr(self, "classes_")
        options, (rows, labels) = Options(**arguments), self._checked_rows(X, y)
        if warm and all(part is None for part in start):
            start = self._last_model(rows, labels)
        trained = train(rows, labels, options, sample_weight, *start, on_stage)
        self._begin_model(X, trained.classes)
        if trained.coef is not None:
            self.coef_ = trained.coef
        self.intercept_, self.dual_coef_ = trained.intercept, trained.dual_coef
        self.support_, self.n_support_ = trained.support, trained.n_support
        self.duality_gap_, self.objective_ = trained.duality_gap, trained.objective
        self.n_iter_ = trained.n_iter
        return rows, trained

    def _last_model(self, rows: Any, labels: Array) -> tuple[Array, Array | None]:
        if not hasattr(self, "coef_"):
            raise ValueError("warm_start needs kernel='linear'")
        classes = np.unique(labels).tolist()
        if rows.shape[1] != self.n_features_in_ or not {*self.classes_.tolist()} <= {*classes}:
            raise ValueError(
                f"warm_start needs the {self.n_features_in_} features and the classes "
                f"{self.classes_.tolist()} of the last fit, got {rows.shape[1]} and {classes}"
            )
        return self.coef_, self.intercept_ if self.fit_intercept else None


class HingeSVC(_BatchSVC):
    """Minimises ½‖w‖² + Σ C_i[1 − y_i(w·x_i + b)]₊, with C_i = C × sample weight × class weight.

    `tol` is the relative duality gap, and `max_iter` limits the Newton steps (`n_iter_`). With
    more than two classes, each is set against the rest.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        class_weight: ClassWeight = None,
        fit_intercept: bool = True,
        warm_start: bool = False,
        tol: float = DEFAULT_TOL,
        max_iter: int = 5000,
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Fit from zero, or from the given point, which the result is never worse than."""
        _warn(self._train(X, y, sample_weight, (coef_init, intercept_init))[1])
        return self


class TruncatedSVC(_BatchSVC):
    """Lowers F = ½‖w‖² + Σ C_i·min([1 − u_i]₊, 1 − δ), where u_i = y_i(w·x_i + b).

    Rows with u_i < δ are outliers: they add a constant and do not pull on the model. Each stage
    solves a convex surrogate for the current outliers, until they repeat. `method="mm"` drops
    them from the surrogate, and `"cccp"` linearises their loss. With more than two classes, each
    is set against the rest, and a row's total loss is capped at 2 − δ.

    The first stage leaves out the rows that a robust first guess gets wrong, or with
    `init="hinge"` is the plain SVM. `tol` and `max_iter` apply to each stage, and `n_iter_` counts
    the stages. On large data the early stages stop short of `tol`, unless `exact_stages` or `tol`
    is below its default. `kernel`, `gamma`, `degree`, `coef0` and `cache_size` are those of
    scikit-learn's `SVC`.
    """

    init = "hinge"  # For a model that was pickled before it existed.

    def __init__(
        self,
        C: float = 1.0,
        *,
        delta: float = -1.0,
        init: str = "robust",
        method: str = "mm",
        class_weight: ClassWeight = None,
        fit_intercept: bool = True,
        warm_start: bool = False,
        kernel: str | KernelFunction = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        cache_size: float = 200.0,
        tol: float = DEFAULT_TOL,
        max_iter: int = 5000,
        max_stages: int = 1000,
        exact_stages: bool = False,
    ) -> None:
        self.C = C
        self.delta = delta
        self.init = init
        self.method = method
        self.class_weight = class_weight
        self.fit_intercept = fit_intercept
        self.warm_start = warm_start
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.cache_size = cache_size
        self.tol = tol
        self.max_iter = max_iter
        self.max_stages = max_stages
        self.exact_stages = exact_stages

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        on_stage: Callable[[Stage], object] | None = None,
    ) -> Self:
        """Fit from `init`, or from the outliers of the given point."""
        _checks.number("delta", self.delta)
        rows, trained = self._train(X, y, sample_weight, (coef_init, intercept_init), on_stage)
        self.kernel_, self.local_minimum_ = trained.kernel, trained.local_minimum
        self.history_, self.outliers_ = trained.history, trained.outliers
        if trained.coef is None:
            self.support_vectors_ = self.kernel_.vectors(rows, self.support_)
        _warn(trained)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _scores(self, X: Any) -> Array:
        if self.kernel_.function == "linear":
            return super()._scores(X)
        sums = self.kernel_.expand(X, self.support_vectors_, self.dual_coef_.T)
        return np.asarray(sums + self.intercept_)


def _warn(trained: Trained) -> None:
    for message in trained.unconverged:
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    if trained.collapse:
        warnings.warn(trained.collapse, stacklevel=3)

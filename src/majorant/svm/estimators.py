"""The scikit-learn estimators."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from majorant import _checks
from majorant._checks import Array
from majorant.svm.problem import Problem, Solution
from majorant.svm.rows import as_rows
from majorant.svm.solver import solve
from majorant.svm.truncation import Stage, Truncation

_COST_RANGE = (1e-50, 1e50)
_LARGEST_START = 1e50


class _LinearSVC(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    C: float
    tol: float
    max_iter: int

    def decision_function(self, X: Any) -> Array:
        """Return w·x + b, which is positive for `classes_[1]`."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse=["csr", "csc"], reset=False)
        return np.asarray(X @ self.coef_[0] + self.intercept_[0])

    def predict(self, X: Any) -> Array:
        positive = self.decision_function(X) > 0
        return np.asarray(self.classes_[positive.astype(int)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags

    def _plain_problem(self, X: Any, y: Any, weights: ArrayLike | None) -> tuple[Problem, Array]:
        """Check everything that both estimators take. Return the problem and the two classes."""
        cost = _checks.number("C", self.C, above=0)
        _checks.number("tol", self.tol, above=0, below=1)
        _checks.count("max_iter", self.max_iter)
        X, y = check_X_y(X, y, "csr", dtype=np.float64, order="C", estimator=self)
        check_classification_targets(y)
        classes = np.unique(y)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported, but y has {len(classes)} classes; "
                "wrap the estimator in sklearn.multiclass.OneVsRestClassifier"
            )
        signs = np.where(y == classes[-1], 1.0, -1.0)
        costs = cost * _sample_weights(weights, len(y))
        if not (costs[signs > 0].any() and costs[signs < 0].any()):
            raise ValueError("y has only one class with a weight above zero; two are needed")
        if not _COST_RANGE[0] <= costs.max() <= _COST_RANGE[1]:
            raise ValueError(f"C times the largest sample weight must be within {_COST_RANGE}")
        return Problem(as_rows(X), signs, np.zeros(len(y)), costs), classes

    def _start(self, plain: Problem, coef: ArrayLike | None, intercept: Any) -> Solution:
        features = plain.data.features
        w = np.zeros(features) if coef is None else _checks.real_array("coef_init", coef)
        b = _checks.real_array("intercept_init", 0.0 if intercept is None else intercept)
        if w.shape not in [(features,), (1, features)] or b.size != 1:
            raise ValueError(
                f"coef_init must hold {features} numbers and intercept_init one, "
                f"got shapes {w.shape} and {b.shape}"
            )
        if max(np.abs(w).max(), abs(b.item())) > _LARGEST_START:
            raise ValueError(f"coef_init and intercept_init must be within ±{_LARGEST_START:g}")
        return plain.start_at(w.astype(np.float64).ravel(), float(b.item()))

    def _adopt(self, X: Any, classes: Array, y: Array, solution: Solution) -> None:
        """Replace the model. Until now a failure has left any earlier one whole."""
        validate_data(self, X, skip_check_array=True)  # Records the features.
        self.classes_ = classes
        self.coef_, self.intercept_ = solution.w[None].copy(), np.array([solution.intercept])
        self.support_ = np.flatnonzero(solution.alpha)
        self.dual_coef_ = (solution.alpha * y)[None, self.support_]
        self.duality_gap_ = solution.gap

    def _warn_about_gap(self, solution: Solution) -> None:
        if not solution.gap <= self.tol:
            remedy = (
                "raise max_iter, or scale the features"
                if solution.steps >= self.max_iter
                else "rounding stops it here, so scale the features, lower C or raise tol"
            )
            message = f"the duality gap is {solution.gap:.2g}, above tol={self.tol:g}; {remedy}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)


class HingeSVC(_LinearSVC):
    """Minimises ½‖w‖² + Σ C_i[1 − y_i(w·x_i + b)]₊, with C_i = C times the sample weight.

    `tol` is the relative duality gap, and `max_iter` limits the Newton steps (`n_iter_`).
    """

    def __init__(self, C: float = 1.0, *, tol: float = 1e-8, max_iter: int = 5000) -> None:
        self.C = C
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
        plain, classes = self._plain_problem(X, y, sample_weight)
        start = self._start(plain, coef_init, intercept_init)
        solution = solve(plain, start, self.tol, self.max_iter)
        self._adopt(X, classes, plain.y, solution)
        self.objective_, self.n_iter_ = solution.value, solution.steps
        self._warn_about_gap(solution)
        return self


class TruncatedSVC(_LinearSVC):
    """Lowers F = ½‖w‖² + Σ C_i·min([1 − u_i]₊, 1 − δ), where u_i = y_i(w·x_i + b).

    Rows with u_i < δ are outliers: they add a constant and do not pull on the model. Each stage
    solves a convex surrogate for the current outliers, until they repeat. `method="mm"` drops
    them from the surrogate, and `"cccp"` linearises their loss.

    `tol` and `max_iter` apply to each stage, and `n_iter_` counts the stages.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        delta: float = 0.0,
        method: str = "mm",
        tol: float = 1e-8,
        max_iter: int = 5000,
        max_stages: int = 1000,
    ) -> None:
        self.C = C
        self.delta = delta
        self.method = method
        self.tol = tol
        self.max_iter = max_iter
        self.max_stages = max_stages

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
        """Fit from the plain SVM, or from the outliers of the given point."""
        delta = _checks.number("delta", self.delta, below=1)
        max_stages = _checks.count("max_stages", self.max_stages)
        if self.method not in ("mm", "cccp"):
            raise ValueError(f"method must be 'mm' or 'cccp', got {self.method!r}")
        plain, classes = self._plain_problem(X, y, sample_weight)
        start = self._start(plain, coef_init, intercept_init)
        given = coef_init is not None or intercept_init is not None
        truncation = Truncation(plain, delta, self.method == "cccp", self.tol, self.max_iter)
        result = truncation.run(start, given, max_stages, on_stage)

        last = result.point
        self._adopt(X, classes, plain.y, last.solution)
        self.objective_, self.history_ = last.objective, result.history
        self.n_iter_ = len(result.history)
        self.outliers_ = np.flatnonzero(last.outliers)
        self._warn_about_gap(last.solution)
        if not result.converged:
            message = f"the outliers still change after {max_stages} stages; raise max_stages"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        kept_labels = plain.y[(plain.upper > 0) & ~last.outliers]
        if len(np.unique(kept_labels)) < 2:
            warnings.warn(
                "every row of one class became an outlier, so the model is a constant; "
                "lower delta, raise C, or weight the classes equally with sample_weight",
                stacklevel=2,
            )
        return self


def _sample_weights(weights: ArrayLike | None, rows: int) -> Array:
    if weights is None:
        return np.ones(rows)
    array = _checks.real_array("sample_weight", weights).astype(np.float64)
    if array.shape not in [(), (rows,)]:
        raise ValueError(f"sample_weight must have shape ({rows},), got {array.shape}")
    _checks.require("sample_weight", array, array >= 0, "non-negative")
    return np.broadcast_to(array, rows)

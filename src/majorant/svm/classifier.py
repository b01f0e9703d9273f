"""What all the estimators share: prediction from one score for each binary problem."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_X_y,
    column_or_1d,
    validate_data,
)

from majorant._arrays import beside, on_device, to_host
from majorant._checks import Array
from majorant.svm.device import (
    checked_device_matrix,
    device_product,
    is_device_matrix,
    stored_values,
    suits_the_host,
)
from majorant.svm.rows import checked_matrix, is_ready
from majorant.svm.targets import finite_scores, refuse_masked, winners

_FEW_LABELS = 20


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    fit_intercept = True  # For a model that was pickled before it existed.

    def decision_function(self, X: Any) -> Array:
        """One score for each class, or for two classes one that is positive for `classes_[1]`."""
        scores = self._checked_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        chosen = winners(self._checked_scores(X))
        if not _are_numbers(self.classes_):
            chosen = to_host(chosen)
        labels: Array = beside(chosen, self.classes_)[chosen]
        return labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose label is predicted."""
        refuse_masked(y=y, sample_weight=sample_weight)
        y, predicted, weights = map(to_host, (y, self.predict(X), sample_weight))
        return float(accuracy_score(y, predicted, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_scores(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        refuse_masked(X=X)
        if is_device_matrix(X):
            if not hasattr(self, "coef_"):
                raise ValueError("CuPy input needs kernel='linear'")
            rows = checked_device_matrix(X)
            validate_data(self, rows, reset=False, skip_check_array=True)
            scores = device_product(rows, self.coef_.T)
            return finite_scores(scores + beside(scores, self.intercept_))
        rows = validate_data(self, X, accept_sparse=["csr", "csc"], reset=False)
        with np.errstate(over="ignore", invalid="ignore"):
            return finite_scores(self._scores(rows))

    def _scores(self, X: Any) -> Array:
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def _checked_rows(self, X: Any, y: Any) -> tuple[Any, Array]:
        """scikit-learn's checks take longer than a small fit, so plain input goes without."""
        if is_ready(X) and type(y) is np.ndarray and y.shape == X.shape[:1] and _are_whole(y):
            return X, y
        refuse_masked(X=X, y=y)
        if is_device_matrix(X):
            if not suits_the_host(rows := checked_device_matrix(X)):
                labels = y if on_device(y) and y.ndim == 1 else column_or_1d(to_host(y), warn=True)
                check_consistent_length(range(rows.shape[0]), range(len(labels)))
                # Twice, or scikit-learn warns that most labels are unique.
                check_classification_targets(np.tile(to_host(np.unique(labels)), 2))
                return rows, beside(stored_values(rows), labels) if _are_numbers(labels) else labels
            X = rows.get()
        rows, labels = check_X_y(X, to_host(y), "csr", dtype=np.float64, order="C", estimator=self)
        check_classification_targets(labels)
        return checked_matrix(rows), labels

    def _begin_model(self, X: Any, classes: Array) -> None:
        """Forget the earlier model. Until now a failure has left it whole."""
        validate_data(self, X, skip_check_array=True)  # Records the features.
        for name in ("coef_", "support_vectors_"):
            self.__dict__.pop(name, None)
        self.classes_ = classes


def _are_numbers(labels: Array) -> bool:
    """A GPU holds nothing else."""
    return labels.dtype.kind in "biuf"


def _are_whole(labels: Array) -> bool:
    """Whether they are a few whole numbers, which nobody could mean as measurements."""
    if not _are_numbers(labels):
        return False
    few = -_FEW_LABELS <= labels.min() <= labels.max() <= _FEW_LABELS
    return bool(few and (labels.dtype.kind != "f" or (labels == np.rint(labels)).all()))

"""What all the estimators share: prediction from one score for each binary problem."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from majorant._checks import Array


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def decision_function(self, X: Any) -> Array:
        """One score for each class, or for two classes one that is positive for `classes_[1]`."""
        scores = self._checked_scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        chosen = winners(self._checked_scores(X))
        return np.asarray(self.classes_[chosen])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _checked_scores(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        return self._scores(validate_data(self, X, accept_sparse=["csr", "csc"], reset=False))

    def _scores(self, X: Any) -> Array:
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def _checked_rows(self, X: Any, y: Any) -> tuple[Any, Array]:
        rows, labels = check_X_y(X, y, "csr", dtype=np.float64, order="C", estimator=self)
        return rows, labels

    def _begin_model(self, X: Any, classes: Array) -> None:
        """Forget the earlier model. Until now a failure has left it whole."""
        validate_data(self, X, skip_check_array=True)  # Records the features.
        for name in ("coef_", "support_vectors_"):
            if hasattr(self, name):
                delattr(self, name)
        self.classes_ = classes


def winners(scores: Array) -> Array:
    """The index of the predicted class for each row of scores."""
    return (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)

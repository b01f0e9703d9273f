"""The truncated-hinge SVM by stochastic MM, for rows that arrive in batches."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import validate_data

from majorant import _checks
from majorant._arrays import to_host
from majorant._checks import Array
from majorant.svm.classifier import Classifier
from majorant.svm.data import as_rows
from majorant.svm.stochastic import OPTIMIZERS, Learner, Settings, State
from majorant.svm.targets import (
    ClassWeight,
    Targets,
    class_weights,
    read_targets,
    sample_weights,
    scaled_costs,
)

# With `epochs=None`, `fit` lasts for at least this many passes, and this many warm-ups.
_LEAST_EPOCHS, _LEAST_WARMUPS = 5, 10


class StreamingSVC(Classifier):
    """Lowers `TruncatedSVC`'s objective with one optimizer step for each mini-batch.

    The first `warmup` steps play the part of the plain SVM. After that, step t drops the rows of
    its mini-batch whose margin under the current model is below δ − warmup/t. The model is an
    average of the iterates. The state is a few vectors a class, however many rows it has seen.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        delta: float = 0.0,
        class_weight: ClassWeight = None,
        optimizer: str = "adagrad",
        lr: float | None = None,
        batch_size: int = 32,
        warmup: int = 400,
        epochs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.C = C
        self.delta = delta
        self.class_weight = class_weight
        self.optimizer = optimizer
        self.lr = lr
        self.batch_size = batch_size
        self.warmup = warmup
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and make `epochs` passes over the rows."""
        settings, random = self._settings(), check_random_state(self.random_state)
        rows, labels = self._checked_rows(X, y)
        targets = read_targets(labels, self.C, sample_weight, self.class_weight)
        batches = math.ceil(np.count_nonzero(targets.costs) / settings.batch_size)
        enough = max(_LEAST_EPOCHS, math.ceil(_LEAST_WARMUPS * settings.warmup / batches))
        epochs = enough if self.epochs is None else _checks.count("epochs", self.epochs)
        start = State.zero(len(targets.signs), rows.shape[1], settings.optimizer)
        state = Learner(settings, start, as_rows(rows, centre=False), targets).run(epochs, random)
        self._begin_model(X, targets.classes)
        return self._adopt(state, random)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over these rows. The first call needs all the `classes`."""
        settings, first = self._settings(), not hasattr(self, "classes_")
        rows, labels = self._checked_rows(X, y)
        targets = self._targets(to_host(labels), self._known_classes(classes), sample_weight)
        if first:
            start = State.zero(len(targets.signs), rows.shape[1], settings.optimizer)
            random = check_random_state(self.random_state)
        else:
            validate_data(self, X, reset=False, skip_check_array=True)
            start, random = self._state, self._random
        state = Learner(settings, start, as_rows(rows, centre=False), targets).run(1, random)
        if first:
            self._begin_model(X, targets.classes)
        return self._adopt(state, random)

    def _settings(self) -> Settings:
        if self.optimizer not in OPTIMIZERS:
            raise ValueError(f"optimizer must be one of {list(OPTIMIZERS)}, got {self.optimizer!r}")
        return Settings(
            _checks.number("delta", self.delta, below=1),
            self.optimizer,
            None if self.lr is None else _checks.number("lr", self.lr, above=0),
            _checks.count("batch_size", self.batch_size),
            _checks.count("warmup", self.warmup, at_least=0),
        )

    def _known_classes(self, given: ArrayLike | None) -> Array:
        known: Any = getattr(self, "classes_", None)
        if given is None and known is None:
            raise ValueError("the first call of partial_fit needs classes: every label to expect")
        same = given is None or (known is not None and np.array_equal(given, known))
        classes: Array = known if same else unique_labels(given)
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes is {classes.tolist()}, but it was {known.tolist()} before")
        if len(classes) < 2:
            raise ValueError(f"classes must hold at least two labels, got {classes.tolist()}")
        return classes

    def _targets(self, y: Array, classes: Array, weights: ArrayLike | None) -> Targets:
        check_classification_targets(y)
        if self.class_weight == "balanced":
            raise ValueError("partial_fit cannot balance the classes; give class_weight a dict")
        found, codes = np.unique(y, return_inverse=True)
        places = {label: place for place, label in enumerate(classes.tolist())}
        if unknown := [label for label in found.tolist() if label not in places]:
            raise ValueError(f"y has the labels {unknown}, which are not in {list(places)}")
        codes = np.array([places[label] for label in found.tolist()])[codes]
        factors = class_weights(self.class_weight, classes, np.ones(len(classes)))
        costs = scaled_costs(self.C, sample_weights(weights, len(y)) * factors[codes])
        return Targets(classes, codes, costs)

    def _adopt(self, state: State, random: np.random.RandomState) -> Self:
        self._state: State = state
        self._random: np.random.RandomState = random
        self.coef_, self.intercept_ = state.average[:, :-1].copy(), state.average[:, -1].copy()
        self.n_iter_ = state.steps
        return self

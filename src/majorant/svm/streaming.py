"""The truncated-hinge SVM by stochastic MM, for rows that arrive in batches."""

import copy
import math
import threading
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import validate_data

from majorant import _checks
from majorant._arrays import to_host
from majorant._checks import Array
from majorant._locks import fork_safe_lock, locked
from majorant.svm.classifier import Classifier
from majorant.svm.device import is_device_matrix
from majorant.svm.stochastic import OPTIMIZERS, Settings, State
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
        delta: float = -1.0,
        class_weight: ClassWeight = None,
        fit_intercept: bool = True,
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
        self.fit_intercept = fit_intercept
        self.optimizer = optimizer
        self.lr = lr
        self.batch_size = batch_size
        self.warmup = warmup
        self.epochs = epochs
        self.random_state = random_state

    @property
    def coef_(self) -> Array:
        return self._model()[0]

    @property
    def intercept_(self) -> Array:
        return self._model()[1]

    @property
    def n_iter_(self) -> int:
        return self._state.steps

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and make `epochs` passes over the rows."""
        settings, random = self._settings(), check_random_state(self.random_state)
        rows, labels = self._host_rows(X, y)
        targets = read_targets(labels, self.C, sample_weight, self.class_weight)
        batches = math.ceil(np.count_nonzero(targets.costs) / settings.batch_size)
        enough = max(_LEAST_EPOCHS, math.ceil(_LEAST_WARMUPS * settings.warmup / batches))
        epochs = enough if self.epochs is None else _checks.count("epochs", self.epochs)
        state, live = _blank(rows, targets, settings), np.flatnonzero(targets.costs)
        for epoch in range(epochs):
            state.learn(rows, targets, random.permutation(live), settings, new=not epoch)
        self._adopt(X, targets.classes, state, random)
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over these rows. The first call needs all the `classes`."""
        given = None if classes is None else np.asarray(to_host(classes))
        self._add(X, *self._host_rows(X, y), given, sample_weight)
        return self

    @locked
    def _add(
        self, X: Any, rows: Any, labels: Array, classes: Array | None, weights: ArrayLike | None
    ) -> None:
        settings, named = self._settings(), hasattr(self, "feature_names_in_")
        targets = self._targets(labels, self._known_classes(classes), weights)
        if not hasattr(self, "classes_"):
            state = _blank(rows, targets, settings)
            self._adopt(X, targets.classes, state, check_random_state(self.random_state))
        elif X is not rows or X.shape[1] != self.n_features_in_ or named:
            validate_data(self, X, reset=False, skip_check_array=True)
        self._state.require(settings)
        order = self._random.permutation(np.flatnonzero(targets.costs))
        self._state.learn(rows, targets, order, settings, new=True)

    def _host_rows(self, X: Any, y: Any) -> tuple[Any, Array]:
        """A mini-batch is too small for a GPU."""
        rows, labels = self._checked_rows(X, y)
        return rows.get() if is_device_matrix(rows) else rows, to_host(labels)

    def _settings(self) -> Settings:
        if self.optimizer not in OPTIMIZERS:
            raise ValueError(f"optimizer must be one of {list(OPTIMIZERS)}, got {self.optimizer!r}")
        return Settings(
            _checks.number("delta", self.delta, below=1),
            self.optimizer,
            None if self.lr is None else _checks.number("lr", self.lr, above=0),
            _checks.count("batch_size", self.batch_size),
            _checks.count("warmup", self.warmup, at_least=0),
            _checks.flag("fit_intercept", self.fit_intercept),
        )

    def _known_classes(self, given: Array | None) -> Array:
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
        if self.class_weight == "balanced":
            raise ValueError("partial_fit cannot balance the classes; give class_weight a dict")
        comparable = y.dtype.kind in "biuf" and classes.dtype.kind in "biuf"
        given, known = (y, classes) if comparable else (y.astype(object), classes.astype(object))
        codes = np.full(len(y), -1)
        for code, label in enumerate(known):
            codes[given == label] = code
        if codes.min() < 0:
            unknown = np.unique(y[codes < 0]).tolist()
            raise ValueError(f"y has the labels {unknown}, which are not in {classes.tolist()}")
        factors = class_weights(self.class_weight, classes, np.ones(len(classes)))
        shares = factors[codes] * (1.0 if weights is None else sample_weights(weights, len(y)))
        return Targets(classes, codes, scaled_costs(self.C, shares))

    def _scores(self, X: Any) -> Array:
        w, b = self._model()  # Of one step, though another thread is training.
        return np.asarray(X @ w.T + b)

    @locked
    def _adopt(self, X: Any, classes: Array, state: State, random: np.random.RandomState) -> None:
        self._state, self._random = state, random
        self._begin_model(X, classes)

    @locked
    def _model(self) -> tuple[Array, Array]:
        return self._state.model()

    @property
    def _lock(self) -> "threading.RLock":
        return _locks.get(self) or _locks.setdefault(self, fork_safe_lock())

    @locked
    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {
            name: copy.copy(state[name]) for name in ("_state", "_random") if name in state
        }


_locks: "WeakKeyDictionary[StreamingSVC, threading.RLock]" = WeakKeyDictionary()


def _blank(rows: Any, targets: Targets, settings: Settings) -> State:
    problems = 1 if len(targets.classes) == 2 else len(targets.classes)
    return State(problems, rows.shape[1], settings.optimizer, settings.has_intercept)

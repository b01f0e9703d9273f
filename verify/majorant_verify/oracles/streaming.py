"""The rule of stochastic MM. Parameters have a row of (w, b) for each binary problem."""

from typing import Any

import numpy as np

from majorant_verify.oracles.steps import Reference
from majorant_verify.tolerance import SAFETY, Array, Rounded

_ADAM = {"betas": [0.9, 0.999], "eps": 1e-8}
_DEFAULTS: dict[str, tuple[float, dict[str, Any]]] = {
    "adagrad": (0.45, {"eps": 1e-10}),
    "adam": (0.02, _ADAM),
    "amsgrad": (0.1, _ADAM),
}
_LEAST_SCALE = 1e-50


class OnAKink(Exception):
    """Rounding could put a margin on either side of 1, or of the threshold for outliers."""


class StreamingReference:
    """`options` have the library's names, with nothing left out."""

    def __init__(self, problems: int, features: int, options: dict[str, Any], precise: bool):
        self._options, name = options, options["optimizer"]
        rate, others = _DEFAULTS[name]
        self._zero = Rounded.of(0, precise)
        self._rate = Rounded.of(options["lr"] or rate, precise)
        self.average = self._theta = Rounded.of(np.zeros((problems, features + 1)), precise)
        self._optimizer = Reference(name, others | {"weight_decay": 0.0}, self._theta)
        self._random = np.random.RandomState(options["random_state"])
        self._seen, self._cost = np.empty((0, features + 1)), self._zero
        self._scales = Rounded.of(np.ones(features + 1), precise)
        self.steps = 0

    def learn(self, X: Array, signs: Array, costs: Rounded, passes: int) -> None:
        """Add these rows to the objective, and pass over them. `signs` has a row for a problem."""
        X, live = np.column_stack([X, np.ones(len(X))]), np.flatnonzero(costs.floats)
        self._seen, self._cost = np.vstack([self._seen, X[live]]), self._cost + costs.sum()
        self._rescale()
        size = self._options["batch_size"]
        for _ in range(passes):
            order = self._random.permutation(live)
            for rows in (order[start : start + size] for start in range(0, len(order), size)):
                self._step(X[rows], signs[:, rows], costs[rows])

    def _rescale(self) -> None:
        """θ is (w, b) times the scales. w stays as it is, unless θ would more than double."""
        seen = Rounded.of(self._seen, self._zero.precise)
        counts = np.maximum(np.count_nonzero(self._seen, axis=0), 1)
        usable = (seen * seen).sum(0).floats / counts > _LEAST_SCALE**2
        scales = ((seen * seen * usable).sum(0) / counts + 1.0 * ~usable).sqrt()
        self._theta, self._scales = self._theta * (scales / self._scales).minimum(2), scales

    def _step(self, X: Array, signs: Array, costs: Rounded) -> None:
        t = self.steps = self.steps + 1
        size, warmup, iterate = self._options["batch_size"], self._options["warmup"], self._iterate
        pulling = _below(iterate, X, signs, self._zero + 1)
        if t > warmup:
            threshold = self._options["delta"] - (self._zero + warmup) / t
            pulling &= ~_below(self.average, X, signs, threshold)
        # The batch stands for all the rows seen, and the objective is F over their total cost.
        pull = ((costs * (signs * pulling))[:, :, None] * X).sum(1) * len(self._seen)
        regularised = np.arange(X.shape[1]) < X.shape[1] - 1
        gradient = (iterate * (regularised * len(X)) - pull) / size / self._cost
        self._theta = self._optimizer.step(self._theta, gradient / self._scales, self._rate).theta
        self.average = (self.average * (t - 1) + self._iterate * 9) / (t + 8)

    @property
    def _iterate(self) -> Rounded:
        return self._theta / self._scales


def _below(points: Rounded, X: Array, signs: Array, limit: Rounded) -> Array:
    """Whether each row's margin is below the limit, for each problem. Both are taken from 1."""
    shortfall = (1 - (points[:, None] * X).sum(-1) * signs) - (1 - limit)
    if not (abs(shortfall.floats) > SAFETY * shortfall.error).all():
        raise OnAKink
    return np.asarray(shortfall.floats > 0)

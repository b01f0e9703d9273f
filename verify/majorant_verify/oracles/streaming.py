"""The rule of stochastic MM. Parameters have a row of (w, b) for each binary problem."""

from collections.abc import Callable
from typing import Any

import numpy as np

from majorant_verify.number.functions import where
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
    """`options` have the library's names, with nothing left out.

    `make(options, zero)` gives the reference of the optimizer that they name.
    """

    def __init__(
        self,
        problems: int,
        features: int,
        options: dict[str, Any],
        precise: bool,
        make: Callable[..., Any],
    ):
        self._options, name = options, options["optimizer"]
        rate, others = _DEFAULTS[name]
        self._zero = zero = Rounded.of(np.zeros((problems, features + 1)), precise)
        self._rate = Rounded.of(options["lr"] or rate, precise)
        self.average = self._iterate = self._owed = zero
        self._optimizer = make(others | {"weight_decay": 0.0}, zero)
        self._random = np.random.RandomState(options["random_state"])
        self._seen, self._cost = np.empty((0, features + 1)), zero[0, 0]
        self._units = self._centres = zero[0]
        self._is_intercept = np.arange(features + 1) == features
        self._always = self._is_intercept & options.get("fit_intercept", True)
        self.steps = 0

    def learn(self, X: Array, signs: Array, costs: Rounded, passes: int) -> None:
        """Add these rows to the objective, and pass over them. `signs` has a row for a problem."""
        ones = np.full(len(X), float(self._always[-1]))
        X, live = np.column_stack([X, ones]), np.flatnonzero(costs.floats)
        self._seen, self._cost = np.vstack([self._seen, X[live]]), self._cost + costs.sum()
        if len(live):
            self._rescale()
        size = self._options["batch_size"]
        for _ in range(passes):
            order = self._random.permutation(live)
            for rows in (order[start : start + size] for start in range(0, len(order), size)):
                self._step(X[rows], signs[:, rows], costs[rows])

    def _rescale(self) -> None:
        """θ is w times the scales. w stays as it is, unless θ would more than double."""
        given = self._seen != 0
        seen, counts = Rounded.of(self._seen, self._zero.precise), np.maximum(given.sum(0), 1)
        first = seen[given.argmax(0), np.arange(len(counts))]
        distances = where(given, seen - first, 0 * seen)
        offsets, shares = distances.sum(0) / counts, (self._zero[0] + counts) / len(seen)
        means = first + offsets
        variances = ((distances * distances).sum(0) / counts - offsets * offsets).maximum(0)
        self._always = (2 * given.sum(0) > len(seen)) & self._always[-1]
        centred = self._always & ~self._is_intercept
        about_mean = shares * (variances + (1 - shares) * means * means)
        squares = where(centred, about_mean, variances + means * means)
        usable, one = squares.floats > _LEAST_SCALE**2, self._zero[0] + 1
        units = where(usable, one / where(usable, squares, one).sqrt(), 0 * one)
        began = self._units.floats > 0
        kept = where(began, 2 * units / where(began, self._units, one), one).minimum(1)
        self._move(self._iterate * (kept - 1))
        self._units, self._centres = units, where(centred, shares * means, 0 * one)

    def _step(self, X: Array, signs: Array, costs: Rounded) -> None:
        t = self.steps = self.steps + 1
        size, warmup = self._options["batch_size"], self._options["warmup"]
        pulling = _positive(_residuals(self._iterate, X, signs))
        if t > warmup:
            totals = _residuals(self.average, X, signs).maximum(0).sum(0)
            cap = (self._zero[0, 0] + warmup) / t + min(len(signs), 2) - self._options["delta"]
            pulling &= ~_positive(totals - cap)
        active = pulling @ (X != 0) | self._always
        # The batch stands for all the rows seen, and the objective is F over their total cost.
        pulls = costs * (signs * pulling) * len(self._seen) / size / self._cost
        pull = (pulls[:, :, None] * X).sum(1) - pulls.sum(1)[:, None] * self._centres
        # A feature that waits pays its share of the regulariser when it next takes a step.
        self._owed = self._owed + (self._zero + len(X)) / size / self._cost * ~self._is_intercept
        owed = self._owed.widened(t * self._owed.unit * self._owed.floats)
        slope = (self._iterate * owed - pull) * self._units
        arrays = self._optimizer.state.arrays
        before = dict(arrays)
        moves = self._optimizer.step(self._zero, slope, self._rate).theta * self._units
        arrays |= {k: where(active, new, before.get(k, self._zero)) for k, new in arrays.items()}
        self._owed = where(active, self._zero, self._owed)
        self._move(where(active, moves, self._zero))
        self.average = (self.average * (t - 1) + self._iterate * 9) / (t + 8)

    def _move(self, change: Rounded) -> None:
        """A change of w leaves the score at the centres as it is."""
        carried = (change * self._centres).sum(1)[:, None]
        self._iterate = self._iterate + change - carried * self._is_intercept


def _residuals(points: Rounded, X: Array, signs: Array) -> Rounded:
    return 1 - (points[:, None] * X).sum(-1) * signs


def _positive(values: Rounded) -> Array:
    if not (abs(values.floats) > SAFETY * values.error).all():
        raise OnAKink
    return np.asarray(values.floats > 0)

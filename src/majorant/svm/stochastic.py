"""Stochastic MM: a step on the surrogate of one mini-batch at a time.

The objective is F over all the rows seen so far, divided by their total cost. A row of parameters
holds w and then b. The optimizer works on θ_j = w_j × the root mean square of the non-zero x_j, so
that one rate suits features of any scale.
"""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from majorant._checks import Array
from majorant._jit import kernel
from majorant.optim import AdaGrad, Adam, AMSGrad
from majorant.svm.rows import Rows
from majorant.svm.targets import Targets

# Each optimizer with its default rate.
OPTIMIZERS: dict[str, tuple[Any, float]] = {
    "adagrad": (AdaGrad, 0.45),
    "adam": (Adam, 0.02),
    "amsgrad": (AMSGrad, 0.1),
}

# The iterate of step t has a weight of about t to this power in the average.
_RECENCY = 8
_LARGEST_DRIFT = 2.0
_FETCHED = 2**20
# The regulariser's gradient grows as 1/scale², and its square has to stay finite.
_LEAST_SCALE = 1e-50


class Settings(NamedTuple):
    delta: float
    optimizer: str
    lr: float | None
    batch_size: int
    warmup: int


@dataclass
class State:
    theta: Array
    average: Array
    """The model: an average of the iterates (w, b)."""
    squares: Array
    """For each feature, the sum of the squares of its entries."""
    entries: Array
    """For each feature, how many entries were not zero."""
    optimizer: str
    optimizer_state: dict[str, Any] = field(default_factory=dict)
    steps: int = 0
    rows: int = 0
    total_cost: float = 0.0

    @classmethod
    def zero(cls, problems: int, features: int, optimizer: str) -> Self:
        shape = (problems, features + 1)
        per_feature = (np.zeros(features), np.zeros(features))
        return cls(np.zeros(shape), np.zeros(shape), *per_feature, optimizer)

    def units(self) -> Array:
        """(w, b) divided by θ."""
        spread = np.sqrt(self.squares / np.maximum(self.entries, 1))
        return np.append(1 / np.where(spread > _LEAST_SCALE, spread, 1), 1.0)


class Learner:
    """Adds rows to the objective, and steps on a copy of the state: a failure loses nothing."""

    def __init__(self, settings: Settings, before: State, data: Rows, targets: Targets) -> None:
        if settings.optimizer != before.optimizer:
            raise ValueError(f"this model began with optimizer={before.optimizer!r}; call fit anew")
        targets = targets.beside(None)
        self._settings, self._data, self._costs = settings, data, targets.costs
        self._signs = [targets.signs(problem) for problem in targets.problems]
        self._rows = np.flatnonzero(targets.costs)
        self._state = state = deepcopy(before)
        squares, entries = data.column_squares(self._rows)
        state.squares += squares
        state.entries += entries
        state.rows += len(self._rows)
        state.total_cost += float(targets.costs.sum())
        self._units = state.units()
        # A drift in a feature's scale leaves w as it is. After a jump, the old w means little.
        state.theta *= np.minimum(before.units() / self._units, _LARGEST_DRIFT)
        self._iterate, self._gradient = state.theta * self._units, np.empty_like(state.theta)
        make, default_rate = OPTIMIZERS[settings.optimizer]
        self._optimizer = make(state.theta, settings.lr or default_rate)
        if state.steps:
            self._optimizer.load_state_dict(state.optimizer_state)

    def run(self, passes: int, random: np.random.RandomState) -> State:
        size, data = self._settings.batch_size, self._data
        # A mini-batch is too small for a GPU, whose rows come to the host many batches at a time.
        reach = size * max(_FETCHED * data.count // max(data.entries, 1) // size, 1)
        for _ in range(passes):
            order = random.permutation(self._rows)
            for first in range(0, len(order), reach):
                rows = order[first : first + reach]
                near, places = data.on_host(rows)
                for start in range(0, len(rows), size):
                    self._step(rows[start : start + size], near, places[start : start + size])
        self._state.optimizer_state = self._optimizer.state_dict()
        return self._state

    def _step(self, rows: Array, data: Rows, places: Array) -> None:
        """The `rows` are at these `places` of `data`."""
        state, (delta, _, _, size, warmup) = self._state, self._settings
        state.steps += 1
        # Truncating a model that is still poor would drop the rarer class for good.
        threshold = delta - warmup / state.steps if state.steps > warmup else -np.inf
        share = state.rows / state.total_cost / size
        regularisation = len(rows) / size / state.total_cost
        for problem, signs in enumerate(self._signs):
            iterate, average = self._iterate[problem], state.average[problem]
            at_iterate = data.dot(places, iterate[:-1]), iterate[-1]
            at_average = data.dot(places, average[:-1]), average[-1]
            pulls = _pulls(rows, signs, self._costs, share, threshold, *at_iterate, *at_average)
            pull, gradient = data.combine(places, pulls), self._gradient[problem]
            _fill_gradient(gradient, iterate, regularisation, pull, pulls, self._units)
        self._optimizer.step(self._gradient)
        weight = (_RECENCY + 1) / (_RECENCY + state.steps)
        _follow(state.theta, self._units, self._iterate, state.average, weight)


@kernel
def _pulls(
    rows: Array, signs: Array, costs: Array, share: float, threshold: float,
    products: Array, b: float, average_products: Array, average_b: float,
) -> Array:  # fmt: skip
    """The hinge is taken at the iterate, and the outliers are those of the average."""
    pulls = np.zeros(len(rows))
    for k, row in enumerate(rows):
        y = signs[row]
        outlier = 1 - y * (average_products[k] + average_b) > 1 - threshold
        if 1 - y * (products[k] + b) > 0 and not outlier:
            pulls[k] = costs[row] * share * y
    return pulls


@kernel
def _fill_gradient(
    gradient: Array, iterate: Array, regularisation: float, pull: Array, pulls: Array, units: Array
) -> None:
    for j in range(len(pull)):
        gradient[j] = (iterate[j] * regularisation - pull[j]) * units[j]
    gradient[-1] = -pulls.sum()


@kernel
def _follow(theta: Array, units: Array, iterate: Array, average: Array, weight: float) -> None:
    for problem in range(len(theta)):
        scaled, point, mean = theta[problem], iterate[problem], average[problem]
        for j in range(len(units)):
            point[j] = new = scaled[j] * units[j]
            mean[j] += weight * (new - mean[j])

"""Stochastic MM: a step on the surrogate of one mini-batch at a time.

The objective is F over all the rows seen so far, divided by their total cost. A step changes only
the features of the rows that pull, so its time does not depend on the width. The optimizer works on
θ_j = w_j × the scale of feature j, and on the score at the mean, so that one rate suits any data.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from majorant._checks import Array
from majorant._intrinsics import add_in_any_order
from majorant._jit import generic_kernel, inlined, portable
from majorant.optim.recipe import Average, Recipe
from majorant.optim.rule import advance, coefficients_in
from majorant.svm.loss import cap_for
from majorant.svm.passes import fetch, row_dot
from majorant.svm.targets import Targets

_MOMENTS = Average(0.9, 1 - 0.9, corrected=True), Average(0.999, 1 - 0.999, corrected=True)
# Each optimizer with its default rate.
OPTIMIZERS = {
    "adagrad": (Recipe(None, Average(1.0, 1.0), 1e-10), 0.45),
    "adam": (Recipe(*_MOMENTS, 1e-8), 0.02),
    "amsgrad": (Recipe(*_MOMENTS, 1e-8, monotone=True), 0.1),
}

# The iterate of step t has a weight of about t to this power in the average.
_RECENCY = 8
_LARGEST_DRIFT = 2.0
_AHEAD = 3
# The regulariser's gradient grows as 1/scale², and its square has to stay finite.
_LEAST_SCALE = 1e-50

# Of a feature's entries that are not zero: the sums are of their distances from the first.
_COUNT, _FIRST, _SUM, _SQUARES = range(4)
_UNIT, _CENTRE = range(2)
_MOMENTUM, _SQUARE, _ENVELOPE, _REGULARISED = range(4)
_STEPS, _ROWS, _COST, _REGULARISER, _CENTRED = range(5)


class Settings(NamedTuple):
    delta: float
    optimizer: str
    lr: float | None
    batch_size: int
    warmup: int
    has_intercept: bool


class Tables(NamedTuple):
    """The intercept is the last feature."""

    iterate: Array
    lag: Array
    """(The average − the iterate) × `_stretch(t)`, which stays as it is while the iterate does."""
    moments: Array
    """The optimizer's state, and the total share of the regulariser at the last change."""
    sums: Array
    scales: Array
    centred: Array
    """It begins with the features that are centred."""
    totals: Array


class State:
    _model: tuple[Array, Array] | None

    def __init__(self, problems: int, features: int, optimizer: str, has_intercept: bool) -> None:
        shape, self.kind = (problems, features + 1), (optimizer, has_intercept)
        per_weight = np.zeros(shape), np.zeros(shape), np.zeros((*shape, 4))
        per_feature = np.zeros((features, 4)), np.zeros((features + 1, 2))
        self.tables = Tables(*per_weight, *per_feature, np.zeros(features, np.intp), np.zeros(5))
        self.tables.scales[-1, _UNIT] = 1.0
        self._forget()

    @property
    def steps(self) -> int:
        return int(self.tables.totals[_STEPS])

    def model(self) -> tuple[Array, Array]:
        """The average of the iterates, as w and b."""
        if self._model is None:
            average = self.tables.iterate + self.tables.lag / (_stretch(self.steps) or 1.0)
            self._model = average[:, :-1].copy(), average[:, -1].copy()
        return self._model

    def require(self, settings: Settings) -> None:
        if (settings.optimizer, settings.has_intercept) != self.kind:
            raise ValueError(
                f"this model began with optimizer={self.kind[0]!r} and "
                f"fit_intercept={self.kind[1]}; call fit anew"
            )

    def learn(self, X: Any, targets: Targets, order: Array, settings: Settings, new: bool) -> None:
        """One pass over these rows, which are added to the objective if they are `new`.

        It is one compiled call, so Ctrl-C leaves it whole or absent.
        """
        delta, name, lr, size, warmup, has_intercept = settings
        recipe, rate = OPTIMIZERS[name]
        steps = range(math.ceil(len(order) / size) if recipe.momentum else 1) or range(1)
        numbers = [recipe.coefficients(self.steps + 1 + t, lr or rate, 0.0) for t in steps]
        cap = cap_for(delta, len(self.tables.iterate))
        rule = (size, warmup, cap, has_intercept, recipe.parts.momentum, recipe.parts.envelope)
        self._model = None
        _learn(
            *_arrays_of(X), order, targets.codes, targets.costs, new, rule, np.array(numbers),
            *self.tables, *self._scratch,
        )  # fmt: skip

    def _forget(self) -> None:
        width = len(self.tables.scales)
        self._scratch = np.zeros(width), np.zeros(width, bool), np.empty(width + 1, np.intp)
        self._model = None

    def __getstate__(self) -> dict[str, Any]:
        return {"kind": self.kind, "tables": tuple(map(np.copy, self.tables))}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        if "theta" in saved:
            return self._migrate(saved)
        # Copies, since joblib may hand out read-only maps.
        self.kind, self.tables = saved["kind"], Tables(*map(np.array, saved["tables"]))
        return self._forget()

    def _migrate(self, old: dict[str, Any]) -> None:
        """Release 0.2 kept θ and the average, and no means."""
        problems, width = old["theta"].shape
        State.__init__(self, problems, width - 1, old["optimizer"], True)
        iterate, lag, moments, sums, scales, _, totals = self.tables
        sums[:, _COUNT], sums[:, _SQUARES] = old["entries"], old["squares"]
        sizes = np.sqrt(old["squares"] / np.maximum(old["entries"], 1))
        scales[:-1, _UNIT] = 1 / np.where(sizes > _LEAST_SCALE, sizes, 1)
        iterate[:] = old["theta"] * scales[:, _UNIT]
        lag[:] = (old["average"] - iterate) * _stretch(old["steps"])
        for column, name in enumerate(("momentum.0", "squares.0", "envelope.0")):
            moments[..., column] = old["optimizer_state"].get(name, 0.0)
        totals[:_REGULARISER] = old["steps"], old["rows"], old["total_cost"]


def _arrays_of(X: Any) -> tuple[Array, Array | None, Array]:
    """Dense rows are as those of CSR, without the columns."""
    if isinstance(X, np.ndarray):
        return X.ravel(), None, np.arange(len(X) + 1, dtype=np.uint64) * np.uint64(X.shape[1])
    columns, starts = (a.view(f"u{a.itemsize}") for a in (X.indices, X.indptr))
    return X.data, columns, starts


def _stretch(steps: float) -> float:
    """Step t takes the average (`_RECENCY` + 1)/(t + `_RECENCY`) of the way to the iterate."""
    product = 1.0
    for k in range(_RECENCY + 1):
        product *= steps + k
    return product


_compiled_stretch = portable(_stretch)


@generic_kernel
def _learn(
    values: Array, columns: Any, starts: Array, order: Array, codes: Array, costs: Array,
    new: bool, rule: Any, numbers: Array, iterate: Array, lag: Array, moments: Array,
    sums: Array, scales: Array, centred: Array, totals: Array, pull: Array, marks: Array,
    listed: Array,
) -> None:  # fmt: skip
    size, warmup, cap, has_intercept, has_momentum, has_envelope = rule
    problems, last = len(iterate), len(sums)
    if new:
        count = _list_centred(centred, int(totals[_CENTRED]), marks, listed)
        count = _count_rows(values, columns, starts, costs, sums, marks, listed, count)
        totals[_ROWS] += len(order)
        totals[_COST] += costs.sum()
        _rescale(listed[:count], has_intercept, iterate, lag, sums, scales, centred, totals, marks)

    pulls, scores = np.empty((problems, min(size, len(order)))), np.empty(problems)
    for number, first in enumerate(range(0, len(order), size)):
        rows, step = order[first : first + size], totals[_STEPS] + 1
        stretch, share = _compiled_stretch(step - 1), totals[_ROWS] / totals[_COST] / size
        totals[_STEPS] = step
        totals[_REGULARISER] += len(rows) / size / totals[_COST]
        for place, i in enumerate(rows):
            pulling, excess = False, 0.0
            _fetch_row(values, columns, starts, order[min(first + place + _AHEAD, len(order) - 1)])
            for k in range(problems):
                y = _sign(codes[i], k, problems)
                scores[k] = _score(values, columns, starts, i, iterate[k])
                short = 1 - y * scores[k] > 0
                pulls[k, place] = costs[i] * share * y if short else 0.0
                pulling |= short
            # Truncating a model that is still poor would drop the rarer class for good.
            if pulling and step > warmup:
                for k in range(problems):
                    y = _sign(codes[i], k, problems)
                    behind = _score(values, columns, starts, i, lag[k]) / max(stretch, 1.0)
                    excess += max(1 - y * (scores[k] + behind), 0.0)
                if excess > cap + warmup / step:
                    pulls[:, place] = 0.0

        c = coefficients_in(np.float64, numbers[min(number, len(numbers) - 1)])
        for k in range(problems):
            count, total = _list_centred(centred, int(totals[_CENTRED]), marks, listed), 0.0
            for place, i in enumerate(rows):
                push = pulls[k, place]
                if push != 0:
                    count = _add_row(values, columns, starts, i, push, pull, marks, listed, count)
                    total += push
            listed[count], pull[last], carried = last, total, 0.0
            for j in listed[: count + has_intercept]:
                state, unit, centre = moments[k, j], scales[j, _UNIT], scales[j, _CENTRE]
                owed = 0.0 if j == last else totals[_REGULARISER] - state[_REGULARISED]
                slope = (iterate[k, j] * owed - (pull[j] - centre * total)) * unit
                move, state[_MOMENTUM], state[_SQUARE], state[_ENVELOPE], _, _, _ = advance(
                    has_momentum, True, has_envelope, c, 0.0, slope, state[_MOMENTUM],
                    state[_SQUARE], state[_ENVELOPE],
                )  # fmt: skip
                state[_REGULARISED], pull[j], marks[j] = totals[_REGULARISER], 0.0, False
                _move(iterate, lag, k, j, move * unit, stretch)
                carried += move * unit * centre
            _move(iterate, lag, k, last, -carried, stretch)


@portable
def _rescale(
    changed: Array, has_intercept: bool, iterate: Array, lag: Array, sums: Array, scales: Array,
    centred: Array, totals: Array, marks: Array,
) -> None:  # fmt: skip
    """A feature that is mostly not zero is centred. That adds little to the entries of a step."""
    count, stretch = 0, _compiled_stretch(totals[_STEPS])
    for j in changed:
        feature, scale, marks[j] = sums[j], scales[j], False
        offset, share = feature[_SUM] / feature[_COUNT], feature[_COUNT] / totals[_ROWS]
        mean = feature[_FIRST] + offset
        variance = max(feature[_SQUARES] / feature[_COUNT] - offset * offset, 0.0)
        square, centre = variance + mean * mean, 0.0
        if has_intercept and share > 0.5:
            square, centre = share * (variance + (1 - share) * mean * mean), share * mean
            centred[count] = j
            count += 1
        unit = 1 / math.sqrt(square) if square > _LEAST_SCALE**2 else 0.0
        # A drift in a feature's scale leaves w as it is. After a jump, the old w means little.
        if _LARGEST_DRIFT * unit < scale[_UNIT]:
            for k in range(len(iterate)):
                change = iterate[k, j] * (_LARGEST_DRIFT * unit / scale[_UNIT] - 1)
                _move(iterate, lag, k, j, change, stretch)
                _move(iterate, lag, k, len(sums), -change * scale[_CENTRE], stretch)
        scale[_UNIT], scale[_CENTRE] = unit, centre
    totals[_CENTRED] = count


@inlined
def _sign(code: int, problem: int, problems: int) -> float:
    return 2.0 * (code == problem + (problems == 1)) - 1


@inlined
def _move(iterate: Array, lag: Array, k: int, j: int, change: float, stretch: float) -> None:
    iterate[k, j] += change
    lag[k, j] -= change * stretch


@inlined
def _list_centred(centred: Array, count: int, marks: Array, listed: Array) -> int:
    for place in range(count):
        listed[place], marks[centred[place]] = centred[place], True
    return count


@inlined
def _listed(j: Any, value: float, marks: Array, listed: Array, count: int) -> int:
    """Without a branch, which would be mispredicted for about every other entry."""
    listed[np.uint64(count)], fresh = j, (value != 0) & (not marks[j])
    marks[j] |= fresh
    return count + fresh


@portable
def _column(columns: Any, first: int, place: int) -> Any:
    if columns is None:
        return place - first
    return columns[place]


@portable
def _score(values: Array, columns: Any, starts: Array, row: int, w: Array) -> float:
    if columns is not None:
        return row_dot(values, columns, starts, row, w) + w[-1]  # type: ignore[no-any-return]
    x, total = values[starts[row] : starts[row + 1]], w[-1]
    for j in range(len(x)):
        total = add_in_any_order((total, x[j] * w[j]))
    return total  # type: ignore[no-any-return]


@portable
def _add_row(
    values: Array, columns: Any, starts: Array, row: int, factor: float, pull: Array,
    marks: Array, listed: Array, count: int,
) -> int:  # fmt: skip
    first, stop = starts[row], starts[row + 1]
    if columns is None and count == len(pull) - 1:
        x = values[first:stop]
        for column in range(len(x)):
            pull[column] += factor * x[column]
        return count
    for p in range(first, stop):
        j = _column(columns, first, p)
        pull[j] += factor * values[p]
        count = _listed(j, values[p], marks, listed, count)
    return count


@portable
def _fetch_row(values: Array, columns: Any, starts: Array, row: int) -> None:
    if columns is not None:
        fetch(values, starts[row], starts[row + 1])
        fetch(columns, starts[row], starts[row + 1])


@portable
def _count_rows(
    values: Array, columns: Any, starts: Array, costs: Array, sums: Array, marks: Array,
    listed: Array, count: int,
) -> int:  # fmt: skip
    """Add the rows that have a cost to the features' sums, and list the features that change."""
    if columns is not None:
        for i in range(len(costs)):
            for p in range(starts[i], starts[i + 1] if costs[i] else starts[i]):
                j, x = columns[p], values[p]
                if not x:
                    continue
                if not marks[j]:
                    listed[count], marks[j] = j, True
                    sums[j, _FIRST] = sums[j, _FIRST] if sums[j, _COUNT] else x
                    count += 1
                distance = x - sums[j, _FIRST]
                sums[j, _COUNT] += 1
                sums[j, _SUM] += distance
                sums[j, _SQUARES] += distance * distance
        return count
    # Each sum gets an array of its own, so that the loop is vectorised.
    counts, firsts = sums[:, _COUNT].copy(), sums[:, _FIRST].copy()
    totals, squares = sums[:, _SUM].copy(), sums[:, _SQUARES].copy()
    for i in range(len(costs)):
        row = values[starts[i] : starts[i + 1]]
        for k in range(len(row) if costs[i] else 0):
            x, seen, total, square = row[k], counts[k], totals[k], squares[k]
            first = firsts[k]
            first = first if seen else x
            distance = x - first if x else 0.0
            counts[k], firsts[k] = seen + (x != 0), first
            totals[k], squares[k] = total + distance, square + distance * distance
    for k in range(len(sums)):
        count = _listed(k, counts[k] - sums[k, _COUNT], marks, listed, count)
        sums[k, _COUNT], sums[k, _FIRST] = counts[k], firsts[k]
        sums[k, _SUM], sums[k, _SQUARES] = totals[k], squares[k]
    return count

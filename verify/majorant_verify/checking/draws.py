"""Draws the trials of the checks.

They come from a seeded NumPy generator. A check runs in the caller's process, where what
Hypothesis draws would depend on the modules that happen to be imported, and the sizes and lengths
that matter are swept, so that no run misses one.
"""

import math
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from majorant_verify.checking.claims import LARGEST_DECAY
from majorant_verify.checking.runs import WIDEST
from majorant_verify.checking.trial import Tensor, Trial, representable
from majorant_verify.rules.hyperparameters import SHARED, USUAL, Hyper
from majorant_verify.tolerance import Array

Item = TypeVar("Item")

COLUMNS = 13
"""A prime, so that an element read from a block or a row away has other values."""

_MOST_COLUMNS = 4099
_ALL_DECAYS = [name for name, shared in SHARED.items() if shared.range == "decay"]
_EVENTS = ("new", "new", "new", "new", "zero", "flip", "same", "spike", "lull")
_ROUND_DECAYS = (0.0, 0.5, 0.9, 0.99, 0.999)
_FEW_SHAPES = ((COLUMNS,), (COLUMNS,), (3, 4))


class Draws:
    """`names` are the hyperparameters to draw. With no `rule`, few of them are understood.

    Those in `centres` have no known range, and are drawn around their values there. A rule on
    `whole` tensors gets a column for each element, so that its matrices have full rank.
    """

    def __init__(
        self,
        seed: Sequence[int],
        dtype: str,
        names: Sequence[str],
        centres: Hyper,
        rule: bool,
        few_shapes: bool,
        whole: bool,
    ) -> None:
        self._centres, self._whole = centres, whole
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self._names, self._rule, self._few_shapes = names, rule, few_shapes

    def pick(self, items: Sequence[Item]) -> Item:
        return items[int(self.rng.integers(len(items)))]

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def spread(self, low: float, high: float) -> float:
        """Uniform in its logarithm."""
        return float(np.clip(10 ** self.rng.uniform(math.log10(low), math.log10(high)), low, high))

    def rate(self) -> float:
        usual = self.pick([0.0, 1e-3, 0.01, 0.1, 1.0, 10.0])
        return self.pick([usual, usual, self.spread(1e-9, 10), self.rng.uniform(0, 10)])

    def hyper(self) -> Hyper:
        """Over their whole ranges, with the ends and the usual values common."""
        values = {name: self._decay() for name in _ALL_DECAYS}
        values["eps"] = self.pick([self.spread(1e-12, 1), 10.0 ** -self.between(0, 12)])
        penalties = [0.0, 0.0, self.pick([0.01, 1.0]), self.rng.random(), self.spread(1e-8, 1)]
        values["weight_decay"] = self.pick(penalties)
        if self.chance(0.1):
            values |= USUAL | {"momentum": 0.9, "weight_decay": self.pick([0.0, 0.01])}
        return self.only(values | {"lr": self.rate()})

    def tame_hyper(self) -> Hyper:
        """Values with which no rule magnifies rounding much."""
        values = {"lr": self.pick([0.1, 0.01])}
        if self._rule:
            values |= {name: self.pick(_ROUND_DECAYS) for name in _ALL_DECAYS}
            values |= {"eps": 10.0 ** -self.between(0, 8), "weight_decay": self.pick([0.0, 0.1])}
        else:
            values |= {
                k: v for k, v in [("momentum", 0.9), ("weight_decay", 0.1)] if self.chance(0.5)
            }
        return self.only(values)

    def usual_hyper(self, **changes: float) -> Hyper:
        """An unknown rule keeps its defaults, but for `lr`."""
        values = USUAL | {"momentum": 0.9} | changes
        return self.only(values if self._rule else {"lr": values["lr"]})

    def only(self, values: Hyper) -> Hyper:
        known = {name: float(values[name]) for name in self._names if name in values}
        return known | {name: self._around(centre) for name, centre in self._centres.items()}

    def tensors(self, shapes: Sequence[tuple[int, ...]]) -> tuple[Tensor, ...]:
        return tuple(Tensor(shape, self.between(0, COLUMNS - 1)) for shape in shapes)

    def shape(self) -> tuple[int, ...]:
        """A small one that any optimizer should take."""
        if self._few_shapes:
            return self.pick(_FEW_SHAPES)
        if self.chance(0.4):
            return (self.between(2, 40),)
        return tuple(self.between(2, 5) for _ in range(self.pick([1, 2, 2, 2, 3, 4])))

    def shapes(self) -> list[tuple[int, ...]]:
        """Equal shapes are common, since state may be filed under them."""
        shapes = [self.shape() for _ in range(self.pick([1, 1, 2, 3]))]
        return shapes + shapes[:1] if self.chance(0.25) else shapes

    def wild(self, shapes: Sequence[tuple[int, ...]], steps: int) -> Trial:
        """Any hyperparameters, and gradients with zeros, spikes and lulls at any scale."""
        hyper, width = self.hyper(), self.pick([1, 3, *[self._width(shapes)] * 3])
        widest = WIDEST[self.dtype]
        scaled = self._stream(steps, width, 1e3) * self._scales(width, hyper.get("eps", 1e-8))
        gradients = np.sign(scaled) * np.clip(abs(scaled), 10.0**-widest, 10.0**widest)
        # From zero, a step is seen to its last digit however small it is.
        start = self.rng.normal(size=width) * self.pick([0, 0, 1, 1])
        start *= self._scales(width, 1.0) if self.chance(0.5) else 1
        start = np.clip(start, -(10.0**widest), 10.0**widest) * (self.rng.random(width) < 0.9)
        return self.trial(hyper, shapes, start, gradients).but(reuse=self.chance(0.5))

    def tame(self, shapes: Sequence[tuple[int, ...]], steps: int) -> Trial:
        """Gradients of ordinary size that are never near zero, so that runs can be compared."""
        sizes = self.rng.uniform(0.5, 2, (steps + 1, self._width(shapes)))
        values = sizes * self.rng.choice([-1, 1], sizes.shape)
        values[1] *= self.pick([1, 8])
        return self.trial(self.tame_hyper(), shapes, values[0] / 2, values[1:])

    def trial(
        self, hyper: Hyper, shapes: Sequence[tuple[int, ...]], start: Array, gradients: Array
    ) -> Trial:
        start, gradients = (representable(values, self.dtype) for values in (start, gradients))
        return Trial(self.dtype, hyper, self.tensors(shapes), start, gradients, len(gradients))

    def _width(self, shapes: Sequence[tuple[int, ...]]) -> int:
        largest = max(map(math.prod, shapes)) if self._whole else 0
        return min(max(largest, COLUMNS), _MOST_COLUMNS)

    def _around(self, centre: float) -> float:
        """A value of the same type and sign. A float stays on its side of 1."""
        if isinstance(centre, bool):
            return self.chance(0.5)
        size, sign = abs(centre), -1 if centre < 0 else 1
        if isinstance(centre, int):
            return sign * (int(self.spread(1, 2 * size + 1)) if size else self.between(0, 1))
        if size > 1:
            return sign * (1 + (size - 1) * self.spread(0.1, 2))
        if not size:
            return self.pick([0.0, self.spread(1e-3, 0.5)])
        near = self.rng.uniform(size / 2, min(2 * size, (1 + size) / 2))
        return sign * self.pick([size, near, near, size * self.spread(0.01, 1)])

    def _decay(self) -> float:
        near_one = 1 - self.spread(1 - LARGEST_DECAY, 1)
        round_one = self.pick([*_ROUND_DECAYS, LARGEST_DECAY])
        return self.pick([round_one, round_one, near_one, self.rng.uniform(0, LARGEST_DECAY)])

    def _stream(self, steps: int, width: int, spike: float) -> Array:
        rows = self.rng.normal(size=(steps, width))
        rows = self.pick([rows, rows, rows, abs(rows), -abs(rows), np.round(2 * rows)])
        rows *= self.rng.random(rows.shape) < self.pick([1, 1, 0.7])
        if self.chance(0.2):
            rows[self.between(1, steps) :] *= self.pick([0, 1 / spike])
        elif self.chance(0.75):
            for t in range(steps):
                event = self.pick(_EVENTS)
                rows[t] = {"flip": -rows[t - 1], "same": rows[t - 1]}.get(event, rows[t])
                rows[t] *= {"zero": 0, "spike": spike, "lull": 1 / spike}.get(event, 1)
        return rows

    def _scales(self, width: int, eps: float) -> Array:
        """One for all columns or one for each: ordinary, near ε or its root, or anything."""
        widest, count = WIDEST[self.dtype], self.pick([1, width, width])
        centre = math.log10(eps) * self.pick([1, 0.5])
        ranges = [(0, 0), (-3, 3), (centre - 3, centre + 3), (-16, 16), (-widest, widest)]
        return np.asarray(10 ** self.rng.uniform(*self.pick(ranges), count))

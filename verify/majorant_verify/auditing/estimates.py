"""Statistics of independent runs, with their uncertainty."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    margin: float | None
    """Half the width of a 95% interval. One run gives none."""

    @property
    def low(self) -> float:
        return self.value - (self.margin or 0)

    @property
    def high(self) -> float:
        return self.value + (self.margin or 0)

    def __format__(self, form: str) -> str:
        value = format(self.value, form or ".3g")
        return value if self.margin is None else f"{value} ± {self.margin:{form or '.2g'}}"

    def __str__(self) -> str:
        return format(self)


def estimate(runs: NDArray[Any], of_mean: Callable[[Any], Any] = float) -> Estimate:
    """A function of the mean over the first axis, with the jackknife's Student interval."""
    count, value = len(runs), float(of_mean(runs.mean(axis=0)))
    if count == 1:
        return Estimate(value, None)
    partial = [of_mean(np.delete(runs, index, axis=0).mean(axis=0)) for index in range(count)]
    error = np.sqrt((count - 1) * np.var(partial))
    return Estimate(value, float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error))

"""The hyperparameters of an optimizer, as the parts that it is made of."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from majorant.optim.rule import Coefficients, Parts


class Average(NamedTuple):
    """The recursion s ← decay·s + gain·x from zero, divided by 1 − decayᵗ if `corrected`."""

    decay: float
    gain: float
    corrected: bool = False

    def correction(self, step: int) -> float:
        if not (self.corrected and self.decay):
            return 1.0
        return -1.0 / math.expm1(step * math.log(self.decay))


_ABSENT = Average(0.0, 1.0)


@dataclass(frozen=True)
class Recipe:
    momentum: Average | None = None
    squares: Average | None = None
    eps: float = 1.0  # with no squares, H = eps = 1
    monotone: bool = False
    weight_decay: float = 0.0
    decoupled: bool = False

    @property
    def parts(self) -> Parts:
        envelope = self.monotone and self.forgets
        return Parts(self.momentum is not None, self.squares is not None, envelope)

    @property
    def never_falls(self) -> bool:
        """Whether H_t ⪰ H_{t−1} is certain."""
        return self.monotone or not self.forgets

    @property
    def forgets(self) -> bool:
        return self.squares is not None and self.squares.decay < 1

    def coefficients(self, step: int, rate: float, gauge: float) -> Coefficients:
        momentum, squares = self.momentum or _ABSENT, self.squares or _ABSENT
        numbers = (
            rate,
            1.0 - rate * self.weight_decay if self.decoupled else 1.0,
            0.0 if self.decoupled else self.weight_decay,
            momentum.decay,
            momentum.gain,
            momentum.correction(step),
            squares.decay,
            squares.gain,
            math.sqrt(squares.correction(step)),
            self.eps,
            math.sqrt(squares.correction(step - 1)) if step > 1 else 0.0,
            self.eps if step > 1 else 0.0,
            gauge,
        )
        return tuple.__new__(Coefficients, numbers)  # Its own constructor is slow Python code.

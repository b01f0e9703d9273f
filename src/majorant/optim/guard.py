"""Refuses a step that would put NaN or infinity anywhere, at the cost of one read of the gradients.

The largest gradient of each step feeds one number that bounds the whole state. While that bound
rules out overflow nothing else is read. Otherwise the step is tried without writing, so that only
a step which really overflows is refused.
"""

import math
from collections.abc import Callable

import numpy as np

from majorant.optim.arguments import refusal
from majorant.optim.kernels import GRAD, PARAM
from majorant.optim.rule import Coefficients
from majorant.optim.tensors import Group

# For each item size: a number whose square is finite, and a move too small to overflow any
# finite parameter or, squared and summed, the energy.
_LIMITS = {4: (2.0**62, 2.0**100), 8: (2.0**450, 2.0**450)}


class Guard:
    def __init__(self, group: Group, track: bool) -> None:
        self._group, self._track = group, track
        self._safe_state, self._safe_move = _LIMITS[group.dtype.itemsize]
        self._reach = self._admitted = 0.0  # at least every |m| and √v

    def measure_state(self) -> None:
        """Start again from state that was loaded."""
        for tensor in self._group.tensors:
            for name, values in tensor.state.items():
                peak = float(abs(values).max()) if values.size else 0.0
                self._reach = max(self._reach, math.sqrt(peak) if name == "squares" else peak)

    def admit(self, c: Coefficients, energy: Callable[[], float]) -> None:
        """Raise unless the step is safe for the bound gradients, after this much energy."""
        group = self._group
        peak = group.peak(GRAD, group.rows)
        if not math.isfinite(peak):
            raise self._refusal(c, energy())
        if c.penalty:
            peak += c.penalty * group.peak(PARAM, group.rows)
        reach = max(c.momentum_decay, math.sqrt(c.square_decay)) * self._reach + peak
        move = reach * c.momentum_scale * max(c.rate, 1.0) / min(c.floor, 1.0)
        surely_safe = reach <= self._safe_state and move <= self._safe_move and abs(c.shrink) <= 1
        if not surely_safe and self._overflows(c, group.rows, energy()):
            raise self._refusal(c, energy())
        # The step may yet be refused or interrupted, so until `commit` the bound must cover both.
        self._admitted = reach
        if reach > self._reach:
            self._reach = reach

    def commit(self) -> None:
        self._reach = self._admitted

    def _overflows(self, c: Coefficients, rows: range, energy: float) -> bool:
        energy += self._group.trial(c, rows)
        return math.isnan(energy) or (self._track and math.isinf(energy))

    def _refusal(self, c: Coefficients, energy: float) -> FloatingPointError:
        for row, tensor in enumerate(self._group.tensors):
            peak = self._group.peak(GRAD, range(row, row + 1))
            if not math.isfinite(peak):
                return refusal(
                    tensor.index, f"contains {'NaN' if math.isnan(peak) else 'infinity'}"
                )
            if c.penalty and not np.isfinite(tensor.param).all():
                return refusal(
                    tensor.index, f"gets weight decay from a non-finite params[{tensor.index}]"
                )
            if self._overflows(c, range(row, row + 1), energy):
                return refusal(
                    tensor.index,
                    f"(largest magnitude {peak:.3g}) would make params[{tensor.index}] or its "
                    f"state overflow {self._group.dtype}",
                )
        return FloatingPointError("grads would overflow the energy; nothing was modified")

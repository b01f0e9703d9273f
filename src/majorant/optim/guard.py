"""Refuses a step that would put NaN or infinity anywhere, at the cost of one read of the gradients.

The largest gradient of each step feeds one number that bounds the whole state. While that bound
rules out overflow nothing else is read. Otherwise the step is tried without writing, so that only
a step which really overflows is refused.
"""

import math

import numpy as np

from majorant._checks import Array
from majorant._team import TEAM
from majorant.optim import kernels
from majorant.optim.arguments import refusal
from majorant.optim.rule import Coefficients, Parts
from majorant.optim.tensors import Group

_SCAN_GRAIN = 2**15

# For each item size: a number whose square is finite, and a move too small to overflow any
# finite parameter or, squared and summed, the energy.
_LIMITS = {4: (2.0**62, 2.0**100), 8: (2.0**450, 2.0**450)}


class Guard:
    def __init__(self, group: Group, parts: Parts, coefficients: Array, track: bool) -> None:
        self._group, self._parts, self._track = group, parts, track
        self._coefficients = coefficients
        self._grad_peak = kernels.peak_task(group.dtype, kernels.GRAD).address
        self._safe_state, self._safe_move = _LIMITS[group.dtype.itemsize]
        self._reach = self._admitted = 0.0  # at least every |m| and √v

    def measure_state(self) -> None:
        """Start again from state that was loaded."""
        for tensor in self._group.tensors:
            for name, values in tensor.state.items():
                peak = float(np.abs(values).max(initial=0))
                self._reach = max(self._reach, math.sqrt(peak) if name == "squares" else peak)

    def admit(self, c: Coefficients, energy: float) -> None:
        """Raise unless the step is safe for the bound gradients, after this much energy."""
        peak = self._largest(self._grad_peak)
        if not math.isfinite(peak):
            raise self._refusal(c, energy)
        if c.penalty:
            param_peak = kernels.peak_task(self._group.dtype, kernels.PARAM).address
            peak += c.penalty * self._largest(param_peak)
        reach = max(c.momentum_decay, math.sqrt(c.square_decay)) * self._reach + peak
        move = reach * c.momentum_scale * max(c.rate, 1.0) / min(c.floor, 1.0)
        surely_safe = reach <= self._safe_state and move <= self._safe_move and abs(c.shrink) <= 1
        if not surely_safe and self._overflows(0, self._group.size, energy):
            raise self._refusal(c, energy)
        # Another group may yet refuse the step, and then the state does not decay.
        self._admitted = reach

    def commit(self) -> None:
        self._reach = self._admitted

    def _largest(self, task: int) -> float:
        group = self._group
        peak, total = TEAM.run(task, group.table, self._coefficients, group.size, _SCAN_GRAIN)
        return total if math.isnan(total) else peak

    def _sum(self, task: int, start: int, stop: int) -> float:
        return TEAM.run_alone(task, self._group.table, self._coefficients, start, stop)[1]

    def _overflows(self, start: int, stop: int, energy: float) -> bool:
        trial = kernels.sweep_task(self._group.dtype, self._parts, "trial").address
        energy += self._sum(trial, start, stop)
        return math.isnan(energy) or (self._track and math.isinf(energy))

    def _refusal(self, c: Coefficients, energy: float) -> FloatingPointError:
        rows = self._group.table[:, [kernels.FIRST, kernels.SIZE]].tolist()
        for tensor, (first, size) in zip(self._group.tensors, rows, strict=True):
            peak = self._sum(self._grad_peak, first, first + size)
            if not math.isfinite(peak):
                return refusal(
                    tensor.index, f"contains {'NaN' if math.isnan(peak) else 'infinity'}"
                )
            if c.penalty and not np.isfinite(tensor.param).all():
                return refusal(
                    tensor.index, f"gets weight decay from a non-finite params[{tensor.index}]"
                )
            if self._overflows(first, first + size, energy):
                return refusal(
                    tensor.index,
                    f"(largest magnitude {peak:.3g}) would make params[{tensor.index}] or its "
                    f"state overflow {self._group.dtype}",
                )
        return FloatingPointError("grads would overflow the energy; nothing was modified")

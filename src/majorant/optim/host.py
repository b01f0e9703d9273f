"""Runs the kernels of a diagonal optimizer on the CPU."""

import math
import struct
from typing import Any

import numpy as np

from majorant._arrays import host_address
from majorant._checks import Array
from majorant._team import TEAM
from majorant.optim import kernels
from majorant.optim.rule import Coefficients, Parts
from majorant.optim.tensors import Group, Tensor, by_dtype, written_ranges

# With fewer elements than this for each thread, handing over costs more than it saves.
_GRAIN, _SCAN_GRAIN = 2**13, 2**15

_pack = struct.Struct(f"{len(Coefficients._fields)}d").pack_into


class HostGroup(Group):
    def __init__(self, tensors: list[Tensor], parts: Parts, written: tuple[Array, Array]) -> None:
        super().__init__(tensors, parts, written)
        self._edges = [0, *np.cumsum(self.table[:, kernels.SIZE]).tolist()]
        self.table[:, kernels.FIRST], self.size = self._edges[:-1], self._edges[-1]
        self._numbers: Any = np.zeros(len(Coefficients._fields))

    def _note_addresses(self, grads: list[Any]) -> None:
        dtype, addresses = self.dtype, self._grad_addresses
        for row, tensor in enumerate(self.tensors):
            if not tensor.param.flags.writeable:
                raise ValueError(f"params[{tensor.index}] is read-only")
            grad = grads[tensor.index]
            if not (
                type(grad) is np.ndarray
                and grad.dtype is dtype
                and grad.shape == tensor.shape
                and grad.strides == tensor.strides
                and grad.flags.aligned
            ):
                grad = grads[tensor.index] = np.asarray(tensor.flat_grad(grad))
            addresses[row] = host_address(grad)

    def peak(self, column: int, rows: range) -> float:
        peak, total = self._run(kernels.peak_task(self.dtype, column), rows, _SCAN_GRAIN)
        return total if math.isnan(total) else peak

    def trial(self, c: Coefficients, rows: range) -> float:
        _pack(self._numbers, 0, *c)
        return self._run(kernels.sweep_task(self.dtype, self.parts, "trial"), rows, _GRAIN)[1]

    def sweep(self, task: int, c: Coefficients) -> tuple[float, float]:
        _pack(self._numbers, 0, *c)
        return TEAM.run(task, self.table, self._numbers, 0, self.size, _GRAIN)

    def _run(self, task: Any, rows: range, grain: int) -> tuple[float, float]:
        start, stop = self._edges[rows.start], self._edges[rows.stop]
        return TEAM.run(task.address, self.table, self._numbers, start, stop, grain)


class HostSweeper:
    """Steps all the groups, and keeps the totals: Λ_T and the energy."""

    def __init__(self, tensors: list[Tensor], parts: Parts, mode: kernels.Mode) -> None:
        written = written_ranges(tensors)
        self.groups = [HostGroup(members, parts, written) for members in by_dtype(tensors)]
        self._tasks = [(g, kernels.sweep_task(g.dtype, parts, mode).address) for g in self.groups]
        self.totals = (0.0, 0.0)
        self.last_sum = 0.0
        """gauge²·q_t."""

    def sweep(self, c: Coefficients, weight: float) -> None:
        """The energy gains weight²·`last_sum`."""
        rise = total = 0.0
        for group, task in self._tasks:
            top, part = group.sweep(task, c)
            group.write_back()
            rise, total = max(rise, top), total + part
        variation, energy = self.totals
        self.totals, self.last_sum = (variation + rise, energy + weight * (weight * total)), total

"""Runs the kernels of a diagonal optimizer on the CPU."""

import math
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from majorant._arrays import host_address
from majorant._checks import Array
from majorant._interrupts import at_once
from majorant._jit import kernel
from majorant._team import TEAM, parts_of, share
from majorant.optim import kernels
from majorant.optim.rule import Coefficients, Parts
from majorant.optim.tensors import Group, Tensor, by_dtype, written_ranges

# With fewer elements than this for each thread, handing over costs more than it saves.
_GRAIN, _SCAN_GRAIN = 2**13, 2**15

# What follows the coefficients in the numbers of a sweep.
_WEIGHT, _RISE, _SUM, _VARIATION, _ENERGY = (len(Coefficients._fields) + i for i in range(5))

_pack = struct.Struct(f"{_WEIGHT}d").pack_into
_pack_weighted = struct.Struct(f"{_WEIGHT + 1}d").pack_into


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

    def _run(self, task: Any, rows: range, grain: int) -> tuple[float, float]:
        start, stop = self._edges[rows.start], self._edges[rows.stop]
        # A task visits every row that it is given.
        table = self.table if rows is self.rows else self.table[rows.start : rows.stop]
        return TEAM.run(task.address, table, self._numbers, start, stop, grain)


class HostSweeper:
    """Steps all the groups, and keeps the totals: Λ_T and the energy."""

    def __init__(self, tensors: list[Tensor], parts: Parts, mode: kernels.Mode) -> None:
        written = written_ranges(tensors)
        self.groups = [HostGroup(members, parts, written) for members in by_dtype(tensors)]
        self._largest = max(group.size for group in self.groups)
        self._numbers: Any = np.zeros(_ENERGY + 1)
        self._calls: list[Callable[[], None]] = []
        for group in self.groups:
            task = kernels.sweep_task(group.dtype, parts, mode).address
            place = (group is self.groups[0], group is self.groups[-1])
            # Numba takes longer over each integer argument than over an array of them.
            plan = np.array([task, group.size, parts_of(group.size, _GRAIN), *place], np.int64)
            sweep = partial(_sweep, TEAM.board, plan, group.table, self._numbers)
            self._calls += [sweep, *group.copies_back]

    @property
    def totals(self) -> tuple[float, float]:
        return self._numbers.item(_VARIATION), self._numbers.item(_ENERGY)

    @totals.setter
    def totals(self, totals: tuple[float, float]) -> None:
        self._numbers[_VARIATION:] = totals

    @property
    def last_sum(self) -> float:
        """gauge²·q_t."""
        return float(self._numbers[_SUM])

    def sweep(self, c: Coefficients, weight: float, *then: Callable[[], object]) -> None:
        """The energy gains weight²·`last_sum`. It is all done `at_once`, together with `then`."""
        _pack_weighted(self._numbers, 0, *c, weight)
        if shared := self._largest >= 2 * _GRAIN:
            TEAM.gather(self._largest, _GRAIN)
        at_once((*self._calls, *then))
        if shared:
            TEAM.dismiss()


@kernel
def _sweep(board: Array, plan: Array, table: Array, numbers: Array) -> None:
    """Step one group. The last one adds what they all found to the totals."""
    task, size, parts, first, last = plan
    top, part = share(board, task, table, numbers, 0, size, parts)
    if first:
        numbers[_RISE] = numbers[_SUM] = 0.0
    if top > numbers[_RISE]:
        numbers[_RISE] = top
    numbers[_SUM] += part
    if last:
        numbers[_VARIATION] += numbers[_RISE]
        numbers[_ENERGY] += numbers[_WEIGHT] * (numbers[_WEIGHT] * numbers[_SUM])

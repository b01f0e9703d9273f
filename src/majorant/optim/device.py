"""Runs the kernels of a diagonal optimizer on a GPU, in CuPy's current stream."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from majorant._arrays import place_of
from majorant._checks import Array
from majorant._cuda import Kernel
from majorant._interrupts import at_once
from majorant.optim import gpu_kernels, kernels
from majorant.optim.gpu_kernels import ENERGY, LAST_SUM, LAST_TOP, VARIATION
from majorant.optim.rule import Coefficients, Parts
from majorant.optim.tensors import Group, Tensor, by_dtype, written_ranges

_NO_STEP = Coefficients(*[0.0] * len(Coefficients._fields))


class Scratch:
    """The totals on the device, and room for what each block adds to them."""

    def __init__(self) -> None:
        self.array = sys.modules["cupy"].zeros(gpu_kernels.SCRATCH_SIZE, np.float64)

    def read(self, first: int, second: int) -> tuple[float, float]:
        numbers = self.array[: gpu_kernels.PARTIALS].get()
        return float(numbers[first]), float(numbers[second])


class DeviceGroup(Group):
    def __init__(
        self, tensors: list[Tensor], parts: Parts, written: tuple[Array, Array], scratch: Scratch
    ) -> None:
        super().__init__(tensors, parts, written)
        self._cupy, self._scratch = sys.modules["cupy"], scratch
        param: Any = tensors[0].param
        self.device_id = param.device.id
        chunks = -(-self.table[:, kernels.SIZE] // gpu_kernels.CHUNK)
        self._edges = [0, *np.cumsum(chunks).tolist()]
        self.table[:, kernels.FIRST] = self._edges[:-1]
        self._uploaded = b""

    def _note_addresses(self, grads: list[Any]) -> None:
        require_current(self.tensors[0].param)
        ndarray, dtype, addresses = self._cupy.ndarray, self.dtype, self._grad_addresses
        for row, tensor in enumerate(self.tensors):
            grad = grads[tensor.index]
            if not (
                type(grad) is ndarray
                and grad.dtype is dtype
                and grad.shape == tensor.shape
                and grad.strides == tensor.strides
                and grad.data.device_id == self.device_id
            ):
                grad = grads[tensor.index] = tensor.flat_grad(grad)
            addresses[row] = grad.data.ptr

    def bind(self, grads: list[Any]) -> None:
        super().bind(grads)
        if (table := self.table.tobytes()) != self._uploaded:
            # CuPy copies through pinned memory of its own, and does not wait for the stream.
            self._table, self._uploaded = self._cupy.asarray(self.table), table

    def peak(self, column: int, rows: range) -> float:
        self.launch(gpu_kernels.peak_kernel(self.device_id, self.dtype, column), _NO_STEP, rows)()
        peak, total = self._scratch.read(LAST_TOP, LAST_SUM)
        return total if math.isnan(total) else peak

    def trial(self, c: Coefficients, rows: range) -> float:
        self.launch(self.sweep_kernel("trial"), c, rows)()
        return self._scratch.read(LAST_TOP, LAST_SUM)[1]

    def sweep_kernel(self, mode: kernels.Mode) -> Kernel:
        return gpu_kernels.sweep_kernel(self.device_id, self.dtype, self.parts, mode)

    def launch(
        self,
        kernel: Kernel,
        c: Coefficients,
        rows: range,
        joins: bool = False,
        weight: float = -1.0,
    ) -> Callable[[], None]:
        """Return the call that launches the kernel. See `gpu_kernels` for `joins` and `weight`."""
        start, stop = self._edges[rows.start], self._edges[rows.stop]
        blocks = min(max(stop - start, 1), gpu_kernels.MOST_BLOCKS)
        # CuPy passes a Python int or float as 64 bits, and an array as its address.
        work = (self._table.data.ptr, len(self.table), start, stop)
        totals = (self._scratch.array, int(joins), float(weight))
        arguments = (*work, *totals, *map(self.dtype.type, c))
        return partial(kernel, (blocks,), (gpu_kernels.THREADS,), arguments)


class DeviceSweeper:
    """Steps all the groups. The totals stay on the device until someone reads them."""

    def __init__(self, tensors: list[Tensor], parts: Parts, mode: kernels.Mode) -> None:
        require_current(tensors[0].param)
        self._scratch, written = Scratch(), written_ranges(tensors)
        self.groups = [DeviceGroup(t, parts, written, self._scratch) for t in by_dtype(tensors)]
        self._kernels = [group.sweep_kernel(mode) for group in self.groups]

    @property
    def totals(self) -> tuple[float, float]:
        return self._scratch.read(VARIATION, ENERGY)

    @totals.setter
    def totals(self, totals: tuple[float, float]) -> None:
        self._scratch.array[VARIATION], self._scratch.array[ENERGY] = totals

    @property
    def last_sum(self) -> float:
        return self._scratch.read(LAST_TOP, LAST_SUM)[1]

    def sweep(self, c: Coefficients, weight: float, *then: Callable[[], object]) -> None:
        """As `HostSweeper.sweep`."""
        first, last, calls = self.groups[0], self.groups[-1], list[Callable[[], object]]()
        for group, kernel in zip(self.groups, self._kernels, strict=True):
            totals = (group is not first, weight if group is last else -1.0)
            calls += [group.launch(kernel, c, group.rows, *totals), *group.copies_back]
        at_once((*calls, *then))


def require_current(param: Any) -> None:
    if (current := sys.modules["cupy"].cuda.runtime.getDevice()) != param.device.id:
        raise ValueError(
            f"params are on {place_of(param)}, but the current device is GPU {current}; "
            "work inside `with params[0].device:`"
        )

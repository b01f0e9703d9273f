"""Runs the kernels of a diagonal optimizer on a GPU, in CuPy's current stream."""

import math
import sys
from typing import Any

import numpy as np

from majorant._arrays import place_of
from majorant._checks import Array
from majorant.optim import gpu_kernels, kernels
from majorant.optim.gpu_kernels import ENERGY, LAST_SUM, LAST_TOP, VARIATION
from majorant.optim.rule import Coefficients, Parts
from majorant.optim.tensors import Group, Tensor, by_dtype, written_ranges

# Numba warns of a smaller grid. The blocks that find no work cost next to nothing.
_FEWEST_BLOCKS = 128

_NO_STEP = Coefficients(*[0.0] * len(Coefficients._fields))


class Scratch:
    """The totals on the device, and room for what each block adds to them."""

    def __init__(self) -> None:
        self.array = sys.modules["cupy"].zeros(gpu_kernels.SCRATCH_SIZE, np.float64)
        # Given the CuPy array itself, every launch would first wait for the stream.
        self.for_kernels = gpu_kernels.cuda.as_cuda_array(self.array, sync=False)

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
        self._device_id = param.device.id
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
                and grad.data.device_id == self._device_id
            ):
                grad = grads[tensor.index] = tensor.flat_grad(grad)
            addresses[row] = grad.data.ptr

    def bind(self, grads: list[Any]) -> None:
        super().bind(grads)
        if (table := self.table.tobytes()) != self._uploaded:
            # CuPy copies through pinned memory of its own, and does not wait for the stream.
            self._table, self._uploaded = self._cupy.asarray(self.table), table

    def peak(self, column: int, rows: range) -> float:
        self.launch(gpu_kernels.peak_kernel(self.dtype, column), _NO_STEP, rows)
        peak, total = self._scratch.read(LAST_TOP, LAST_SUM)
        return total if math.isnan(total) else peak

    def trial(self, c: Coefficients, rows: range) -> float:
        self.launch(gpu_kernels.sweep_kernel(self.dtype, self.parts, "trial"), c, rows)
        return self._scratch.read(LAST_TOP, LAST_SUM)[1]

    def launch(
        self, kernel: Any, c: Coefficients, rows: range, joins: bool = False, weight: float = -1.0
    ) -> None:
        """See `gpu_kernels` for `joins` and `weight`."""
        start, stop = self._edges[rows.start], self._edges[rows.stop]
        blocks = min(max(stop - start, _FEWEST_BLOCKS), gpu_kernels.MOST_BLOCKS)
        pointer = self._cupy.cuda.get_current_stream().ptr
        stream = gpu_kernels.cuda.external_stream(pointer) if pointer else 0
        numbers = tuple(map(self.dtype.type, c))
        kernel[blocks, gpu_kernels.THREADS, stream](
            self._table.data.ptr, len(self.table), start, stop, numbers,
            self._scratch.for_kernels, joins, weight,
        )  # fmt: skip


class DeviceSweeper:
    """Steps all the groups. The totals stay on the device until someone reads them."""

    def __init__(self, tensors: list[Tensor], parts: Parts, mode: kernels.Mode) -> None:
        require_current(tensors[0].param)
        self._scratch, written = Scratch(), written_ranges(tensors)
        self.groups = [DeviceGroup(t, parts, written, self._scratch) for t in by_dtype(tensors)]
        self._kernels = [gpu_kernels.sweep_kernel(g.dtype, parts, mode) for g in self.groups]

    @property
    def totals(self) -> tuple[float, float]:
        return self._scratch.read(VARIATION, ENERGY)

    @totals.setter
    def totals(self, totals: tuple[float, float]) -> None:
        self._scratch.array[VARIATION], self._scratch.array[ENERGY] = totals

    @property
    def last_sum(self) -> float:
        return self._scratch.read(LAST_TOP, LAST_SUM)[1]

    def sweep(self, c: Coefficients, weight: float) -> None:
        first, last = self.groups[0], self.groups[-1]
        for group, kernel in zip(self.groups, self._kernels, strict=True):
            group.launch(
                kernel, c, group.rows, group is not first, weight if group is last else -1.0
            )
            group.write_back()


def require_current(param: Any) -> None:
    if (current := sys.modules["cupy"].cuda.runtime.getDevice()) != param.device.id:
        raise ValueError(
            f"params are on {place_of(param)}, but the current device is GPU {current}; "
            "work inside `with params[0].device:`"
        )

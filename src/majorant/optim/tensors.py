"""Presents parameters and gradients to the kernels as flat memory."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from majorant._checks import Array
from majorant.optim import kernels
from majorant.optim.arguments import checked_grad
from majorant.optim.rule import Parts


class Tensor:
    """One parameter with its state, which is laid out in the order of the parameter's memory.

    A parameter with gaps or reversed axes, and a gradient laid out differently, pass through a
    buffer that is allocated once.
    """

    def __init__(self, index: int, param: Array) -> None:
        self.index = index
        self.param = param
        self.shape: tuple[int, ...] = param.shape
        self.state: dict[str, Array] = {}
        self._axes = sorted(range(param.ndim), key=lambda axis: -abs(param.strides[axis]))
        self.flat_param = param if self._is_flat(param) else self._new_buffer()
        self.strides = self.flat_param.strides
        self._grad_buffer: Array | None = None

    def shaped(self, flat: Array) -> Array:
        """View flat memory with the parameter's shape and order of axes."""
        stored = flat.reshape([self.shape[axis] for axis in self._axes])
        return stored.transpose(np.argsort(self._axes))

    def flat_grad(self, grad: object) -> Array:
        """Check a gradient and return it in the layout of the state."""
        array = checked_grad(self.index, grad, self.param)
        return np.asarray(array) if self._is_flat(array) else self.buffered_grad(array)

    def buffered_grad(self, grad: Array) -> Array:
        if self._grad_buffer is None:
            self._grad_buffer = self._new_buffer()
        np.copyto(self._grad_buffer, grad)
        return self._grad_buffer

    def _is_flat(self, array: Array) -> bool:
        return array.flags.aligned and array.transpose(self._axes).flags.c_contiguous

    def _new_buffer(self) -> Array:
        return self.shaped(np.empty(self.param.size, self.param.dtype))


class Group:
    """The tensors of one dtype, and the table of their addresses that the kernels read."""

    def __init__(self, tensors: list[Tensor], parts: Parts, written: tuple[Array, Array]) -> None:
        self.tensors = tensors
        self.dtype: np.dtype[Any] = tensors[0].param.dtype
        self._written = written
        self._buffered = [tensor for tensor in tensors if tensor.flat_param is not tensor.param]
        sizes = np.array([tensor.param.size for tensor in tensors])
        self.size = int(sizes.sum())
        self.table = np.zeros((len(tensors), kernels.COLUMNS), np.int64)
        self.table[:, kernels.PARAM] = [tensor.flat_param.ctypes.data for tensor in tensors]
        self.table[:, kernels.FIRST] = firsts = np.cumsum(sizes) - sizes
        self.table[:, kernels.SIZE] = sizes
        self._grad_addresses = self.table[:, kernels.GRAD].data
        columns = (kernels.MOMENTUM, kernels.SQUARES, kernels.ENVELOPE)
        for name, kept, column in zip(Parts._fields, parts, columns, strict=True):
            if kept:
                flat = np.zeros(self.size, self.dtype)
                self.table[:, column] = flat.ctypes.data + firsts * self.dtype.itemsize
                for tensor, first, size in zip(tensors, firsts, sizes, strict=True):
                    tensor.state[name] = tensor.shaped(flat[first : first + size])

    def bind(self, grads: list[Any]) -> None:
        """Check the gradients and point the table at them. The caller keeps them alive."""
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
                grad = grads[tensor.index] = tensor.flat_grad(grad)
            addresses[row] = kernels.address(grad)
        # A gradient that is a view of a parameter would change while it is being read.
        while (row := kernels.first_shared_grad(self.table, dtype.itemsize, *self._written)) >= 0:
            tensor = self.tensors[row]
            addresses[row] = tensor.buffered_grad(grads[tensor.index]).ctypes.data
        for tensor in self._buffered:
            np.copyto(tensor.flat_param, tensor.param)

    def write_back(self) -> None:
        for tensor in self._buffered:
            np.copyto(tensor.param, tensor.flat_param)


def grouped(tensors: list[Tensor], parts: Parts) -> list[Group]:
    spans = sorted(byte_bounds(tensor.flat_param) for tensor in tensors if tensor.param.size)
    starts, stops = np.array(spans, np.int64).reshape(-1, 2).T.copy()
    dtypes = dict.fromkeys(tensor.param.dtype for tensor in tensors)
    return [
        Group([tensor for tensor in tensors if tensor.param.dtype == dtype], parts, (starts, stops))
        for dtype in dtypes
    ]

"""Presents parameters and gradients to the kernels as flat memory."""

from abc import ABC, abstractmethod
from functools import partial
from operator import setitem
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from majorant._arrays import host_address, layout_of, namespace
from majorant._checks import Array
from majorant._interrupts import at_once
from majorant.optim import kernels
from majorant.optim.arguments import checked_grad
from majorant.optim.rule import Coefficients, Parts

_PAGE, _STAGGER, _LARGE_BYTES = 4096, 768, 2**17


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
        return stored.transpose(np.argsort(self._axes).tolist())

    def flat_grad(self, grad: object) -> Array:
        """Check a gradient and return it in the layout of the state."""
        array = checked_grad(self.index, grad, self.param)
        return array if self._is_flat(array) else self.buffered_grad(array)

    def buffered_grad(self, grad: Array) -> Array:
        if self._grad_buffer is None:
            self._grad_buffer = self._new_buffer()
        self._grad_buffer[...] = grad
        return self._grad_buffer

    def _is_flat(self, array: Array) -> bool:
        flags = layout_of(array).transpose(self._axes).flags
        return flags.aligned and flags.c_contiguous

    def _new_buffer(self) -> Array:
        return self.shaped(namespace(self.param).empty(self.param.size, self.param.dtype))


class Group(ABC):
    """The tensors of one dtype, and the table of their addresses that the kernels read.

    `rows`, where a method takes it, is a range of the tensors.
    """

    def __init__(self, tensors: list[Tensor], parts: Parts, written: tuple[Array, Array]) -> None:
        self.tensors, self.parts, self._written = tensors, parts, written
        self.dtype: np.dtype[Any] = tensors[0].param.dtype
        self.rows = range(len(tensors))
        self._buffered = [tensor for tensor in tensors if tensor.flat_param is not tensor.param]
        self.copies_back = [partial(setitem, t.param, ..., t.flat_param) for t in self._buffered]
        sizes = np.array([tensor.param.size for tensor in tensors])
        self.table = np.zeros((len(tensors), kernels.COLUMNS), np.int64)
        self.table[:, kernels.PARAM] = [address_of(tensor.flat_param) for tensor in tensors]
        self.table[:, kernels.SIZE] = sizes
        self._grad_addresses = self.table[:, kernels.GRAD].data
        # The state of each tensor starts on a boundary that the widest load accepts.
        padded = -(-sizes // kernels.LANES) * kernels.LANES
        firsts = np.cumsum(padded) - padded
        columns = (kernels.MOMENTUM, kernels.SQUARES, kernels.ENVELOPE)
        for name, kept, column in zip(Parts._fields, parts, columns, strict=True):
            if kept:
                flat = _zeros(tensors[0].param, int(padded.sum()), column)
                self.table[:, column] = address_of(flat) + firsts * self.dtype.itemsize
                for tensor, first in zip(tensors, firsts.tolist(), strict=True):
                    tensor.state[name] = tensor.shaped(flat[first : first + tensor.param.size])

    @abstractmethod
    def _note_addresses(self, grads: list[Any]) -> None:
        """Check the gradients, and put the addresses of their flat forms in the table."""

    @abstractmethod
    def peak(self, column: int, rows: range) -> float:
        """The largest magnitude in a column, or NaN."""

    @abstractmethod
    def trial(self, c: Coefficients, rows: range) -> float:
        """gauge²·Σ d²/H of a step that is not written, or NaN if it would spoil anything."""

    def bind(self, grads: list[Any]) -> None:
        """Point the table at the gradients. The caller keeps them alive."""
        self._note_addresses(grads)
        # A gradient that is a view of a parameter would change while it is being read.
        itemsize, row = self.dtype.itemsize, -1
        while (row := kernels.next_shared_grad(self.table, row, itemsize, *self._written)) >= 0:
            tensor = self.tensors[row]
            self._grad_addresses[row] = address_of(tensor.buffered_grad(grads[tensor.index]))
        for tensor in self._buffered:
            tensor.flat_param[...] = tensor.param

    def write_back(self) -> None:
        at_once(self.copies_back)


def _zeros(like: Array, size: int, column: int) -> Array:
    """Large arrays all start at one place in a page, and would compete for the same cache sets."""
    if size * like.itemsize < _LARGE_BYTES:
        return namespace(like).zeros(size, like.dtype)  # type: ignore[no-any-return]
    room: Array = namespace(like).zeros(size + _PAGE // like.itemsize, like.dtype)
    skipped = (column * _STAGGER - address_of(room)) % _PAGE // like.itemsize
    return room[skipped : skipped + size]


def by_dtype(tensors: list[Tensor]) -> list[list[Tensor]]:
    dtypes = dict.fromkeys(tensor.param.dtype for tensor in tensors)
    return [[tensor for tensor in tensors if tensor.param.dtype == dtype] for dtype in dtypes]


def written_ranges(tensors: list[Tensor]) -> tuple[Array, Array]:
    """Where the kernels write parameters: the sorted starts and stops."""
    spans = sorted(byte_bounds(layout_of(t.flat_param)) for t in tensors if t.param.size)
    starts, stops = np.array(spans, np.int64).reshape(-1, 2).T.copy()
    return starts, stops


def address_of(array: Array) -> int:
    return host_address(layout_of(array))

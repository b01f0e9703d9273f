"""Inner products of rows, kept from one Newton step to the next, whose rows are mostly the same."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dgemm, dsyrk

from majorant._checks import Array
from majorant._jit import kernel

_ROOM = 1.5


class Products:
    def __init__(self, count: int) -> None:
        self._slots = np.full(count, -1)
        self._owners, self._table = np.empty(0, np.intp), np.empty((0, 0))
        self._block = self._table

    def of(self, dense: Callable[[Array], Array], rows: Array) -> Array:
        """The upper triangle of the matrix of x_i·x_j."""
        new = rows[self._slots[rows] < 0]
        if len(rows) > len(self._owners) or 2 * len(new) > len(rows):
            self._start_over(rows, dense(rows))
        elif len(new):
            self._add(new, dense(new), self._slots[rows])
        return _gathered(self._table, self._slots[rows])

    def _start_over(self, rows: Array, block: Array) -> None:
        count, room = len(rows), int(_ROOM * len(rows))
        self._slots[self._owners[self._owners >= 0]] = -1
        self._slots[rows], self._owners = np.arange(count), np.r_[rows, np.full(room - count, -1)]
        self._table, self._block = np.empty((room, room)), np.zeros((room, block.shape[1]))
        self._block[:count] = block
        half = dsyrk(1.0, block.T, trans=True)
        self._table[:count, :count] = half + np.triu(half, 1).T

    def _add(self, new: Array, block: Array, in_use: Array) -> None:
        spare = np.ones(len(self._owners), bool)
        spare[in_use[in_use >= 0]] = False
        slots = np.flatnonzero(spare)
        slots = slots[np.argsort(self._owners[slots] >= 0, kind="stable")[: len(new)]]
        self._slots[self._owners[slots][self._owners[slots] >= 0]] = -1
        self._owners[slots], self._slots[new] = new, slots
        self._block[slots] = block
        columns = dgemm(1.0, self._block.T, block.T, trans_a=True)
        self._table[slots], self._table[:, slots] = columns.T, columns


@kernel
def _gathered(table: Array, slots: Array) -> Array:
    result = np.zeros((len(slots), len(slots)))
    for i in range(len(slots)):
        source, line = table[slots[i]], result[i]
        for j in range(np.uint64(i), np.uint64(len(slots))):
            line[j] = source[np.uint64(slots[j])]
    return result

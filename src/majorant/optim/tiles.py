"""Cuts tensors into the blocks of a dense preconditioner, and refuses blocks that cannot fit."""

import bisect
import itertools
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from majorant._arrays import on_device, widened, write_back
from majorant._checks import Array

# float64 matrices of each basis's size: the state twice over, and what a step needs beside it.
_COPIES = 12
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class Tiles(NamedTuple):
    """The blocks of one size in a tensor that is viewed as a matrix."""

    tensor: int
    matrix: tuple[int, int]
    rows: slice
    columns: slice
    grid: tuple[int, int]
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.grid[0] * self.grid[1], self.height, self.width

    def cut(self, tensor: Array) -> Array:
        """A float64 copy, shaped (blocks, height, width)."""
        view = self._view(tensor.reshape(self.matrix))
        return widened(view).astype(np.float64, "C").reshape(self.shape)

    def paste(self, blocks: Array, tensor: Array) -> None:
        """`tensor` is C-contiguous."""
        view = self._view(tensor.reshape(self.matrix))
        write_back(blocks.reshape(*self.grid, *self.shape[1:]), view)

    def _view(self, matrix: Array) -> Array:
        split = (self.grid[0], self.height, self.grid[1], self.width)
        return matrix[self.rows, self.columns].reshape(split).swapaxes(1, 2)


def tiled(matrices: list[tuple[int, int]], block_size: int | None) -> list[Tiles]:
    """Blocks of `block_size` along both axes, and smaller ones for what is left over."""

    def runs(length: int) -> list[tuple[slice, int, int]]:
        size = min(block_size or length, length)
        whole, rest = divmod(length, size)
        parts = [(slice(0, length - rest), whole, size), (slice(length - rest, length), 1, rest)]
        return parts if rest else parts[:1]

    return [
        Tiles(index, matrix, rows, columns, (down, across), height, width)
        for index, matrix in enumerate(matrices)
        if 0 not in matrix
        for (rows, down, height), (columns, across, width) in itertools.product(*map(runs, matrix))
    ]


def require_memory(matrices: list[tuple[int, int]], block_size: int | None, memory: float) -> None:
    def needed(size: int | None) -> int:
        shapes = (tiles.shape for tiles in tiled(matrices, size))
        return 8 * _COPIES * sum(n * (height**2 + width**2) for n, height, width in shapes)

    if needed(block_size) > memory:
        # Half of the memory is left for everything else.
        powers = [2**k for k in range(max(map(max, matrices)).bit_length())]
        fitting = bisect.bisect_right(powers, memory / 2, key=needed)
        remedy = f"block_size={powers[fitting - 1]} would fit" if fitting else "use a diagonal one"
        raise ValueError(
            f"this preconditioner needs {needed(block_size) / 2**30:,.1f} GiB of memory, "
            f"and there are {memory / 2**30:,.1f} GiB; {remedy}"
        )


def memory_beside(param: Any) -> float:
    """A GPU's memory, or the machine's or its container's. If unknown, allocation will say."""
    if on_device(param):
        return float(param.device.mem_info[1])
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # No such file, or "max".
            limits.append(int(Path(path).read_text()))
    return min(limits)

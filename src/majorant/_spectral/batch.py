"""Shares a batch of matrices among the threads."""

from typing import Any

import numpy as np
from numba.np.numpy_support import carray

from majorant._checks import Array
from majorant._intrinsics import pointer
from majorant._jit import inlined
from majorant._team import TEAM

_MATRICES, _PARTS, _LARGEST, _ORDER, _EXTRAS = range(5)
# A thread is worth waking for this many entries. Larger matrices use the threads of BLAS.
_GRAIN, _LARGEST_SHARED = 2**10, 128
_NO_NUMBERS = np.zeros(0)


def reduce(
    task: Any, matrices: Array, to_parts: bool, extras: tuple[int, ...] = ()
) -> Array | None:
    """The positive parts or the largest eigenvalues, or None if the task reports a failure."""
    d = matrices.shape[-1]
    matrices, count = (
        np.require(matrices, matrices.dtype.type, ["C", "A"]),
        matrices.size // (d * d),
    )
    result = np.empty_like(matrices) if to_parts else np.empty(matrices.shape[:-2])
    outputs = (result.ctypes.data, 0) if to_parts else (0, result.ctypes.data)
    table = np.array([matrices.ctypes.data, *outputs, d, *extras], np.int64)
    grain = 1 + (_GRAIN // (d * d) if d <= _LARGEST_SHARED else count)
    failed, _ = TEAM.run(task.address, table, _NO_NUMBERS, 0, count, grain)
    return None if failed else result


@inlined
def share(addresses: Any, size: int, start: int, stop: int, real: Any) -> Any:
    """A task's matrices, room for the one result that is wanted, and the extras."""
    table = carray(addresses, size, np.int64)
    d, to_parts = table[_ORDER], table[_PARTS] != 0
    matrices = carray(pointer((table[_MATRICES],)), (stop, d, d), real)[start:]
    parts = carray(pointer((table[_PARTS],)), (stop if to_parts else 0, d, d), real)[start:]
    largest = carray(pointer((table[_LARGEST],)), 0 if to_parts else stop, np.float64)[start:]
    return matrices, parts, largest, table[_EXTRAS:]

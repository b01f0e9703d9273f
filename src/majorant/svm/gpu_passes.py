"""The formulas of `multipliers.py` on a GPU, each in one launch and with one wait.

A loop takes every `stride`-th row from `first`, and returns two sums.
"""

import sys
from functools import cache
from typing import Any

import numpy as np
from numba import types

from majorant._checks import Array
from majorant._cuda import Kernel, cuda, device_kernel
from majorant._jit import portable
from majorant.svm.multipliers import bent, lost, moved

# Enough threads to fill a large GPU.
THREADS, MOST_BLOCKS = 256, 512


@portable
def move(
    first: int, stride: int, count: int, step: float, pushes: Any, unclipped: Any, alpha: Any,
    center: Any, change: Any, y: Any, lower: Any, upper: Any, penalties: Any,
) -> tuple[float, float]:  # fmt: skip
    total = 0.0
    for i in range(first, count, stride):
        unclipped[i], alpha[i], pushes[i], distance = moved(
            unclipped[i], alpha[i], center[i], change[i], step, y[i], lower[i], upper[i],
            penalties[i],
        )  # fmt: skip
        total += distance
    return total, 0.0


@portable
def derivatives(
    first: int, stride: int, count: int, step: float, unclipped: Any, change: Any, lower: Any,
    upper: Any, penalties: Any,
) -> tuple[float, float]:  # fmt: skip
    rises = bends = 0.0
    for i in range(first, count, stride):
        rise, bend = bent(step, unclipped[i], change[i], lower[i], upper[i], penalties[i])
        rises, bends = rises + rise, bends + bend
    return rises, bends


@portable
def loss(
    first: int, stride: int, count: int, error: float, near: float, residuals: Any, lower: Any,
    upper: Any,
) -> tuple[float, float]:  # fmt: skip
    losses = doubts = 0.0
    for i in range(first, count, stride):
        part, doubt = lost(residuals[i], lower[i], upper[i], error, near)
        losses, doubts = losses + part, doubts + doubt
    return losses, doubts


def run(loop: Any, numbers: tuple[float, ...], *vectors: Array) -> tuple[float, float]:
    like: Any = vectors[0]
    # The kernel gets nothing but their addresses.
    assert all(v.shape == like.shape and v.dtype == float and v.flags.c_contiguous for v in vectors)
    blocks = min(len(like) // THREADS + 1, MOST_BLOCKS)
    sums = sys.modules["cupy"].empty((2, blocks * THREADS))
    kernel = _kernel(like.data.device_id, loop, len(numbers), len(vectors))
    kernel((blocks,), (THREADS,), (sums, len(like), *map(float, numbers), *vectors))
    first, second = sums.sum(axis=1).tolist()
    return first, second


def signature(numbers: int, vectors: int) -> tuple[Any, ...]:
    real, vector = types.float64, types.CPointer(types.float64)
    return vector, types.Tuple([types.int64, *[real] * numbers, *[vector] * vectors])


def kernel_function(loop: Any) -> Any:
    def kernel(sums: Any, operands: Any) -> None:
        thread, threads = np.int64(cuda.grid(1)), np.int64(cuda.gridsize(1))
        sums[thread], sums[threads + thread] = loop(thread, threads, *operands)

    return kernel


@cache
def _kernel(device_id: int, loop: Any, numbers: int, vectors: int) -> Kernel:
    return device_kernel(kernel_function(loop), signature(numbers, vectors), loop.__name__)

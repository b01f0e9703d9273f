"""CUDA kernels over a table of tensors, made from the same rule as the CPU's loops.

Each tensor is cut into chunks, which are numbered through the whole table, and the blocks take
every so many of them. A thread handles `LANES` neighbouring elements at a time.

Each thread also finds a largest value and a sum. They are reduced in a fixed order, so a run can be
repeated bit for bit, and land in `LAST_TOP` and `LAST_SUM`. With `joins`, they are merged with what
is there. With a `weight` that is not negative, they then go into the totals.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import types

from majorant._cuda import Kernel, carray, cuda, device_kernel
from majorant._intrinsics import load, load_four, store, store_four
from majorant._jit import portable
from majorant.optim.kernels import (
    COLUMNS,
    ENVELOPE,
    FIRST,
    GRAD,
    LANES,
    MOMENTUM,
    PARAM,
    SIZE,
    SQUARES,
    Mode,
)
from majorant.optim.rule import Coefficients, Parts, advance, coefficients_in, energy_of, spoils

THREADS, CHUNK = 256, 2048
# Several full waves on a large GPU, and few enough for one block to add up their results.
MOST_BLOCKS = 2**14

VARIATION, ENERGY, LAST_TOP, LAST_SUM, _FINISHED, PARTIALS = range(6)
SCRATCH_SIZE = PARTIALS + 2 * MOST_BLOCKS

_WIDE_BYTES = 16


@cache
def sweep_kernel(device_id: int, dtype: np.dtype[Any], parts: Parts, mode: Mode) -> Kernel:
    """A loaded kernel belongs to one device, which has to be the current one."""
    function = sweep_function(dtype, parts, mode)
    return device_kernel(function, signature(dtype), dtype, mode, *map(int, parts))


@cache
def peak_kernel(device_id: int, dtype: np.dtype[Any], column: int) -> Kernel:
    return device_kernel(peak_function(dtype, column), signature(dtype), dtype, "peak", column)


def signature(dtype: np.dtype[Any]) -> tuple[Any, ...]:
    numbers = types.UniTuple(getattr(types, dtype.name), len(Coefficients._fields))
    word, real = types.int64, types.float64
    return word, word, word, word, types.CPointer(real), word, real, numbers


def sweep_function(dtype: np.dtype[Any], parts: Parts, mode: Mode) -> Any:
    """The results are those of `kernels.sweep_task`."""
    real, size = dtype.type, dtype.itemsize
    has_momentum, has_squares, has_envelope = parts
    summing, trial = mode != "plain", mode == "trial"

    @portable
    def lane(c: Any, p: Any, g: Any, m: Any, v: Any, h: Any, i: int, count: int) -> Any:
        param, momentum, square, height, rise, direction, scaled = advance(
            has_momentum, has_squares, has_envelope, c, p[i], g[i], m[i], v[i], h[i]
        )
        top, term = real(0), 0.0
        if summing and i < count:
            top, term = rise, energy_of(c, direction, scaled)
            if trial and spoils(p[i], param, scaled, height):
                term = math.nan
        return param, momentum, square, height, top, term

    @portable
    def visit(row: int, first: int, count: int, numbers: Any) -> Any:
        c, offset, zero = coefficients_in(real, numbers), first * size, real(0)
        at_p, at_m = _cell(row, PARAM) + offset, _cell(row, MOMENTUM) + offset
        at_v, at_h = _cell(row, SQUARES) + offset, _cell(row, ENVELOPE) + offset
        p, g = _read(at_p, count, size, zero), _read(_cell(row, GRAD) + offset, count, size, zero)
        m = _read(at_m, count, size, zero) if has_momentum else (zero, zero, zero, zero)
        v = _read(at_v, count, size, zero) if has_squares else (zero, zero, zero, zero)
        h = _read(at_h, count, size, zero) if has_envelope else (zero, zero, zero, zero)
        w, x = lane(c, p, g, m, v, h, 0, count), lane(c, p, g, m, v, h, 1, count)
        y, z = lane(c, p, g, m, v, h, 2, count), lane(c, p, g, m, v, h, 3, count)
        if not trial:
            _write(at_p, count, size, (w[0], x[0], y[0], z[0]))
            if has_momentum:
                _write(at_m, count, size, (w[1], x[1], y[1], z[1]))
            if has_squares:
                _write(at_v, count, size, (w[2], x[2], y[2], z[2]))
            if has_envelope:
                _write(at_h, count, size, (w[3], x[3], y[3], z[3]))
        return max(max(w[4], x[4]), max(y[4], z[4])), (w[5] + x[5]) + (y[5] + z[5])

    return _kernel(visit, real, summing)


def peak_function(dtype: np.dtype[Any], column: int) -> Any:
    """The results are the largest magnitude in a column, and a sum that is NaN if one is."""
    real, size = dtype.type, dtype.itemsize

    @portable
    def visit(row: int, first: int, count: int, _numbers: Any) -> Any:
        w, x, y, z = _read(_cell(row, column) + first * size, count, size, real(0))
        top = max(max(abs(w), abs(x)), max(abs(y), abs(z)))
        return top, np.float64((abs(w) + abs(x)) + (abs(y) + abs(z)))

    return _kernel(visit, real, True)


def _kernel(visit: Any, real: Any, summing: bool) -> Any:
    threads = THREADS

    @portable
    def work(table: int, rows: int, chunk: Any, stop: int, blocks: Any, thread: Any, c: Any) -> Any:
        top, total = real(0), np.float64(0)
        while chunk < stop:
            row = _row_of(table, rows, chunk)
            first = (chunk - _cell(row, FIRST)) * CHUNK
            end = min(first + CHUNK, _cell(row, SIZE))
            first += thread * LANES
            while first < end:
                largest, part = visit(row, first, end - first, c)
                if summing:
                    top, total = max(top, largest), total + part
                first += threads * LANES
            chunk += blocks
        return top, total

    def kernel(
        table: int, rows: int, start: int, stop: int, scratch: Any, joins: int, weight: float,
        c: Any,
    ) -> None:  # fmt: skip
        thread, block = np.int64(cuda.threadIdx.x), np.int64(cuda.blockIdx.x)
        blocks = np.int64(cuda.gridDim.x)
        largest, total = work(table, rows, start + block, stop, blocks, thread, c)
        if not summing:
            return
        out = carray(scratch, SCRATCH_SIZE)
        top, shared = np.float64(largest), cuda.shared.array((3, threads), np.float64)
        # Each block reduces its threads. Then the last one to finish reduces the blocks.
        for over_blocks in range(2):
            shared[0, thread], shared[1, thread], half = top, total, threads // 2
            cuda.syncthreads()
            while half:
                if thread < half:
                    shared[0, thread] = max(shared[0, thread], shared[0, thread + half])
                    shared[1, thread] += shared[1, thread + half]
                cuda.syncthreads()
                half //= 2
            if over_blocks:
                break
            if thread == 0:
                out[PARTIALS + block], out[PARTIALS + blocks + block] = shared[0, 0], shared[1, 0]
                cuda.threadfence()
                shared[2, 0] = cuda.atomic.add(out, _FINISHED, 1.0)
            cuda.syncthreads()
            if shared[2, 0] != blocks - 1:
                return
            cuda.threadfence()
            top = total = np.float64(0)
            for other in range(thread, blocks, threads):
                top, total = max(top, out[PARTIALS + other]), total + out[PARTIALS + blocks + other]
        if thread == 0:
            top, total, out[_FINISHED] = shared[0, 0], shared[1, 0], 0.0
            if joins:
                top, total = max(top, out[LAST_TOP]), total + out[LAST_SUM]
            out[LAST_TOP], out[LAST_SUM] = top, total
            if weight >= 0:
                out[VARIATION] += top
                out[ENERGY] += weight * (weight * total)

    return kernel


@portable
def _cell(row: int, column: int) -> int:
    """`row` is the address of a row of the table."""
    return int(load(row + 8 * column, np.int64(0)))


@portable
def _row_of(table: int, rows: int, chunk: int) -> int:
    """The last row that starts at or before the chunk, which passes over empty tensors."""
    low, high = 0, rows
    while high - low > 1:
        middle = (low + high) >> 1
        if _cell(table + 8 * COLUMNS * middle, FIRST) <= chunk:
            low = middle
        else:
            high = middle
    return table + 8 * COLUMNS * low


@portable
def _read(address: int, count: int, size: int, zero: Any) -> Any:
    if count >= LANES and not address & (_WIDE_BYTES - 1):
        return load_four(address, zero)
    return (
        load(address, zero),
        load(address + size, zero) if count > 1 else zero,
        load(address + 2 * size, zero) if count > 2 else zero,
        load(address + 3 * size, zero) if count > 3 else zero,
    )


@portable
def _write(address: int, count: int, size: int, values: Any) -> None:
    if count >= LANES and not address & (_WIDE_BYTES - 1):
        store_four(address, values)
    else:
        store(address, values[0])
        if count > 1:
            store(address + size, values[1])
        if count > 2:
            store(address + 2 * size, values[2])
        if count > 3:
            store(address + 3 * size, values[3])

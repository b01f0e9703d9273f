"""CPU loops over a table of tensors.

A table has one row of addresses per tensor, so one call covers a whole list. The elements of the
tensors are numbered consecutively, and each call handles a range of those numbers.
"""

import math
from functools import cache
from typing import Any, Literal

import numpy as np
from numba.np.numpy_support import carray

from majorant._checks import Array
from majorant._intrinsics import TASK_SIGNATURE, add_in_any_order, pointer, stack_words
from majorant._jit import callback, inlined, kernel
from majorant.optim.rule import Coefficients, Parts, advance, coefficients_in, energy_of, spoils

COLUMNS = 7
PARAM, GRAD, MOMENTUM, SQUARES, ENVELOPE, FIRST, SIZE = range(COLUMNS)

LANES = 4
"""The elements in one wide load on a GPU."""

type Mode = Literal["plain", "tracked", "trial"]

_COEFFICIENTS = len(Coefficients._fields)
# The energy is summed in float64. In the loop of the rule, that would halve the width of float32's
# vectors, so it has a loop of its own after each block.
_BLOCK = 1024


@cache
def sweep_task(dtype: np.dtype[Any], parts: Parts, mode: Mode) -> Any:
    """Return the task that applies the rule, given the coefficients of a step.

    Its results are [max H_t − H_{t−1}]₊ and Σ gauge²·d²/H_t, which a "plain" sweep skips. A "trial"
    writes nothing, and its sum is NaN if the step would make anything non-finite.
    """
    real, bits = dtype.type, np.dtype(f"i{dtype.itemsize}").type
    has_momentum, has_squares, has_envelope = parts
    summed, trial = mode != "plain", mode == "trial"

    def sweep(addresses: Any, rows: int, numbers: Any, start: int, stop: int, out: Any) -> None:
        table, results = carray(addresses, (rows, COLUMNS), np.int64), carray(out, 2, np.float64)
        c, zero = coefficients_in(real, carray(numbers, _COEFFICIENTS, np.float64)), real(0)
        rise_bits, energy = bits(0), 0.0
        directions = carray(stack_words((_BLOCK,)), _BLOCK, real)
        scaleds = carray(stack_words((_BLOCK,)), _BLOCK, real)
        for row in range(rows):
            begin = max(start, table[row, FIRST])
            end = min(stop, table[row, FIRST] + table[row, SIZE])
            for block in range(-((begin - end) // _BLOCK) if summed else 1):
                first = begin + block * _BLOCK
                last = min(end, first + _BLOCK) if summed else stop
                params = _piece(table, row, PARAM, first, last, real)
                grads = _piece(table, row, GRAD, first, last, real)
                momenta = _piece(table, row, MOMENTUM, first, last, real)
                squares = _piece(table, row, SQUARES, first, last, real)
                heights = _piece(table, row, ENVELOPE, first, last, real)
                for i in range(len(params)):
                    param, momentum, square, height, rise, direction, scaled = advance(
                        has_momentum,
                        has_squares,
                        has_envelope,
                        c,
                        params[i],
                        grads[i],
                        momenta[i] if has_momentum else zero,
                        squares[i] if has_squares else zero,
                        heights[i] if has_envelope else zero,
                    )
                    if trial:
                        if spoils(params[i], param, scaled, height):
                            results[0], results[1] = 0.0, math.nan
                            return
                    else:
                        params[i] = param
                        if has_momentum:
                            momenta[i] = momentum
                        if has_squares:
                            squares[i] = square
                        if has_envelope:
                            heights[i] = height
                    if summed:
                        # Positive floats order as their bits do, and an integer maximum vectorises.
                        rise_bits = max(rise_bits, real(rise).view(bits))
                        directions[i], scaleds[i] = direction, scaled
                for i in range(len(params) if summed else 0):
                    energy = add_in_any_order((energy, energy_of(c, directions[i], scaleds[i])))
        results[0], results[1] = bits(rise_bits).view(real), energy

    return callback(sweep, TASK_SIGNATURE, dtype, mode, *map(int, parts))


@cache
def peak_task(dtype: np.dtype[Any], column: int) -> Any:
    """Return the task that finds the largest magnitude in a column, as both of its results.

    The second is summed over threads, so it keeps a NaN that a maximum could drop.
    """
    real, bits = dtype.type, np.dtype(f"i{dtype.itemsize}").type
    magnitude = int(np.iinfo(bits).max)

    def peak(addresses: Any, rows: int, _numbers: Any, start: int, stop: int, out: Any) -> None:
        table, results = carray(addresses, (rows, COLUMNS), np.int64), carray(out, 2, np.float64)
        largest = bits(0)
        for row in range(rows):
            values = _piece(table, row, column, start, stop, bits)
            for i in range(len(values)):
                largest = max(largest, bits(values[i] & magnitude))
        results[0] = results[1] = bits(largest).view(real)

    return callback(peak, TASK_SIGNATURE, dtype, column)


@kernel
def next_shared_grad(table: Array, after: int, itemsize: int, starts: Array, stops: Array) -> int:
    """Return the next row whose gradient meets one of the sorted address ranges, or −1."""
    for row in range(after + 1, len(table)):
        start = table[row, GRAD]
        candidate = np.searchsorted(stops, start, side="right")
        if candidate < len(stops) and starts[candidate] < start + table[row, SIZE] * itemsize:
            return row
    return -1


@inlined
def _piece(table: Array, row: int, column: int, start: int, stop: int, dtype: Any) -> Any:
    """The part of one tensor that falls in the range."""
    whole = carray(pointer((table[row, column],)), table[row, SIZE], dtype)
    return whole[max(start - table[row, FIRST], 0) : max(stop - table[row, FIRST], 0)]

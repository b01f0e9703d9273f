"""The update of one coordinate, which every diagonal optimizer shares.

This is scalar code with no constants of its own, so it stays in the precision of its arguments
and compiles unchanged into a CPU loop or a CUDA kernel.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from majorant._jit import inlined


class Parts(NamedTuple):
    """Which state an optimizer keeps. A kernel is compiled for each combination."""

    momentum: bool
    squares: bool
    envelope: bool


class Coefficients(NamedTuple):
    """The numbers of one step."""

    rate: float
    shrink: float  # 1 − ηλ for decoupled decay, otherwise 1
    penalty: float  # λ for coupled decay, otherwise 0
    momentum_decay: float
    momentum_gain: float
    momentum_scale: float  # bias correction
    square_decay: float
    square_gain: float
    root_scale: float  # H_t = root_scale·√v + floor
    floor: float
    last_root_scale: float  # the same two for H_{t−1}, both zero at the first step
    last_floor: float
    gauge: float  # a tracked step sums gauge²·d²/H: η for the energy, or 1 for q_t


@inlined
def advance(
    has_momentum: bool,
    has_squares: bool,
    has_envelope: bool,
    c: Coefficients,
    param: float,
    grad: float,
    momentum: float,
    square: float,
    envelope: float,
) -> tuple[float, float, float, float, float, float, float]:
    """Return the new θ, m, v and H_t, then H_t − H_{t−1}, the direction d and d/H_t."""
    if c.penalty:
        grad = grad + c.penalty * param

    direction = grad
    if has_momentum:
        momentum = c.momentum_decay * momentum + c.momentum_gain * grad
        direction = c.momentum_scale * momentum

    height, last_height, scaled = c.floor, c.last_floor, direction
    if has_squares:
        # H_{t−1} comes from the old state, bit for bit, so tracking needs no memory of its own.
        last_height = c.last_root_scale * math.sqrt(square) + c.last_floor
        square = c.square_decay * square + c.square_gain * grad * grad
        height = c.root_scale * math.sqrt(square) + c.floor
        if has_envelope:
            last_height = envelope
            if height < envelope:
                height = envelope
        scaled = direction / height

    param = c.shrink * param - c.rate * scaled
    return param, momentum, square, height, height - last_height, direction, scaled


@inlined
def coefficients_in(real: Any, k: Any) -> Coefficients:
    return Coefficients(
        real(k[0]), real(k[1]), real(k[2]), real(k[3]), real(k[4]), real(k[5]), real(k[6]),
        real(k[7]), real(k[8]), real(k[9]), real(k[10]), real(k[11]), real(k[12]),
    )  # fmt: skip


@inlined
def energy_of(c: Coefficients, direction: float, scaled: float) -> float:
    """In float64, since the square of a float32 may not be one."""
    gauge = np.float64(c.gauge)
    return (gauge * direction) * (gauge * scaled)


@inlined
def spoils(old_param: float, param: float, scaled: float, height: float) -> bool:
    """Whether the step would make something non-finite."""
    overflowed = math.isfinite(old_param) and not math.isfinite(param)
    return overflowed or not (math.isfinite(scaled) and math.isfinite(height))

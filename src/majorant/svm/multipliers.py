"""Passes over the residuals r_i and the multipliers a_i = clip(α_i + σ_i r_i, lower_i, upper_i).

Each formula is written for one row. The CPU runs it in a loop here, and a GPU in `gpu_passes.py`.
"""

from typing import Any

import numpy as np

from majorant._arrays import on_device
from majorant._checks import Array
from majorant._intrinsics import add_in_any_order
from majorant._jit import generic_kernel, inlined, kernel
from majorant._loading import module

_BLOCK = 2048


def move(
    unclipped: Array, alpha: Array, center: Array, change: Array, step: float, *rows: Array
) -> tuple[Array, Array, float]:
    """Raise the margins by step·change. Return y_i·Δa_i, the free rows and Σ (a_i − α_i)²/σ_i.

    `rows` are y, lower, upper and σ. `unclipped` and `alpha` are updated in place.
    """
    if not on_device(alpha):
        return _move(unclipped, alpha, center, change, step, *rows)
    pushes = np.empty_like(alpha)
    distance, _ = _on_gpu("move", (step,), pushes, unclipped, alpha, center, change, *rows)
    return pushes, np.flatnonzero(alpha == unclipped), distance


def derivatives(step: float, *line: Array) -> tuple[float, float]:
    """How much the loss's slope has risen after `step`, and its curvature there.

    `line` is the unclipped multipliers, the change of the margins, lower, upper and σ.
    """
    if not on_device(line[0]):
        return _derivatives(step, *line)
    return _on_gpu("derivatives", (step,), *line)


def loss(
    residuals: Array, lower: Array, upper: Array, error: float, near: float
) -> tuple[float, float]:
    """Σ max(lower_i·r_i, upper_i·r_i), and what an `error` could add where |r_i| < `near`."""
    if not on_device(residuals):
        return _loss(residuals, lower, upper, error, near)
    return _on_gpu("loss", (error, near), residuals, lower, upper)


def _on_gpu(name: str, numbers: tuple[float, ...], *vectors: Array) -> tuple[float, float]:
    passes = module("majorant.svm.gpu_passes")
    sums: tuple[float, float] = passes.run(getattr(passes, name), numbers, *vectors)
    return sums


@inlined
def lost(r: Any, lower: Any, upper: Any, error: float, near: float) -> Any:
    loss = np.maximum(lower * r, upper * r)
    worst = np.maximum(lower * (r - error), upper * (r + error))
    return loss, (worst - loss) * (abs(r) < near)


@generic_kernel
def _loss(
    residuals: Array, lower: Array, upper: Array, error: float, near: float
) -> tuple[float, float]:
    total = doubt = 0.0
    # Summed in blocks, so that the rounding does not grow with the number of rows.
    for start in range(0, len(residuals), _BLOCK):
        r, low, high = residuals[start : start + _BLOCK], lower[start:], upper[start:]
        part = 0.0
        for i in range(len(r)):
            row_loss, hidden = lost(r[i], low[i], high[i], error, near)
            part, doubt = add_in_any_order((part, row_loss)), add_in_any_order((doubt, hidden))
        total += part
    return total, doubt


@inlined
def moved(
    unclipped: Any, alpha: Any, center: Any, change: Any, step: float, y: Any, lower: Any,
    upper: Any, penalty: Any,
) -> Any:  # fmt: skip
    there = unclipped - step * penalty * change
    new = np.minimum(np.maximum(there, lower), upper)
    return there, new, y * (new - alpha), (new - center) ** 2 / penalty


@inlined
def bent(step: float, unclipped: Any, change: Any, lower: Any, upper: Any, penalty: Any) -> Any:
    speed = penalty * change
    there = unclipped - step * speed
    before = np.minimum(np.maximum(unclipped, lower), upper)
    after = np.minimum(np.maximum(there, lower), upper)
    return change * (before - after), speed * change * (after == there)


@kernel
def _move(
    unclipped: Array, alpha: Array, center: Array, change: Array, step: float, y: Array,
    lower: Array, upper: Array, penalties: Array,
) -> tuple[Array, Array, float]:  # fmt: skip
    pushes, total = np.empty(len(y)), 0.0
    for i in range(len(y)):
        unclipped[i], alpha[i], pushes[i], distance = moved(
            unclipped[i], alpha[i], center[i], change[i], step, y[i], lower[i], upper[i],
            penalties[i],
        )  # fmt: skip
        total = add_in_any_order((total, distance))
    free, count = np.empty(len(y), np.intp), 0
    for i in range(len(y)):
        free[count] = i
        count += alpha[i] == unclipped[i]
    return pushes, free[:count], total


@kernel
def _derivatives(
    step: float, unclipped: Array, change: Array, lower: Array, upper: Array, penalties: Array
) -> tuple[float, float]:
    first = second = 0.0
    for i in range(len(change)):
        rise, bend = bent(step, unclipped[i], change[i], lower[i], upper[i], penalties[i])
        first, second = add_in_any_order((first, rise)), add_in_any_order((second, bend))
    return first, second

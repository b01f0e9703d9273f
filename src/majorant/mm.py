"""Majorization-minimization: lower an objective by lowering surrogates that lie above it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from majorant._checks import Array, count, number

__all__ = ["AscentError", "Result", "Surrogate", "minimize"]


# A rise of this many machine epsilons, relative to the objective's terms, passes for rounding.
_ROUNDING = 2**10


class AscentError(ArithmeticError):
    """A step raised the objective, which a true surrogate and a true descent step cannot do."""


@dataclass(frozen=True)
class Surrogate[Point]:
    """g(·; v): equal to the objective at v, and nowhere below it."""

    value: Callable[[Point], float]
    minimize: Callable[[], Point]
    """Returns a new point where `value` is at most what it is at v. It need not be the best."""


@dataclass(frozen=True)
class Result[Point]:
    point: Point
    history: Array
    """The objective at the start and after each step."""
    converged: bool
    """False if the run stopped at `max_steps`."""


def minimize[Point](
    objective: Callable[[Point], float],
    majorize: Callable[[Point], Surrogate[Point] | None],
    start: Point,
    *,
    tol: float | None = 1e-10,
    max_steps: int = 1000,
    scale: float = 1.0,
    on_step: Callable[[Point], object] | None = None,
) -> Result[Point]:
    """Build the surrogate at the current point, minimise it, and repeat.

    The run converges when `majorize` returns None, or when a step lowers the objective by at most
    `tol` times its size; `tol=None` leaves only the first rule. `on_step` sees each new point.

    A rise beyond rounding raises `AscentError`. Rounding is measured against the largest
    objective so far, or against `scale`, the size of the objective's terms, if that is larger.
    It is float32's if `start` or the objective's value has that dtype.
    """
    max_steps = count("max_steps", max_steps, at_least=0)
    scale = number("scale", scale, at_least=0)
    if tol is not None:
        tol = number("tol", tol, at_least=0)
    point, first = start, objective(start)
    rounding = relative_rounding(start, first)
    history = [number("the objective at the start", first)]
    while (surrogate := majorize(point)) is not None:
        step, before = len(history), history[-1]
        if step > max_steps:
            return Result(point, np.array(history), converged=False)
        point = surrogate.minimize()
        after = float(objective(point))
        if not math.isfinite(after):
            raise FloatingPointError(f"the objective is {after} after step {step}")
        scale = max(scale, abs(before))
        if after - before > rounding * scale:
            raise _ascent(step, before, after, float(surrogate.value(point)))
        history.append(after)
        if on_step is not None:
            on_step(point)
        if tol is not None and before - after <= tol * abs(before):
            break
    return Result(point, np.array(history), converged=True)


def relative_rounding(*values: object) -> float:
    """The share of an objective's terms that passes for rounding, for these points and values."""
    single = any(getattr(value, "dtype", None) == np.float32 for value in values)
    return _ROUNDING * float(np.finfo(np.float32 if single else np.float64).eps)


def _ascent(step: int, before: float, after: float, bound: float) -> AscentError:
    cause = (
        "so it does not lie above the objective"
        if after - bound > bound - before
        else "so it was not lowered, or it does not touch the objective at the old point"
    )
    return AscentError(
        f"step {step} raised the objective from {before!r} to {after!r}; "
        f"the surrogate is {bound!r} at the new point, {cause}"
    )

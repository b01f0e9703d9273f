"""What a check asserts about a run, and how it is decided."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from majorant_verify.checking.runs import Trace
from majorant_verify.law import Comparison
from majorant_verify.results import Excerpt, Failure
from majorant_verify.tolerance import RESOLVED, SAFETY, Array, Rounded, limits, stands_out

Form = Literal[
    "move", "twin", "copy", "finite", "moved", "outside", "inputs", "dtypes", "H", "rise"
]
"""Which assertion a standalone script makes of a claim."""

LARGEST_DECAY = 0.9999

HALF_ROUNDINGS = 16
"""How often a step may be rounded to half precision where errors must not add up over time."""

_MOST_HIDDEN = 0.1


@dataclass(frozen=True)
class Mismatch:
    failure: Failure
    form: Form | None = None
    """None for an exception."""
    step: int | None = None
    tensor: int = 0
    element: int = 0
    column: int | None = None
    notes: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Claim(Comparison):
    """Two counts, or two sides with a row for each step and a column for each of `places`."""

    form: Form
    places: Array | None = None
    notes: dict[str, Array] = field(default_factory=dict)
    """More numbers that a script needs, shaped as the sides are."""
    blind: bool = False
    """Whether its bounds are so wide that wrong steps would pass."""

    def mismatch(self) -> Mismatch | None:
        """The worst element of the first step that fails."""
        excess, allowed = self.measured()
        if not (failed := ~(excess <= allowed)).any():
            return None
        at: tuple[int, ...] = ()
        if self.places is not None:
            t = int(np.argmax(failed.any(axis=1)))
            share = np.nan_to_num(excess[t] / allowed[t], nan=np.inf)
            at = t, int(np.argmax(np.where(failed[t], share, -1)))
        sides = float(self.left.floats[at]), self.relation, float(self.right.floats[at])
        failure = Failure(self.label, "implementation", *sides, float(allowed[at]))
        if self.places is None:
            return Mismatch(failure, self.form)
        series = np.broadcast_arrays(self.left.floats, self.right.floats, allowed)
        excerpt = Excerpt.around("step", at[0], *(values[:, at[1]] for values in series))
        failure = replace(failure, excerpt=excerpt)
        notes = {name: float(values[at]) for name, values in self.notes.items()}
        tensor, element, column = map(int, self.places[at[1]])
        return Mismatch(failure, self.form, at[0] + 1, tensor, element, column, notes)


def where(kept: Array, side: Rounded) -> Rounded:
    """The side, with an exact zero wherever nothing can be said."""
    return side.rearranged(lambda array: np.where(kept, array, 0))


def sight(moves: Array, allowed: Array, theta: Array, dtype: str) -> tuple[bool, bool]:
    """Whether a claim about these moves of θ is telling, and whether it is blind.

    A bound hides a move if it is as large, and is more than the rounding of θ or the root of an
    underflow.
    """
    seen, (rounding, underflow, _) = stands_out(moves, allowed), limits(dtype)
    slight = RESOLVED * SAFETY * rounding * abs(theta) + np.sqrt(underflow)
    hidden = np.count_nonzero(~seen & ~(allowed <= slight))
    blind = not np.isfinite(allowed).all() or hidden > _MOST_HIDDEN * seen.size
    return bool(seen.any()), bool(blind)


def none(what: str, found: int | Array, form: Form, places: Array | None = None) -> Claim:
    left = Rounded.of(found, False)
    return Claim(f"{what} = 0", left, "=", Rounded(0 * left.floats), form=form, places=places)


def finite(trace: Trace) -> Claim:
    after = Rounded.of(trace.theta[1:], False)
    anything = Rounded(np.where(np.isfinite(after.floats), after.floats, 0))
    return Claim("θ is finite", after, "=", anything, form="finite", places=trace.places)


def working_dtype(dtype: str) -> np.dtype[np.floating]:
    """Hyperparameters and sums are taken to have single precision at least."""
    return np.dtype(np.float64 if dtype == "float64" else np.float32)


def unit(dtype: str | np.dtype[np.floating]) -> float:
    return limits(dtype).unit


def rounded_to(dtype: Any, after: Rounded, before: Rounded) -> Rounded:
    """θ after a step that was bounded in the working dtype, for parameters of this one."""
    if after.dtype == dtype:
        return after
    moves = abs(after.floats - before.floats)
    return after.computed_in(dtype).stored().widened(HALF_ROUNDINGS * unit(dtype) * moves)


def step_error(dtype: str) -> float:
    """The relative error of a step of an unknown rule, on gradients that make it well-conditioned.

    The largest term in the bound of any known rule is a decay factor's rounding over 1 − β.
    """
    return unit(working_dtype(dtype)) / (1 - LARGEST_DECAY) + HALF_ROUNDINGS * unit(dtype)


def drift(theta: Array, dtype: str) -> Array:
    """How far rounding may have taken each element of an unknown rule's run, after each step."""
    moves, sizes = abs(np.diff(theta, axis=0)), np.maximum(abs(theta[1:]), abs(theta[:-1]))
    return np.asarray(np.cumsum(step_error(dtype) * moves + unit(dtype) * sizes, axis=0))


def agree(label: str, found: Trace, wanted: Array, error: Array, form: Form = "twin") -> Claim:
    """The run is the same as another, for as long as both went on and the other was finite."""
    steps = min(len(found), len(wanted) - 1)
    left, right = (np.asarray(t[1 : steps + 1], np.float64) for t in (found.theta, wanted))
    known = np.isfinite(right + error[:steps])
    sides = where(known, Rounded(left)), where(known, Rounded(right, error[:steps]))
    moves = right - np.asarray(wanted[0], np.float64)
    telling = bool(stands_out(moves, SAFETY * error[:steps]).any())
    return Claim(label, sides[0], "=", sides[1], telling, form=form, places=found.places)

"""The library's bound functions on a walk, each beside the oracle's own."""

from collections.abc import Generator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import majorant as mj
from majorant_verify.law import Comparison, NotApplicable, Sides
from majorant_verify.laws.optim.trajectory import IN_RANGE
from majorant_verify.laws.optim.walk import Step, Walk, monotone_trace
from majorant_verify.oracles import bounds, matrices
from majorant_verify.tolerance import Array, Rounded

type Checked = Generator[Comparison, None, Rounded]
"""Yields the comparison of a library result with the oracle's, and returns the result."""


def radius_of(offsets: Rounded) -> Rounded:
    """The largest length over time, for each path."""
    return (offsets * offsets).sum(-1).max(-1).sqrt()


class Promises:
    """One path of an optimizer has its own record. Others are described to the library."""

    def __init__(self, walk: Walk, weights: Rounded | None = None, led: bool = False) -> None:
        """`led` says that the walk is that of ψ, whose rates are the `weights`."""
        self._walk, self._weights, self._led = walk, weights, led
        self.steps = walk.stacked()
        self._recorded = walk.name is not None and len(walk.theta) == 1
        self._variation = walk.variation(self.steps.H)
        if self._recorded and walk.name == "shampoo":
            self._variation = matrices.trace(self.steps.H[:, -1], False)

    def bound(self, name: str, radius: Rounded, trace: bool = False) -> Checked:
        """The value of `mj.bounds.NAME` for each path."""
        walk, rates, q = self._walk, self.steps.rate, self.steps.q
        size = monotone_trace(self._stored_H(), walk.diagonal) if trace else self._variation
        distance = radius * radius * size
        arguments: dict[str, Any] = {"trace": trace}
        if name == "last_implicit":
            assert self._weights is not None
            defined = bounds.average(distance, self._weights, q)
            arguments["weights"] = None if self._led else self._weights.floats
        elif name == "last_explicit":
            defined = bounds.last_explicit(distance, rates[:-1], q)
        else:
            defined = getattr(bounds, name)(distance, rates, q)
        if not defined.bounded:
            raise NotApplicable(IN_RANGE)

        def computed() -> Array:
            return np.asarray(getattr(mj.bounds, name)(self.run(size), radius.floats, **arguments))

        return (yield from walk.arithmetic.checked(f"bounds.{name}", computed, defined))

    def run(self, trace: Rounded) -> mj.bounds.Run:
        walk, steps = self._walk, self.steps
        if self._recorded:
            run: mj.bounds.Run = walk.subjects[0].run
            return run
        rates, weights = steps.rate.floats, None
        if self._led:
            rates, weights = mj.schedules.rates_from_weights(rates), rates
        q = np.maximum(steps.q.floats, 0)
        return mj.bounds.Run(rates, q, self._library_variation, trace.floats, weights=weights)

    @cached_property
    def _library_variation(self) -> Array:
        return self._walk.library_variation(self.steps.H)

    def _stored_H(self) -> Rounded:
        method = self._walk.method
        return self.steps.H.computed_in(method["H"].dtype) if "H" in method else self.steps.H


class Terms(NamedTuple):
    """Paths are the first axis, and time the second."""

    steps: Step
    phi: Rounded
    offset: Rounded
    """θ_t − φ."""
    regret: Rounded
    """η_t g_t·(θ_t − φ)."""
    progress: Rounded
    """Half of ‖θ_t − φ‖² − ‖θ_{t+1} − φ‖² in the H_t norm."""

    @property
    def ranked(self) -> bool:
        return self.offset.shape[1] >= 3 and self.offset.shape[2] >= 2

    @property
    def rounding(self) -> Array:
        """A proof that adds up the identities inherits the rounding of every step."""
        return np.asarray(self.progress.error.sum(-1))


def terms_of(walk: Walk, steps: Step, phi: Rounded) -> Terms:
    offset, next_offset = steps.before - phi, steps.after - phi
    regret = steps.rate * (steps.direction * offset).sum(-1)
    here, there = (matrices.square_norm(steps.H, x, walk.diagonal) for x in (offset, next_offset))
    return Terms(steps, phi, offset, regret, (here - there) / 2)


def regret_bounds(promises: Promises, terms: Terms, left: Rounded, forms: list[bool]) -> Sides:
    """`left` against the bound with Λ_T (False) or tr(H_T) (True)."""
    for trace in forms:
        bound = yield from promises.bound("regret", radius_of(terms.offset), trace)
        label = f"the regret ≤ (R²{'tr(H_T)' if trace else 'Λ_T'} + Σ η²q)/2"
        telling = terms.offset.shape[1] >= 2
        yield Comparison(label, left, "≤", bound.widened(terms.rounding), telling, terms.ranked)

"""The terms of a run's regret, and the library's bounds on it, each beside the oracle's own."""

from typing import Any

import numpy as np

import majorant as mj
from majorant_verify.law import Checked, Comparison, NotApplicable, Sides
from majorant_verify.laws.optim.sequences import monotone_trace, never_falls
from majorant_verify.laws.optim.trajectory import IN_RANGE, Trajectory
from majorant_verify.oracles import bounds, matrices
from majorant_verify.tolerance import Array, Rounded


def radius_of(offsets: Rounded) -> Rounded:
    """The largest length over time, for each path."""
    return (offsets * offsets).sum(-1).max(-1).sqrt()


def sizes(run: Trajectory) -> dict[str, bool]:
    """What may stand in a bound of this run, with its `trace` argument."""
    return {"Λ_T": False, "tr(H_T)": True} if never_falls(run.method) else {"Λ_T": False}


def checked_bound(
    run: Trajectory, name: str, radius: Rounded, trace: bool = False, w: Rounded | None = None
) -> Checked:
    """`mj.bounds.NAME` for each path. `w` are the weights of `last_implicit`."""
    # One path of an optimizer has its own record. Others are described to the library.
    recorded = run.name is not None and len(run.theta) == 1
    if trace:
        H = run.H if run.name else run.H.computed_in(run.dtype_of_H)
        size = monotone_trace(H, run.diagonal)
    elif recorded and run.name == "shampoo":
        size = matrices.trace(run.H[:, -1], False)
    else:
        size = run.variation
    rates = run.rates[:-1] if name == "last_explicit" else run.rates if w is None else w
    defined = getattr(bounds, name)(radius * radius * size, rates, run.q)
    if not defined.bounded:
        raise NotApplicable(IN_RANGE)

    def computed() -> Array:
        more: dict[str, Any] = {} if w is None or run.last_iterate else {"weights": w.floats}
        record = run.subject.run if recorded else _described(run, size)
        return np.asarray(getattr(mj.bounds, name)(record, radius.floats, trace=trace, **more))

    return (yield from run.arithmetic.checked(f"bounds.{name}", computed, defined))


def _described(run: Trajectory, trace: Rounded) -> mj.bounds.Run:
    rates, weights = run.rates.floats, None
    if run.last_iterate:
        rates, weights = mj.schedules.rates_from_weights(rates), rates
    q = np.maximum(run.q.floats, 0)
    return mj.bounds.Run(rates, q, run.library_variation(), trace.floats, weights=weights)


def confined(run: Trajectory, theta: Rounded) -> Sides:
    """θ is in the run's domain, and each step ends at the nearest point in the H_t norm."""
    assert run.domain is not None
    excess = run.domain.excess(theta.computed_in(run.dtype).stored())
    yield Comparison("how far θ is outside the set ≤ 0", excess, "≤", 0 * excess, False)
    yield Comparison("each step = the nearest point", run.after.exact(), "=", run.expected, False)


class Regret:
    """The terms of a run against φ. Paths are the first axis, and time the second."""

    def __init__(self, run: Trajectory, phi: Rounded) -> None:
        self.run, self.phi, self.offset = run, phi, run.before - phi
        self.linear = run.rates * (run.direction * self.offset).sum(-1)
        """η_t g_t·(θ_t − φ)."""
        here = matrices.square_norm(run.H, self.offset, run.diagonal)
        self.progress = (here - matrices.square_norm(run.H, run.after - phi, run.diagonal)) / 2
        """Half of ‖θ_t − φ‖² − ‖θ_{t+1} − φ‖² in the H_t norm."""
        self.rounding: Array = self.progress.error.sum(-1)
        """A proof that adds up the identities inherits the rounding of every step."""
        _, steps, d = self.offset.shape
        self.telling, self.ranked = steps >= 2, steps >= 3 and d >= 2

    def bounded(self, total: Rounded, by: dict[str, bool]) -> Sides:
        """`total` against the regret bound, with each of some `sizes`."""
        for size, trace in by.items():
            bound = yield from checked_bound(self.run, "regret", radius_of(self.offset), trace)
            label, bound = f"the regret ≤ (R²{size} + Σ η²q)/2", bound.widened(self.rounding)
            yield Comparison(label, total, "≤", bound, self.telling, self.ranked)

"""Weights, rates, and the schedule that minimises the last-iterate bound."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, Undecided, law
from majorant_verify.oracles import bounds, convex
from majorant_verify.tolerance import Array, Rounded


def converted(name: str, values: Rounded) -> tuple[Callable[[], Array], Rounded]:
    """`mj.schedules.NAME` of the values, and its definition."""
    return partial(getattr(mj.schedules, name), values.floats.copy()), getattr(bounds, name)(values)


@composite
def _positive(draw: st.DrawFn, max_exponent: int) -> Array:
    numbers = draw(ms.weight_sequences(st.integers(1, 30))) * draw(ms.scales(max_exponent))
    return np.array(numbers, draw(cases.DTYPES))


@law(
    "last.weights",
    "Any positive η_1..η_{T−1} are the rates of weights with w_{T−1} = w_T: u_T = √η_{T−1}, "
    "u_t = u_{t+1} + η_t/u_{t+1}, w_t = u_1η_t/u_{t+1} and w_T = u_1u_T.",
    Search(st.fixed_dictionaries({"rates": _positive(20), "final_zero": st.booleans()})),
    host_only=True,
)
def weights(arithmetic: Arithmetic, rates: Array, final_zero: bool) -> Sides:
    eta, padded = arithmetic.given(rates), np.append(rates, 0 * rates[:1])
    computed = partial(mj.schedules.weights_from_rates, padded if final_zero else rates)
    w = yield from arithmetic.checked("the weights", computed, bounds.weights_from_rates(eta))
    yield Comparison("w_{T−1} = w_T", w[-2], "=", w[-1], False)
    again = arithmetic.observe("the rates", *converted("rates_from_weights", w))
    yield Comparison("rates → weights → rates = the rates", again, "=", arithmetic.given(padded))
    yield from arithmetic.checked(
        "the rates of huge weights, scaled back",
        lambda: mj.schedules.rates_from_weights(w.floats * 2.0**900) / 2.0**900,
        bounds.rates_from_weights(w.exact()),
    )


@composite
def _refinements(draw: st.DrawFn) -> Case:
    return {"q": draw(_positive(6)), "scale": draw(ms.weight_sequences(1))[0] * draw(ms.scales(6))}


@law(
    "last.linear-decay",
    "(A + Σ w_t² q_t)/(2w_{1:T}) is least at the weights of `refine`, w_t = √(A/Q)/q_t with "
    "Q = Σ 1/q_t, where it is √(A/Q), as cvxpy confirms. Constant q gives η_t = w(1 − t/T).",
    Search(_refinements()),
    hypotheses="A > 0 and q_t > 0.",
    needs_solver=True,
    host_only=True,
)
def linear_decay(arithmetic: Arithmetic, q: Array, scale: float) -> Sides:
    size, costs, steps = arithmetic.given(scale), arithmetic.given(q), len(q)
    best, least = bounds.best_weights(size, costs)
    options: dict[str, Any] = {"scale": scale, "window": 1, "floor": 0}
    checked, defined = arithmetic.checked, bounds.rates_from_weights(best)
    w = yield from checked("the weights", lambda: mj.schedules.refined_weights(q, **options), best)
    rates = yield from checked("the rates", lambda: mj.schedules.refine(q, **options), defined)
    run, at_w = mj.bounds.Run(rates.floats, q, scale), bounds.average(size, w, costs)
    value = yield from checked("bound", lambda: mj.bounds.last_implicit(run, 1.0, w.floats), at_w)
    yield Comparison("the bound at these weights = √(A/Q)", value, "=", least)
    if (q == q[0]).all():
        line = w[0] * (steps - np.arange(1.0, steps + 1)) / steps
        yield Comparison("with constant q, η_t = w(1 − t/T)", rates, "=", line)
        yield from checked("η", lambda: mj.schedules.linear_decay(float(w.floats[0]), steps), line)
    if (solved := convex.least_last_iterate_bound(size, costs)) is None:
        raise Undecided("the solver's bounds are too far apart")
    yield Comparison("the bound ≤ the solver's least", value, "≤", solved.upper, ranked=steps >= 3)


@composite
def _noisy_runs(draw: st.DrawFn) -> Case:
    """A few levels of q in turn, for runs with one window, several, or one for each step."""
    levels = draw(st.lists(among(1.0, 0.0, 3.0, 10.0, 2.0**-10), min_size=1, max_size=8))
    q = np.resize(np.repeat(levels, draw(st.integers(1, 5))), draw(among(7, 40, 1, 12, 61)))
    choices = {"window": st.integers(1, 9), "floor": among(0.5, 0.0), "scale": ms.scales(6)}
    return {"q": q, "options": draw(st.fixed_dictionaries({}, optional=choices))}


@law(
    "last.refined",
    "`refined_weights` gives the best weights for a smoothed q: its means over equal windows, "
    "without the zero ones, raised to `floor` times their median and interpolated between centres.",
    Search(_noisy_runs(), share=0.6),
    about="code",
    host_only=True,
)
def refined(arithmetic: Arithmetic, q: Array, options: dict[str, Any]) -> Sides:
    window = options.get("window", max(len(q) // 20, 1))
    smooth = bounds.smoothed(arithmetic.given(q), window, options.get("floor", 0.01))
    w, _ = bounds.best_weights(arithmetic.given(options.get("scale", 1.0)), smooth)
    found = arithmetic.observe("the weights", lambda: mj.schedules.refined_weights(q, **options), w)
    yield Comparison("the weights = those of the smoothed q", found.exact(), "=", w)
    rates = bounds.rates_from_weights(w)
    yield from arithmetic.checked("the rates", lambda: mj.schedules.refine(q, **options), rates)

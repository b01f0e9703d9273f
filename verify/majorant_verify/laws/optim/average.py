"""Convex losses: their regret on each path, and their weighted average in expectation."""

from collections.abc import Generator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.optim import paths
from majorant_verify.laws.optim.paths import Descent, expectation, loss_cases, sample_paths
from majorant_verify.laws.optim.promises import Promises, Terms, radius_of, regret_bounds, terms_of
from majorant_verify.laws.optim.walk import Walk, never_falls
from majorant_verify.oracles import bounds
from majorant_verify.tolerance import Array, Rounded

_METHODS = cases.methods(cases.EVERY_OPTIMIZER, plain=True)


def _descend(
    arithmetic: Arithmetic,
    samples: Array,
    loss: str,
    slopes: Array,
    offsets: Array,
    start: Array,
    rates: Array,
    comparator: Array,
    from_end: bool,
    **method: Any,
) -> tuple[Descent, Promises, Terms, Array]:
    """The last result is how far rounding may leave each step from convexity."""
    walk = Walk(arithmetic, start, arithmetic.given(rates), method, len(samples))
    descent, promises = Descent(walk, ms.FiniteSum(loss, slopes, offsets), samples), Promises(walk)
    terms = terms_of(walk, promises.steps, walk.comparator(comparator, from_end))
    return descent, promises, terms, descent.slack(descent.thetas, abs(terms.offset.floats))


@st.composite
def _single_paths(draw: st.DrawFn, method: st.SearchStrategy[Case] | None) -> Case:
    case = draw(loss_cases(method, "any rates", projected=draw(st.integers(0, 3)) == 3))
    samples, steps = st.integers(0, len(case["slopes"]) - 1), len(case["rates"])
    return case | {"path": np.array(draw(st.lists(samples, min_size=steps, max_size=steps)))}


@law(
    "regret.convex",
    "On every path, 2 Σ η_t (L(x_t, θ_t) − L(x_t, φ)) ≤ R²Λ_T + Σ η_t² q_t, and the same with "
    "tr(H_T) when H_t is monotone, with or without a projection.",
    Search(_single_paths(_METHODS), share=0.7),
    Search(_single_paths(None), share=0.3),
    hypotheses="convex L(x_t, ·) with subgradient g_t at θ_t, no momentum and no weight decay.",
    steered=True,
)
def convex(arithmetic: Arithmetic, path: Array, **case: Any) -> Sides:
    samples = path[None] % len(case["slopes"])
    descent, promises, terms, slack = _descend(arithmetic, samples, **case)
    gaps = descent.sample_losses(descent.thetas) - descent.sample_losses(terms.phi)
    regret = (terms.steps.rate * gaps.widened(slack)).sum(-1)
    yield from regret_bounds(promises, terms, regret, [False, True][: 1 + never_falls(case)])


@law(
    "average.expected",
    "Σ η_t E[L(θ_t) − L(φ)]/η_{1:T} ≤ E[R²Λ_T + Σ η_t² q_t]/(2η_{1:T}) for any φ, and the same "
    "with tr(H_T) when H_t is monotone. For fixed R²Λ_T and constant q, a constant η minimises it.",
    Search(loss_cases(_METHODS, "any rates"), share=0.7),
    Search(loss_cases(None, "any rates"), share=0.3),
    hypotheses=f"η_{{1:T}} > 0, {paths.HYPOTHESES}",
    steered=True,
)
def expected(arithmetic: Arithmetic, **case: Any) -> Sides:
    if not case["rates"].any():
        raise NotApplicable("η_{1:T} > 0")
    samples = sample_paths(len(case["slopes"]), len(case["rates"]))
    descent, promises, terms, slack = _descend(arithmetic, samples, **case)
    rates, radius = terms.steps.rate, radius_of(terms.offset)
    gaps = (descent.mean_loss(descent.thetas) - descent.mean_loss(terms.phi)).widened(slack)
    gap = expectation((rates * gaps).sum(-1).widened(terms.rounding)) / rates.sum()
    for trace in [False, True][: 1 + never_falls(case)]:
        bound = expectation((yield from promises.bound("average", radius, trace)))
        label = f"Σ η E[L(θ) − L(φ)]/η_{{1:T}} ≤ the bound with {'tr(H_T)' if trace else 'Λ_T'}"
        yield Comparison(label, gap, "≤", bound, len(rates) >= 2, terms.ranked)

    level = (rates.sum() / len(rates) + 0 * rates).floats
    constant = yield from _with_constant_q(arithmetic, level)
    varying = yield from _with_constant_q(arithmetic, case["rates"])
    label = "with constant q, the bound at the mean rate ≤ the bound at these rates"
    yield Comparison(label, constant, "≤", varying, False)


def _with_constant_q(arithmetic: Arithmetic, rates: Array) -> Generator[Comparison, None, Rounded]:
    run, one = mj.bounds.Run(rates, np.ones(len(rates)), 1.0), arithmetic.given(1.0)
    defined = bounds.average(one, arithmetic.given(rates).stored(), one)
    return arithmetic.checked("bounds.average", lambda: mj.bounds.average(run, 1.0), defined)

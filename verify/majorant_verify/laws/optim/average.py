"""Convex losses: their regret on each path, and their weighted average in expectation."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Checked, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.optim import paths
from majorant_verify.laws.optim.guarantees import Regret, checked_bound, radius_of, sizes
from majorant_verify.laws.optim.paths import Descent, expectation, loss_cases
from majorant_verify.oracles import bounds
from majorant_verify.tolerance import Array

_METHODS = cases.methods(cases.EVERY_OPTIMIZER, plain=True)


def _descend(
    arithmetic: Arithmetic, rates: Array, comparator: Array, from_end: bool, **case: Any
) -> tuple[Descent, Regret, Array]:
    """The last result is how far rounding may leave each step from convexity."""
    descent = Descent(arithmetic, arithmetic.given(rates), **case)
    regret = Regret(descent.run, descent.run.comparator(comparator, from_end))
    return descent, regret, descent.slack(descent.thetas, abs(regret.offset.floats))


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
    descent, regret, slack = _descend(arithmetic, samples=samples, **case)
    gaps = descent.sample_losses(descent.thetas) - descent.sample_losses(regret.phi)
    yield from regret.bounded((regret.run.rates * gaps.widened(slack)).sum(-1), sizes(regret.run))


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
    descent, regret, slack = _descend(arithmetic, **case)
    run, rates, radius = descent.run, descent.run.rates, radius_of(regret.offset)
    gaps = (descent.mean_loss(descent.thetas) - descent.mean_loss(regret.phi)).widened(slack)
    gap = expectation((rates * gaps).sum(-1).widened(regret.rounding)) / rates.sum()
    for size, trace in sizes(run).items():
        bound = expectation((yield from checked_bound(run, "average", radius, trace)))
        label = f"Σ η E[L(θ) − L(φ)]/η_{{1:T}} ≤ the bound with {size}"
        yield Comparison(label, gap, "≤", bound, regret.telling, regret.ranked)

    level = (rates.sum() / len(rates) + 0 * rates).floats
    constant = yield from _with_constant_q(arithmetic, level)
    varying = yield from _with_constant_q(arithmetic, case["rates"])
    label = "with constant q, the bound at the mean rate ≤ the bound at these rates"
    yield Comparison(label, constant, "≤", varying, False)


def _with_constant_q(arithmetic: Arithmetic, rates: Array) -> Checked:
    run, one = mj.bounds.Run(rates, np.ones(len(rates)), 1.0), arithmetic.given(1.0)
    defined = bounds.average(one, arithmetic.given(rates).stored(), one)
    return arithmetic.checked("bounds.average", lambda: mj.bounds.average(run, 1.0), defined)

"""The pathwise regret identity, and the bounds that follow from it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Dataset, Search, Sides, law
from majorant_verify.laws.optim.guarantees import Regret, confined, radius_of, sizes
from majorant_verify.laws.optim.sequences import never_falls
from majorant_verify.laws.optim.trajectory import follow
from majorant_verify.oracles import bounds, matrices
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import Array, lengths


@composite
def _with_comparator(draw: st.DrawFn, runs: st.SearchStrategy[Case], inside: bool = False) -> Case:
    case = draw(runs)
    d = len(case["start"])
    case |= draw(cases.domains(d, case["start"].dtype)) if inside else {}
    comparator = draw(ms.real_arrays(d)) * draw(ms.scales(6))
    return case | {"comparator": comparator, "from_end": draw(st.booleans())}


def _searches(monotone: bool = False, projected: bool = False) -> list[Search]:
    methods = cases.methods(cases.EVERY_OPTIMIZER, decoupled_decay=False, monotone=monotone)
    runs = cases.optimizer_runs(methods, cases.CUBED_EXPONENT)
    return [
        Search(_with_comparator(runs, projected), share=0.7),
        Search(_with_comparator(cases.given_runs(monotone, projected), projected), share=0.3),
    ]


@composite
def _straight_runs(draw: st.DrawFn) -> Case:
    """All gradients point one way and φ is the end, so that the first point is the furthest."""
    d, steps = draw(st.integers(2, 4)), draw(st.integers(3, 8))
    gradients = np.outer(draw(ms.weight_sequences(steps)), 5 + draw(ms.real_arrays(d)))
    run = {"start": np.zeros(d), "gradients": gradients, "rates": draw(ms.weight_sequences(steps))}
    method = draw(cases.methods(cases.EVERY_OPTIMIZER, plain=True))
    return method | run | {"comparator": np.zeros(d), "from_end": True}


def _regret(
    arithmetic: Arithmetic, comparator: Array, from_end: bool = False, **case: Any
) -> Regret:
    run = follow(arithmetic, **case)
    return Regret(run, run.comparator(comparator, from_end))


def _real_cases(data: Dataset, monotone: bool = False) -> Iterator[Case]:
    for case in cases.real_runs(data):
        if never_falls(case) or not monotone:
            yield case | {"comparator": np.zeros(len(case["start"])), "from_end": True}


_HYPOTHESES = (
    "θ_{t+1} = θ_t − η_t H_t⁻¹g_t with H_t ≻ 0 and η_t ≥ 0. With momentum or coupled decay, g_t "
    "is the direction actually taken."
)


@law(
    "regret.identity",
    "2η_t g_t·(θ_t − φ) = ‖θ_t − φ‖²_{H_t} − ‖θ_{t+1} − φ‖²_{H_t} + η_t² q_t for any φ, where "
    "q_t = g_tᵀH_t⁻¹g_t.",
    *_searches(),
    hypotheses=_HYPOTHESES,
    real_cases=_real_cases,
)
def identity(arithmetic: Arithmetic, **case: Any) -> Sides:
    regret = _regret(arithmetic, record=False, **case)
    run, linear, progress = regret.run, regret.linear, regret.progress
    label = "η g·(θ − φ) = (the fall in ‖θ − φ‖²_H + η²q)/2"
    yield Comparison(label, linear, "=", progress + run.rates * run.rates * run.q / 2)
    if run.name is not None:
        energy = arithmetic.observe("the energy", lambda: run.subject.energy, run.energy)
        label = "Σ η g·(θ − φ) = (Σ the falls + the energy)/2"
        yield Comparison(label, linear.sum(), "=", progress.sum() + energy / 2)


@law(
    "regret.variation",
    "2 Σ η_t g_t·(θ_t − φ) ≤ R²Λ_T + Σ η_t² q_t for any φ, where R = max ‖θ_t − φ‖.",
    *_searches(),
    Search(_straight_runs(), share=0.05),
    hypotheses=_HYPOTHESES,
    steered=True,
    real_cases=_real_cases,
)
def variation(arithmetic: Arithmetic, **case: Any) -> Sides:
    regret = _regret(arithmetic, **case)
    return regret.bounded(regret.linear.sum(-1), {"Λ_T": False})


@law(
    "regret.trace",
    "2 Σ η_t g_t·(θ_t − φ) ≤ R² tr(H_T) + Σ η_t² q_t for any φ, where R = max ‖θ_t − φ‖.",
    *_searches(monotone=True),
    hypotheses=f"H_t ⪰ H_{{t−1}}. {_HYPOTHESES}",
    steered=True,
    real_cases=lambda data: _real_cases(data, monotone=True),
)
def trace(arithmetic: Arithmetic, **case: Any) -> Sides:
    regret = _regret(arithmetic, **case)
    return regret.bounded(regret.linear.sum(-1), {"tr(H_T)": True})


@law(
    "regret.projected",
    "When each step is projected in the H_t norm onto a box or a ball that holds φ, θ stays in it, "
    "the identity becomes ≤, and both regret bounds survive.",
    *_searches(projected=True),
    hypotheses=_HYPOTHESES,
)
def projected(arithmetic: Arithmetic, **case: Any) -> Sides:
    regret = _regret(arithmetic, **case)
    run = regret.run
    yield from confined(run, run.after.exact())
    each = regret.progress + run.rates * run.rates * run.q / 2
    yield Comparison("η g·(θ − φ) ≤ (the fall in ‖θ − φ‖²_H + η²q)/2", regret.linear, "≤", each)
    yield from regret.bounded(regret.linear.sum(-1), sizes(run))


@composite
def _momentum_runs(draw: st.DrawFn, given: bool) -> Case:
    case: Case
    if given:
        case = draw(cases.given_runs()) | {"beta": draw(cases.DECAYS)}
    else:
        methods = cases.methods(("adam", "amsgrad", "adamw", "sgd"), weight_decay=False)
        case = draw(cases.optimizer_runs(methods, cases.CUBED_EXPONENT))
        if case["options"].get("momentum") == 0:
            case["options"]["momentum"] = 0.25
    return case | {"rates": draw(ms.weight_sequences(len(case["gradients"])))}


@law(
    "regret.momentum",
    "With m_t = βm_{t−1} + (1 − β)g_t, θ_{t+1} = θ_t − K_t⁻¹m_t and p_t = m_tᵀK_t⁻¹m_t: "
    "Σ g_t·(θ_t − φ) ≤ R²Λ_T(K)/2 + Σ p_t/2 + β/(1 − β)·(R‖m_T‖ + Σ_{t<T} p_t).",
    Search(_with_comparator(_momentum_runs(given=False)), share=0.7),
    Search(_with_comparator(_momentum_runs(given=True)), share=0.3),
    hypotheses="m_0 = 0, K_t ≻ 0, no projection and no weight decay. Adam has "
    "K_t = (1 − βᵗ)H_t/η_t, and SGD has K_t = (1 − β)/η_t.",
    steered=True,
)
def momentum(arithmetic: Arithmetic, **case: Any) -> Sides:
    regret = _regret(arithmetic, **case)
    run, offset = regret.run, regret.offset
    options, count = case.get("options", {}), len(run.steps)
    decay = options["betas"][0] if "betas" in options else options.get("momentum", case.get("beta"))
    beta = arithmetic.given(decay)
    # m_t is this share of the direction that the run took.
    if "betas" in options:
        share = 1 - beta.powers(count)
    else:
        share = arithmetic.given(np.ones(count)) * (1 - beta if run.name else 1.0)
    scale, m = share / run.rates, share[:, None] * run.direction
    K = scale[(..., *[None] * (len(run.H.shape) - 2))] * run.H
    p, radius = share * run.rates * run.q, radius_of(offset)
    size = matrices.positive_variation(K, run.diagonal)

    def computed() -> Array:
        if run.name is not None:
            return mj.bounds.momentum(run.subject.run, radius.floats)
        size = on_backend(mj.positive_variation)(K.floats, run.diagonal)
        described = mj.bounds.Momentum(decay, abs(p.floats), size, lengths(m.floats[:, -1]))
        record = mj.bounds.Run(run.rates.floats, abs(run.q.floats), 0.0, momentum=described)
        return mj.bounds.momentum(record, radius.floats)

    defined = bounds.momentum(radius, size, p, beta, m[:, -1])
    bound = yield from arithmetic.checked("bounds.momentum", computed, defined)
    # The proof uses each step twice: in the identity, and in m_t·(θ_t − θ_{t+1}) = p_t.
    lag = (abs(m.floats) * run.after.error).sum() * decay / (1 - decay)
    bound = bound.widened((scale.floats * regret.progress.error).sum() + lag)
    total = (offset * case["gradients"][:count].astype(float)).sum(-1).sum(-1)
    label = "Σ g·(θ − φ) ≤ the momentum bound"
    yield Comparison(label, total, "≤", bound, regret.telling, regret.ranked)


@composite
def _small_runs(draw: st.DrawFn) -> Case:
    d, steps = draw(among(1, 1, 2)), draw(st.integers(2, 3))
    terms = draw(cases.small_sequences(d, steps, definite=True))
    H = terms * 2 ** abs(draw(cases.small_arrays(steps, 1, 1)))
    run = {"H": H, "start": np.zeros(d), "gradients": draw(cases.small_arrays(steps, d))}
    return run | {"rates": np.ones(steps), "comparator": draw(cases.small_arrays(d))}


@law(
    "false.regret-without-monotone",
    "2 Σ η_t g_t·(θ_t − φ) ≤ R² tr(H_T) + Σ η_t² q_t for any H_t ≻ 0.",
    Search(_small_runs()),
    host_only=True,
)
def regret_without_monotone(arithmetic: Arithmetic, **case: Any) -> Sides:
    regret = _regret(arithmetic, **case)
    run = regret.run
    radius, size = radius_of(regret.offset), matrices.trace(run.H[:, -1], False)
    record = mj.bounds.Run(run.rates.floats, abs(run.q.floats), size.floats)
    defined = bounds.regret(radius * radius * size, run.rates, run.q)
    computed = partial(mj.bounds.regret, record, radius.floats)
    bound = yield from arithmetic.checked("bounds.regret", computed, defined)
    label = "Σ η g·(θ − φ) ≤ (R²tr(H_T) + Σ η²q)/2"
    yield Comparison(label, regret.linear.sum(-1), "≤", bound.widened(regret.rounding))

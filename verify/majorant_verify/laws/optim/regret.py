"""The pathwise regret identity, and the bounds that follow from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Dataset, Search, Sides, law
from majorant_verify.laws.optim.promises import Promises, radius_of, regret_bounds, terms_of
from majorant_verify.laws.optim.walk import follow, never_falls
from majorant_verify.oracles import bounds, matrices
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import Array, lengths


@st.composite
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


@st.composite
def _straight_runs(draw: st.DrawFn) -> Case:
    """All gradients point one way and φ is the end, so that the first point is the furthest."""
    d, steps = draw(st.integers(2, 4)), draw(st.integers(3, 8))
    gradients = np.outer(draw(ms.weight_sequences(steps)), 5 + draw(ms.real_arrays(d)))
    run = {"start": np.zeros(d), "gradients": gradients, "rates": draw(ms.weight_sequences(steps))}
    method = draw(cases.methods(cases.EVERY_OPTIMIZER, plain=True))
    return method | run | {"comparator": np.zeros(d), "from_end": True}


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
def identity(arithmetic: Arithmetic, comparator: Array, from_end: bool, **case: Any) -> Sides:
    walk = follow(arithmetic, record=False, **case)
    steps, _, _, regret, progress = terms_of(
        walk, walk.stacked(), walk.comparator(comparator, from_end)
    )
    energies = steps.rate * steps.rate * steps.q
    label = "η g·(θ − φ) = (the fall in ‖θ − φ‖²_H + η²q)/2"
    yield Comparison(label, regret, "=", progress + energies / 2)
    if walk.name is not None:
        # The rate is squared as the dtype holds it.
        rates = steps.rate.computed_in(walk.dtype).stored().computed_in(np.float64)
        defined = (rates * rates * steps.q).sum()
        energy = arithmetic.observe("the energy", lambda: walk.subjects[0].energy, defined)
        label = "Σ η g·(θ − φ) = (Σ the falls + the energy)/2"
        yield Comparison(label, regret.sum(), "=", progress.sum() + energy / 2)


def _pathwise(
    arithmetic: Arithmetic, trace: bool, comparator: Array, from_end: bool, **case: Any
) -> Sides:
    promises = Promises(walk := follow(arithmetic, **case))
    terms = terms_of(walk, promises.steps, walk.comparator(comparator, from_end))
    yield from regret_bounds(promises, terms, terms.regret.sum(-1), [trace])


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
    return _pathwise(arithmetic, False, **case)


@law(
    "regret.trace",
    "2 Σ η_t g_t·(θ_t − φ) ≤ R² tr(H_T) + Σ η_t² q_t for any φ, where R = max ‖θ_t − φ‖.",
    *_searches(monotone=True),
    hypotheses=f"H_t ⪰ H_{{t−1}}. {_HYPOTHESES}",
    steered=True,
    real_cases=lambda data: _real_cases(data, monotone=True),
)
def trace(arithmetic: Arithmetic, **case: Any) -> Sides:
    return _pathwise(arithmetic, True, **case)


@law(
    "regret.projected",
    "When each step is projected in the H_t norm onto a box or a ball that holds φ, θ stays in it, "
    "the identity becomes ≤, and both regret bounds survive.",
    *_searches(projected=True),
    hypotheses=_HYPOTHESES,
)
def projected(arithmetic: Arithmetic, comparator: Array, from_end: bool, **case: Any) -> Sides:
    promises = Promises(walk := follow(arithmetic, **case))
    steps, _, _, regret, progress = terms = terms_of(
        walk, promises.steps, walk.comparator(comparator, from_end)
    )
    assert walk.domain is not None
    after = steps.after.exact()
    excess = walk.domain.excess(after.computed_in(walk.dtype).stored())
    yield Comparison("how far θ is outside the set ≤ 0", excess, "≤", 0 * excess, False)
    yield Comparison("θ = the nearest point in the H norm", after, "=", steps.expected, False)
    each = progress + steps.rate * steps.rate * steps.q / 2
    yield Comparison("η g·(θ − φ) ≤ (the fall in ‖θ − φ‖²_H + η²q)/2", regret, "≤", each)
    forms = [False, True] if never_falls(case) else [False]
    yield from regret_bounds(promises, terms, regret.sum(-1), forms)


@st.composite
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
def momentum(arithmetic: Arithmetic, comparator: Array, from_end: bool, **case: Any) -> Sides:
    walk = follow(arithmetic, **case)
    steps, _, offset, _, progress = terms = terms_of(
        walk, walk.stacked(), walk.comparator(comparator, from_end)
    )
    options, count = case.get("options", {}), len(walk.steps)
    decay = options["betas"][0] if "betas" in options else options.get("momentum", case.get("beta"))
    beta = arithmetic.given(decay)
    # m_t is this share of the direction that the walk took.
    if "betas" in options:
        share = 1 - beta.powers(count)
    else:
        share = arithmetic.given(np.ones(count)) * (1 - beta if walk.name else 1.0)
    scale, m = share / steps.rate, share[:, None] * steps.direction
    K = scale[(..., *[None] * (len(steps.H.shape) - 2))] * steps.H
    p, radius = share * steps.rate * steps.q, radius_of(offset)
    size = matrices.positive_variation(K, walk.diagonal)

    def computed() -> Array:
        if walk.name is not None:
            return mj.bounds.momentum(walk.subjects[0].run, radius.floats)
        size = on_backend(mj.positive_variation)(K.floats, walk.diagonal)
        described = mj.bounds.Momentum(decay, abs(p.floats), size, lengths(m.floats[:, -1]))
        run = mj.bounds.Run(steps.rate.floats, abs(steps.q.floats), 0.0, momentum=described)
        return mj.bounds.momentum(run, radius.floats)

    defined = bounds.momentum(radius, size, p, beta, m[:, -1])
    bound = yield from arithmetic.checked("bounds.momentum", computed, defined)
    # The proof uses each step twice: in the identity, and in m_t·(θ_t − θ_{t+1}) = p_t.
    lag = (abs(m.floats) * steps.after.error).sum() * decay / (1 - decay)
    bound = bound.widened((scale.floats * progress.error).sum() + lag)
    regret = (offset * case["gradients"][:count].astype(float)).sum(-1).sum(-1)
    label = "Σ g·(θ − φ) ≤ the momentum bound"
    yield Comparison(label, regret, "≤", bound, count >= 2, terms.ranked)


@st.composite
def _small_runs(draw: st.DrawFn) -> Case:
    d, steps = draw(st.sampled_from([1, 1, 2])), draw(st.integers(2, 3))
    return {
        "H": draw(cases.small_sequences(d, steps, definite=True))
        * 2 ** abs(draw(cases.small_arrays(steps, 1, 1))),
        "start": np.zeros(d),
        "gradients": draw(cases.small_arrays(steps, d)),
        "rates": np.ones(steps),
        "comparator": draw(cases.small_arrays(d)),
    }


@law(
    "false.regret-without-monotone",
    "2 Σ η_t g_t·(θ_t − φ) ≤ R² tr(H_T) + Σ η_t² q_t for any H_t ≻ 0.",
    Search(_small_runs()),
    host_only=True,
)
def regret_without_monotone(arithmetic: Arithmetic, comparator: Array, **case: Any) -> Sides:
    walk = follow(arithmetic, **case)
    steps, _, offset, regret, _ = terms = terms_of(
        walk, walk.stacked(), arithmetic.given(comparator)
    )
    radius, size = radius_of(offset), matrices.trace(steps.H[:, -1], False)
    run = mj.bounds.Run(steps.rate.floats, abs(steps.q.floats), size.floats)
    defined = bounds.regret(radius * radius * size, steps.rate, steps.q)
    bound = yield from arithmetic.checked(
        "bounds.regret", lambda: mj.bounds.regret(run, radius.floats), defined
    )
    label = "Σ η g·(θ − φ) ≤ (R²tr(H_T) + Σ η²q)/2"
    yield Comparison(label, regret.sum(-1), "≤", bound.widened(terms.rounding))

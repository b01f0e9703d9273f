"""The pathwise regret identity, and the bound that Λ_T gives."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, law
from majorant_verify.oracles import matrices
from majorant_verify.realdata import Dataset
from majorant_verify.tolerance import Array, Rounded, stack
from majorant_verify.trajectory import follow

# R²Λ_T is of the third power in the gradients, and has to fit in float64.
_MAX_EXPONENT = 60


class _Run(NamedTuple):
    """Time is the first axis of the arrays."""

    rate: Rounded
    before: Rounded
    after: Rounded
    direction: Rounded
    q: Rounded
    H: Rounded
    diagonal: bool
    variation: Rounded
    energy: Rounded


def _optimizer_run(arithmetic: Arithmetic, **case: Any) -> _Run:
    trajectory = follow(arithmetic, **case)
    rate, before, after, _, direction, H = trajectory.stacked()
    q = (direction * (direction / H)).sum(-1)
    variation, energy = trajectory.variation()[0], trajectory.energy()[0]
    return _Run(rate, before, after, direction, q, H, True, variation, energy)


def _given_run(
    arithmetic: Arithmetic, H: Array, diagonal: bool, start: Array, moves: Array, rates: Array
) -> _Run:
    """`moves` are the H_t⁻¹g_t, from which every g_t can arise."""
    terms, x, rate = (arithmetic.given(values) for values in (H, moves, rates))
    before, after = [arithmetic.given(start)], []
    for t in range(len(H)):
        after.append(before[t] - rate[t] * x[t])
        before.append(after[t].exact())
    direction = matrices.apply(terms, x, diagonal)
    q = (direction * x).sum(-1)
    defined = matrices.positive_variation(terms.computed_in(H.dtype), diagonal)
    variation = arithmetic.observe("Λ_T", lambda: mj.positive_variation(H, diagonal), defined)
    points = stack(before[:-1]), stack(after)
    return _Run(rate, *points, direction, q, terms, diagonal, variation, (rate * rate * q).sum())


class _Terms(NamedTuple):
    run: _Run
    offset: Rounded
    """θ_t − φ."""
    regret: Rounded
    """2η_t g_t·(θ_t − φ)."""
    progress: Rounded
    """‖θ_t − φ‖² − ‖θ_{t+1} − φ‖² in the H_t norm."""


def _terms(arithmetic: Arithmetic, comparator: Array, from_end: bool, case: Case) -> _Terms:
    run = (_optimizer_run if "optimizer" in case else _given_run)(arithmetic, **case)
    # The bound is tight only for a comparator near where the run ends.
    phi = (run.after[-1].exact() * from_end + comparator).exact()
    offset, next_offset = run.before - phi, run.after - phi
    regret = 2 * run.rate * (run.direction * offset).sum(-1)
    here, there = (matrices.square_norm(run.H, x, run.diagonal) for x in (offset, next_offset))
    return _Terms(run, offset, regret, here - there)


@st.composite
def _with_comparator(draw: st.DrawFn, runs: st.SearchStrategy[Case]) -> Case:
    case = draw(runs)
    comparator = draw(ms.real_arrays(len(case["start"]))) * draw(ms.scales(6))
    return case | {"comparator": comparator, "from_end": draw(st.booleans())}


@st.composite
def _given_runs(draw: st.DrawFn) -> Case:
    case = draw(cases.sequences(definite=True))
    steps, d = case["H"].shape[:2]
    moves = draw(ms.gradient_streams(d, steps, max_exponent=6))
    start, rates = draw(ms.real_arrays(d)), draw(ms.rate_schedules(steps))
    return case | {"start": start, "moves": moves, "rates": rates}


def _real_cases(data: Dataset) -> Iterator[Case]:
    for case in cases.real_runs(data):
        yield case | {"comparator": np.zeros(data.X.shape[1]), "from_end": True}


_OPTIMIZER_RUNS = cases.optimizer_runs(cases.methods(decoupled_decay=False), _MAX_EXPONENT)
_SEARCHES = (
    Search(_with_comparator(_OPTIMIZER_RUNS), share=0.7),
    Search(_with_comparator(_given_runs()), share=0.3),
)
_HYPOTHESES = (
    "θ_{t+1} = θ_t − η_t H_t⁻¹g_t with H_t ≻ 0 and η_t ≥ 0. With momentum or coupled decay, g_t "
    "is the direction actually taken."
)


@law(
    "regret.identity",
    "2η_t g_t·(θ_t − φ) = ‖θ_t − φ‖²_{H_t} − ‖θ_{t+1} − φ‖²_{H_t} + η_t² q_t for any φ, where "
    "q_t = g_tᵀH_t⁻¹g_t.",
    *_SEARCHES,
    hypotheses=_HYPOTHESES,
    real_cases=_real_cases,
)
def identity(arithmetic: Arithmetic, comparator: Array, from_end: bool, **case: Any) -> Sides:
    run, _, regret, progress = _terms(arithmetic, comparator, from_end, case)
    each = progress + run.rate * run.rate * run.q
    yield Comparison("2η g·(θ − φ) = the fall in ‖θ − φ‖²_H + η²q", regret, "=", each)
    total = progress.sum() + run.energy
    yield Comparison("Σ 2η g·(θ − φ) = Σ the falls + the energy", regret.sum(), "=", total)


@law(
    "regret.variation",
    "2 Σ η_t g_t·(θ_t − φ) ≤ R²Λ_T + Σ η_t² q_t for any φ, where R = max ‖θ_t − φ‖.",
    *_SEARCHES,
    hypotheses=_HYPOTHESES,
    steered=True,
    real_cases=_real_cases,
)
def variation(arithmetic: Arithmetic, comparator: Array, from_end: bool, **case: Any) -> Sides:
    run, offset, regret, progress = _terms(arithmetic, comparator, from_end, case)
    square_radius = (offset * offset).sum(-1).max()
    # The proof adds up the identities, so it inherits the rounding of every step.
    bound = (square_radius * run.variation + run.energy).widened(progress.error.sum())
    steps, d = offset.shape
    label = "2 Σ η g·(θ − φ) ≤ R²Λ_T + Σ η²q"
    yield Comparison(label, regret.sum(), "≤", bound, steps >= 2, steps >= 3 and d >= 2)

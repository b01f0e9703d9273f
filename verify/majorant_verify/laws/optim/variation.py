"""The positive variation Λ_T."""

from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, law
from majorant_verify.laws.optim.sequences import (
    is_ranked,
    monotone_trace,
    rises,
    stream_through,
    variation_of,
)
from majorant_verify.laws.optim.trajectory import SQUARABLE, follow
from majorant_verify.oracles import matrices
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, Rounded, stack


def _sequence(arithmetic: Arithmetic, case: Case) -> tuple[bool, Rounded, Rounded, Rounded]:
    """`diagonal` and `variation_of`, also for an optimizer, whose Λ_T is tracked."""
    if "optimizer" not in case:
        return case["diagonal"], *variation_of(arithmetic, **case)
    run = follow(arithmetic, record=False, largest=SQUARABLE, **case)
    computed = arithmetic.observe("Λ_T", run.library_variation, run.variation)
    return run.diagonal, run.H[0], computed[0], run.variation[0]


def _batched(case: Case) -> Case:
    H = case["H"]
    return case | {"H": np.array([[H, H[::-1]], [np.roll(H, 1, axis=0), 2 * H]])}


_maybe_streamed = partial(cases.extended, streamed=st.booleans())


def _tracked(monotone: bool = False) -> list[Search]:
    dense = cases.methods(cases.DENSE, monotone=monotone)
    return [
        Search(cases.optimizer_runs(cases.methods(monotone=monotone)), share=0.15),
        Search(cases.optimizer_runs(dense, cases.CUBED_EXPONENT), share=0.05),
    ]


@law(
    "variation.value",
    "The computed Λ_T = λ_max(H_1) + Σ [λ_max(H_t − H_{t−1})]₊ equals its definition: dense, "
    "diagonal, batched, streamed, and tracked by an optimizer.",
    Search(_maybe_streamed(cases.sequences()), share=0.7),
    Search(_maybe_streamed(cases.sequences(dim=st.integers(1, 3)).map(_batched)), share=0.1),
    Search(cases.large_sequences() | cases.large_sequences().map(_batched), share=0.05),
    Search(cases.padded_sequences(), share=0.05),
    *_tracked(),
    about="code",
    precise=True,
)
def value(arithmetic: Arithmetic, **case: Any) -> Sides:
    diagonal, H, computed, defined = _sequence(arithmetic, case)
    steps = H.shape[-2 if diagonal else -3]
    yield Comparison("Λ_T = its definition", computed.exact(), "=", defined, steps >= 2)


@law(
    "variation.lower",
    "Λ_T ≥ λ_max(H_T) ≥ 0, and Λ_T never falls as T grows.",
    Search(cases.any_sequences()),
    hypotheses="H_t ⪰ 0.",
)
def lower(arithmetic: Arithmetic, H: Array, diagonal: bool) -> Sides:
    terms, computed, _ = variation_of(arithmetic, H, diagonal)
    largest = matrices.eigenvalues(terms[-1], diagonal).max()
    yield Comparison("0 ≤ Λ_T", arithmetic.given(0), "≤", computed, False)
    yield Comparison("λ_max(H_T) ≤ Λ_T", largest, "≤", computed, len(H) >= 2, is_ranked(H))
    each = stack([matrices.positive_variation(terms[: t + 1], diagonal) for t in range(len(H))])
    streamed = partial(stream_through, mj.VariationStream, H, diagonal)
    totals = arithmetic.observe("Λ_1..Λ_T", streamed, each).exact()
    yield Comparison("Λ_{t−1} ≤ Λ_t", totals[:-1], "≤", totals[1:], False)


@law(
    "variation.trace",
    "Λ_T ≤ tr(H_T), with equality when H_1 and every increment have rank at most 1.",
    Search(cases.sequences(monotone=True), share=0.8),
    *_tracked(monotone=True),
    hypotheses="H_t ⪰ H_{t−1} ⪰ 0.",
    steered=True,
)
def trace(arithmetic: Arithmetic, **case: Any) -> Sides:
    diagonal, H, computed, _ = _sequence(arithmetic, case)
    bound, telling = monotone_trace(H, diagonal), len(H) >= 2
    yield Comparison("Λ_T ≤ tr(H_T)", computed, "≤", bound, telling, is_ranked(H))
    spectra = rises(H, diagonal)
    if ((spectra.floats > SAFETY * spectra.error).sum(axis=-1) <= 1).all():
        yield Comparison("Λ_T = tr(H_T) at rank one", computed, "=", bound, telling)


@law(
    "variation.invariance",
    "Λ_T(c·QHQᵀ) = c·Λ_T(H) for c ≥ 0 and orthogonal Q.",
    Search(cases.with_rotation(cases.any_sequences())),
)
def invariance(arithmetic: Arithmetic, H: Array, diagonal: bool, Q: Array, factor: float) -> Sides:
    terms, original, _ = variation_of(arithmetic, H, diagonal)
    moved = matrices.rotated(matrices.full(terms, diagonal), Q, factor)
    stored, defined = moved.floats.astype(H.dtype), matrices.positive_variation(moved, False)
    computed = arithmetic.observe("Λ_T", lambda: on_backend(mj.positive_variation)(stored), defined)
    yield Comparison("Λ_T(c·QHQᵀ) = c·Λ_T(H)", computed, "=", factor * original, len(H) >= 2)


@composite
def _with_points(draw: st.DrawFn) -> Case:
    case = draw(cases.any_sequences())
    steps, d = case["H"].shape[:2]
    # Staying put until the last step is what makes the sum large.
    points = draw(ms.real_arrays(1 if draw(st.booleans()) else steps, d)) * np.ones((steps, 1))
    # So does ending at φ, or reaching it before H falls.
    points = np.vstack([points, draw(ms.real_arrays(d))])
    points[draw(among(steps + 1, steps, 1)) :] = 0
    return case | {"offsets_from_phi": points[:-1], "end": points[-1]}


@law(
    "variation.telescope",
    "Σ (‖θ_t − φ‖²_{H_t} − ‖θ_{t+1} − φ‖²_{H_t}) ≤ R²Λ_T for any points with ‖θ_t − φ‖ ≤ R, t ≤ T.",
    Search(_with_points()),
    hypotheses="H_t ⪰ 0.",
    steered=True,
)
def telescope(
    arithmetic: Arithmetic, H: Array, diagonal: bool, offsets_from_phi: Array, end: Array
) -> Sides:
    terms, computed, _ = variation_of(arithmetic, H, diagonal)
    x = arithmetic.given(np.vstack([offsets_from_phi, end]))
    # H_T is semidefinite only as far as it could be stored.
    terms = terms.stored().computed_in(np.float64)
    here, there = (matrices.square_norm(terms, points, diagonal) for points in (x[:-1], x[1:]))
    bound = (x[:-1] * x[:-1]).sum(-1).max() * computed
    label = "Σ the falls in ‖θ − φ‖²_H ≤ R²Λ_T"
    yield Comparison(label, (here - there).sum(), "≤", bound, len(H) >= 2, is_ranked(H))


@law("false.trace-without-monotone", "Λ_T ≤ tr(H_T) for every sequence.", Search(cases.sequences()))
def trace_without_monotone(arithmetic: Arithmetic, H: Array, diagonal: bool) -> Sides:
    terms, computed, defined = variation_of(arithmetic, H, diagonal)
    yield Comparison("Λ_T = its definition", computed.exact(), "=", defined, False)
    last = matrices.trace(terms.computed_in(np.float64)[-1], diagonal)
    yield Comparison("Λ_T ≤ tr(H_T)", computed, "≤", last)

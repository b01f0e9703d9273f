"""The positive variation Λ_T."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.law import Case, Comparison, Search, Sides, law
from majorant_verify.laws.optim import trajectory
from majorant_verify.laws.optim.walk import DENSE, follow, monotone_trace
from majorant_verify.oracles import matrices
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, Rounded, for_copies, stack


class _Sequence(NamedTuple):
    H: Rounded
    diagonal: bool
    computed: Rounded
    defined: Rounded

    @property
    def ranked(self) -> bool:
        return len(self.H) >= 3 and self.H.shape[-1] >= 2


def _sequence(arithmetic: Arithmetic, case: Case) -> _Sequence:
    """A given sequence, or an optimizer's own, whose Λ_T is tracked as it streams by."""
    if "optimizer" not in case:
        return _given(arithmetic, **case)
    if case["optimizer"] not in DENSE:
        run = trajectory.follow(arithmetic, **case)
        return _Sequence(run.stacked().H, True, *run.variation())
    walk = follow(arithmetic, record=False, **case)
    H = walk.stacked().H
    computed = arithmetic.observe("Λ_T", lambda: walk.library_variation(H), walk.variation(H))
    return _Sequence(H[0], False, computed[0], walk.variation(H)[0])


def _given(
    arithmetic: Arithmetic,
    H: Array,
    diagonal: bool,
    copies: int = 1,
    streamed: bool = False,
    padded: bool = False,
) -> _Sequence:
    terms = arithmetic.given(H, H.dtype)
    defined = for_copies(matrices.positive_variation(terms, diagonal), 1 if diagonal else copies)
    whole = cases.enlarged(H, diagonal, copies, padded)

    def computed() -> Array:
        return (
            _streamed(whole, diagonal)[-1]
            if streamed
            else on_backend(mj.positive_variation)(whole, diagonal)
        )

    return _Sequence(terms, diagonal, arithmetic.observe("Λ_T", computed, defined), defined)


def _streamed(H: Array, diagonal: bool) -> Array:
    """Λ_1..Λ_T, from terms that arrive in one reused buffer."""
    stream, terms = (
        on_backend(mj.VariationStream)(diagonal),
        np.moveaxis(H, -2 if diagonal else -3, 0),
    )
    buffer, totals = np.empty_like(terms[0]), []
    for buffer[...] in terms:
        totals.append(stream.update(buffer))
    if stream.steps != len(terms):
        raise MalformedResult(f"the stream counts {stream.steps} terms, not {len(terms)}")
    return np.array(totals)


def _batched(case: Case) -> Case:
    H = case["H"]
    return case | {"H": np.array([[H, H[::-1]], [np.roll(H, 1, axis=0), 2 * H]])}


def _maybe_streamed(sequences: st.SearchStrategy[Case]) -> st.SearchStrategy[Case]:
    return st.builds(lambda case, flag: case | {"streamed": flag}, sequences, st.booleans())


def _tracked(monotone: bool = False) -> list[Search]:
    dense = cases.methods(tuple(DENSE), monotone=monotone)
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
    H, diagonal, computed, defined = _sequence(arithmetic, case)
    steps = H.shape[-2 if diagonal else -3]
    yield Comparison("Λ_T = its definition", computed.exact(), "=", defined, steps >= 2)


@law(
    "variation.lower",
    "Λ_T ≥ λ_max(H_T) ≥ 0, and Λ_T never falls as T grows.",
    Search(cases.any_sequences()),
    hypotheses="H_t ⪰ 0.",
)
def lower(arithmetic: Arithmetic, H: Array, diagonal: bool) -> Sides:
    terms, _, computed, _ = sequence = _given(arithmetic, H, diagonal)
    largest = matrices.eigenvalues(terms[-1], diagonal).max()
    yield Comparison("0 ≤ Λ_T", arithmetic.given(0), "≤", computed, False)
    yield Comparison("λ_max(H_T) ≤ Λ_T", largest, "≤", computed, len(H) >= 2, sequence.ranked)
    each = stack([matrices.positive_variation(terms[: t + 1], diagonal) for t in range(len(H))])
    totals = arithmetic.observe("Λ_1..Λ_T", lambda: _streamed(H, diagonal), each).exact()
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
    H, diagonal, computed, _ = sequence = _sequence(arithmetic, case)
    bound, telling = monotone_trace(H, diagonal), len(H) >= 2
    yield Comparison("Λ_T ≤ tr(H_T)", computed, "≤", bound, telling, sequence.ranked)
    spectra = matrices.eigenvalues(matrices.increments(H.stored(), diagonal), diagonal)
    if ((spectra.floats > SAFETY * spectra.error).sum(axis=-1) <= 1).all():
        yield Comparison("Λ_T = tr(H_T) at rank one", computed, "=", bound, telling)


@law(
    "variation.invariance",
    "Λ_T(c·QHQᵀ) = c·Λ_T(H) for c ≥ 0 and orthogonal Q.",
    Search(cases.with_rotation(cases.any_sequences())),
)
def invariance(arithmetic: Arithmetic, H: Array, diagonal: bool, Q: Array, factor: float) -> Sides:
    terms, _, original, _ = _given(arithmetic, H, diagonal)
    moved = matrices.rotated(matrices.full(terms, diagonal), Q, factor)
    stored, defined = moved.floats.astype(H.dtype), matrices.positive_variation(moved, False)
    computed = arithmetic.observe("Λ_T", lambda: on_backend(mj.positive_variation)(stored), defined)
    yield Comparison("Λ_T(c·QHQᵀ) = c·Λ_T(H)", computed, "=", factor * original, len(H) >= 2)


@st.composite
def _with_points(draw: st.DrawFn) -> Case:
    case = draw(cases.any_sequences())
    steps, d = case["H"].shape[:2]
    # Staying put until the last step is what makes the sum large.
    points = draw(ms.real_arrays(1 if draw(st.booleans()) else steps, d)) * np.ones((steps, 1))
    # So does ending at φ, or reaching it before H falls.
    points = np.vstack([points, draw(ms.real_arrays(d))])
    points[draw(st.sampled_from([steps + 1, steps, 1])) :] = 0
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
    terms, _, computed, _ = sequence = _given(arithmetic, H, diagonal)
    x = arithmetic.given(np.vstack([offsets_from_phi, end]))
    # H_T is semidefinite only as far as it could be stored.
    terms = terms.stored().computed_in(np.float64)
    here, there = (matrices.square_norm(terms, points, diagonal) for points in (x[:-1], x[1:]))
    bound = (x[:-1] * x[:-1]).sum(-1).max() * computed
    label = "Σ the falls in ‖θ − φ‖²_H ≤ R²Λ_T"
    yield Comparison(label, (here - there).sum(), "≤", bound, len(H) >= 2, sequence.ranked)


@law("false.trace-without-monotone", "Λ_T ≤ tr(H_T) for every sequence.", Search(cases.sequences()))
def trace_without_monotone(arithmetic: Arithmetic, H: Array, diagonal: bool) -> Sides:
    terms, _, computed, defined = _given(arithmetic, H, diagonal)
    yield Comparison("Λ_T = its definition", computed.exact(), "=", defined, False)
    last = matrices.trace(terms.computed_in(np.float64)[-1], diagonal)
    yield Comparison("Λ_T ≤ tr(H_T)", computed, "≤", last)

"""The positive variation Λ_T."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import majorant as mj
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.oracles import matrices
from majorant_verify.tolerance import SAFETY, Array, Rounded, for_copies
from majorant_verify.trajectory import follow


class _Sequence(NamedTuple):
    H: Rounded
    diagonal: bool
    computed: Rounded
    defined: Rounded

    @property
    def trace(self) -> Rounded:
        return matrices.trace(self.H.computed_in(np.float64)[-1], self.diagonal)

    @property
    def ranked(self) -> bool:
        return len(self.H) >= 3 and self.H.shape[-1] >= 2


def _sequence(arithmetic: Arithmetic, case: Case) -> _Sequence:
    """A given sequence, or an optimizer's own, whose Λ_T is tracked as it streams by."""
    if "optimizer" in case:
        run = follow(arithmetic, **case)
        return _Sequence(run.stacked().H, True, *run.variation())
    return _given(arithmetic, **case)


def _given(arithmetic: Arithmetic, H: Array, diagonal: bool, copies: int = 1) -> _Sequence:
    terms = arithmetic.given(H, H.dtype)
    defined = for_copies(matrices.positive_variation(terms, diagonal), 1 if diagonal else copies)
    whole = cases.enlarged(H, diagonal, copies)
    computed = arithmetic.observe("Λ_T", lambda: mj.positive_variation(whole, diagonal), defined)
    return _Sequence(terms, diagonal, computed, defined)


def _batched(case: Case) -> Case:
    H = case["H"]
    return case | {"H": np.array([[H, H[::-1]], [np.roll(H, 1, axis=0), 2 * H]])}


@law(
    "variation.value",
    "The computed Λ_T = λ_max(H_1) + Σ [λ_max(H_t − H_{t−1})]₊ equals its definition: dense, "
    "diagonal, batched, and streamed by an optimizer.",
    Search(cases.sequences(), share=0.7),
    Search(cases.sequences(dim=st.integers(1, 3)).map(_batched), share=0.1),
    Search(cases.large_sequences() | cases.large_sequences().map(_batched), share=0.05),
    Search(cases.optimizer_runs(cases.methods()), share=0.2),
    about="code",
    precise=True,
)
def value(arithmetic: Arithmetic, **case: Any) -> Sides:
    H, diagonal, computed, defined = _sequence(arithmetic, case)
    steps = H.shape[-2 if diagonal else -3]
    yield Comparison("Λ_T = its definition", computed.exact(), "=", defined, steps >= 2)


@law(
    "variation.trace",
    "Λ_T ≤ tr(H_T), with equality when H_1 and every increment have rank at most 1.",
    Search(cases.sequences(monotone=True), share=0.8),
    Search(cases.optimizer_runs(cases.methods(monotone=True)), share=0.2),
    hypotheses="H_t ⪰ H_{t−1} ⪰ 0.",
    steered=True,
)
def trace(arithmetic: Arithmetic, **case: Any) -> Sides:
    sequence = _sequence(arithmetic, case)
    H, diagonal = sequence.H, sequence.diagonal
    spectra = matrices.eigenvalues(matrices.increments(H, diagonal), diagonal)
    # Stored terms are monotone only up to their own rounding, which may cost every eigenvalue.
    stored = matrices.eigenvalues(matrices.increments(H.stored(), diagonal), diagonal).error
    noise = SAFETY * stored
    if (spectra.floats < -noise).any():
        raise NotApplicable("H_t ⪰ H_{t−1} ⪰ 0")
    bound, telling = sequence.trace.widened(stored.sum()), len(H) >= 2
    yield Comparison("Λ_T ≤ tr(H_T)", sequence.computed, "≤", bound, telling, sequence.ranked)
    if ((spectra.floats > noise).sum(axis=-1) <= 1).all():
        yield Comparison("Λ_T = tr(H_T) at rank one", sequence.computed, "=", bound, telling)


@law("false.trace-without-monotone", "Λ_T ≤ tr(H_T) for every sequence.", Search(cases.sequences()))
def trace_without_monotone(arithmetic: Arithmetic, H: Array, diagonal: bool) -> Sides:
    sequence = _given(arithmetic, H, diagonal)
    yield Comparison("Λ_T ≤ tr(H_T)", sequence.computed, "≤", sequence.trace)

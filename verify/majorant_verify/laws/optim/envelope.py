"""The monotone envelope."""

from collections.abc import Generator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, Undecided, law
from majorant_verify.laws.optim.preconditioners import heights, streams
from majorant_verify.laws.optim.sequences import envelope_of, is_ranked, monotone_trace
from majorant_verify.oracles import convex, matrices
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, Rounded, normwise, spectral_error


def _of_rounded(arithmetic: Arithmetic, H: Rounded) -> Rounded:
    """The envelope of dense terms that have errors, and are rounded to their dtype."""
    stored, defined = H.floats.astype(H.dtype), matrices.envelope(normwise(H.stored()), False)
    return arithmetic.observe("the envelope", lambda: on_backend(mj.envelope)(stored), defined)


@st.composite
def _cases(draw: st.DrawFn, sequences: st.SearchStrategy[Case]) -> Case:
    return draw(sequences) | {"batched": draw(st.booleans()), "streamed": draw(st.booleans())}


@law(
    "envelope.dominates",
    "The envelope Ĥ_1 = H_1, Ĥ_t = Ĥ_{t−1} + [H_t − Ĥ_{t−1}]₊ has Ĥ_t ⪰ Ĥ_{t−1} and Ĥ_t ⪰ H_t.",
    Search(_cases(cases.any_sequences()), share=0.9),
    Search(_cases(cases.sequences(monotone=True)), share=0.1),
    Search(_cases(cases.large_sequences()), share=0.05),
    Search(cases.padded_sequences(), share=0.08),
)
def dominates(arithmetic: Arithmetic, H: Array, **form: Any) -> Sides:
    terms, envelope = envelope_of(arithmetic, H, **form)
    yield Comparison("Ĥ_1 = H_1", envelope[0].stored(), "=", terms[0], False)
    yield Comparison("Ĥ_t = Ĥ_tᵀ", envelope, "=", envelope.rearranged(lambda a: a.mT), False)
    ranked = is_ranked(H)
    for name, below in [("Ĥ_{t−1}", envelope[:-1]), ("H_t", terms[1:])]:
        above = envelope[1:]
        # The order holds if it holds along the direction in which it comes closest to failing.
        x = arithmetic.given(np.linalg.eigh(above.floats - below.floats)[1][..., 0])
        low, high = (matrices.square_norm(side, x, False) for side in (below, above))
        yield Comparison(f"xᵀ{name} x ≤ xᵀĤ_t x for the worst x", low, "≤", high, ranked=ranked)


@law(
    "envelope.trace-minimal",
    "Ĥ_t solves min tr(S) subject to S ⪰ Ĥ_{t−1} and S ⪰ H_t, as a cvxpy SDP finds it.",
    Search(_cases(cases.sequences(steps=st.integers(2, 5))), share=0.85),
    Search(_cases(cases.any_sequences().map(lambda c: c | {"H": c["H"][:4]})), share=0.15),
    needs_solver=True,
)
def trace_minimal(arithmetic: Arithmetic, H: Array, **form: Any) -> Sides:
    terms, envelope = envelope_of(arithmetic, H, **form)
    unsolved, ranked = False, is_ranked(H)
    for t in range(1, len(H)):
        if bounds := convex.least_trace_above(envelope[t - 1].exact(), terms[t]):
            trace, name = matrices.trace(envelope[t], False), f"tr(Ĥ_{t + 1})"
            yield Comparison(f"{name} ≤ the SDP's minimum", trace, "≤", bounds.upper, ranked=ranked)
            yield Comparison(f"the SDP's minimum ≤ {name}", bounds.lower, "≤", trace)
        unsolved |= bounds is None
    if unsolved:
        raise Undecided("the SDP solver's bounds are too far apart")


@law(
    "envelope.certificate",
    "tr(Ĥ_t) = tr(P H_t) + tr((I − P)Ĥ_{t−1}), where P projects on the positive eigenspace of "
    "H_t − Ĥ_{t−1}. This is the SDP's dual value, so it proves minimality at any scale.",
    Search(_cases(cases.any_sequences()), share=0.95),
    Search(_cases(cases.large_sequences()), share=0.05),
    Search(cases.padded_sequences(), share=0.08),
)
def certificate(arithmetic: Arithmetic, H: Array, **form: Any) -> Sides:
    terms, envelope = envelope_of(arithmetic, H, **form)
    previous, d = envelope[:-1].exact(), H.shape[-1]
    if len(H) >= 2:
        change = terms[1:] - previous
        values, vectors = matrices.eigenpairs(change)
        P = Rounded(np.where(values[:, None] > 0, vectors, 0) @ vectors.mT, d * change.unit)
        dual = (P * terms[1:] + (np.eye(d) - P) * previous).sum(-1).sum(-1)
        # A computed P is exact for a matrix nearby.
        dual = dual.widened(d * spectral_error(change))
        yield Comparison("tr(Ĥ_t) = the dual value", matrices.trace(envelope[1:], False), "=", dual)


@law(
    "envelope.fixed",
    "A monotone sequence is its own envelope, and so the envelope of an envelope is itself.",
    Search(_cases(cases.any_sequences(monotone=True)), share=0.6),
    Search(_cases(cases.any_sequences()).map(lambda case: case | {"twice": True}), share=0.4),
)
def fixed(arithmetic: Arithmetic, H: Array, twice: bool = False, **form: Any) -> Sides:
    terms, envelope = envelope_of(arithmetic, H, **form)
    if twice:
        again = _of_rounded(arithmetic, envelope.computed_in(H.dtype))
        yield Comparison("the envelope of Ĥ = Ĥ", again, "=", envelope, len(H) >= 2)
    else:
        # Each term may fall short of the one before by its rounding, which the envelope keeps.
        shortfall = monotone_trace(terms.computed_in(H.dtype), False).error
        yield Comparison("Ĥ_t = H_t", envelope, "=", terms.widened(shortfall), len(H) >= 2)


@law(
    "envelope.diagonal",
    "On diagonal input Ĥ_t = max(Ĥ_{t−1}, H_t) elementwise, and AMSGrad's H_t is that envelope of "
    "Adam's. `monotone=True` does the same for RMSProp and FullRMSProp.",
    Search(_cases(cases.sequences(diagonal=True)), share=0.6),
    Search(streams(cases.methods(("adam", "rmsprop", "full-rmsprop"), plain=True)), share=0.4),
)
def diagonal(arithmetic: Arithmetic, **case: Any) -> Sides:
    if "optimizer" in case:
        yield from _of_an_optimizer(arithmetic, **case)
        return
    H = case["H"]
    peaks = matrices.full(arithmetic.given(np.maximum.accumulate(H)), True)
    dense = case | {"H": matrices.full(arithmetic.given(H), True).floats.astype(H.dtype)}
    for name, form in [("diagonal", case), ("dense", dense | {"diagonal": False})]:
        _, envelope = envelope_of(arithmetic, **form)
        yield Comparison(f"the {name} envelope = the maximum", envelope, "=", peaks, len(H) >= 2)


def _of_an_optimizer(
    arithmetic: Arithmetic, gradients: Array, optimizer: str, options: dict[str, Any]
) -> Sides:
    plain = {key: value for key, value in options.items() if key != "monotone"}
    run, H = yield from heights(arithmetic, gradients, optimizer=optimizer, options=plain)
    twin = ("amsgrad", plain) if optimizer == "adam" else (optimizer, plain | {"monotone": True})
    _, raised = yield from heights(arithmetic, gradients, optimizer=twin[0], options=twin[1])
    envelope = _of_rounded(arithmetic, matrices.full(H, run.diagonal))
    label = f"H_t with the envelope = the envelope of {optimizer}'s H_t"
    yield Comparison(label, matrices.full(raised, run.diagonal), "=", envelope, len(H) >= 2)


@st.composite
def _with_shift(draw: st.DrawFn) -> Case:
    case = draw(cases.with_rotation(cases.any_sequences()))
    half = draw(ms.real_arrays(*case["Q"].shape)) * float(case["H"].max())
    return case | {"shift": half + half.T}


@law(
    "envelope.equivariance",
    "The envelope commutes with c·Q(·)Qᵀ for c ≥ 0 and orthogonal Q, and with adding one matrix "
    "to every term. One step is symmetric in its two arguments.",
    Search(_with_shift()),
)
def equivariance(
    arithmetic: Arithmetic, H: Array, diagonal: bool, Q: Array, factor: float, shift: Array
) -> Sides:
    terms, envelope = envelope_of(arithmetic, H, diagonal)
    terms, telling = terms.computed_in(H.dtype), len(H) >= 2
    turned = _of_rounded(arithmetic, matrices.rotated(terms, Q, factor))
    expected = matrices.rotated(envelope, Q, factor)
    yield Comparison("the envelope of c·QHQᵀ = c·QĤQᵀ", turned, "=", expected, telling)
    shifted = _of_rounded(arithmetic, terms + shift)
    yield Comparison("the envelope of H + S = Ĥ + S", shifted, "=", envelope + shift, telling)
    if telling:
        swapped = _of_rounded(arithmetic, terms[1::-1])
        yield Comparison("Ĥ_2 of H_2, H_1 = Ĥ_2 of H_1, H_2", swapped[1], "=", envelope[1])


@st.composite
def _with_upper_bound(draw: st.DrawFn, last: bool) -> Case:
    """Two terms, and any integer matrix S that is raised until it is above both."""
    H = draw(cases.small_sequences(2, 2))
    half = np.triu(draw(cases.small_arrays(2, 2)))
    S = half + np.triu(half, 1).T
    S += np.ceil(np.linalg.eigvalsh(H - S).max().round(9)) * np.eye(2)
    return {"H": np.array([*H, S]) if last else H, "S": S}


def _envelope_and_bound(
    arithmetic: Arithmetic, H: Array, S: Array
) -> Generator[Comparison, None, tuple[Rounded, Rounded]]:
    terms = arithmetic.given(H)
    spectra = matrices.eigenvalues(-terms + S, False)
    if (spectra.floats < -SAFETY * spectra.error).any():
        raise NotApplicable("S ⪰ H_t for every t")
    defined = matrices.envelope(terms, False)
    envelope = yield from arithmetic.checked(
        "the envelope", lambda: on_backend(mj.envelope)(H), defined
    )
    return envelope[-1], arithmetic.given(S).widened(spectra.error.max())


@law(
    "false.envelope-least",
    "Ĥ_2 is below every S with S ⪰ H_1 and S ⪰ H_2.",
    Search(_with_upper_bound(last=False)),
)
def envelope_least(arithmetic: Arithmetic, H: Array, S: Array) -> Sides:
    envelope, bound = yield from _envelope_and_bound(arithmetic, H, S)
    excess = matrices.eigenvalues(envelope - bound, False).max()
    yield Comparison("λ_max(Ĥ_T − S) ≤ 0", excess, "≤", arithmetic.given(0))


@law(
    "false.envelope-global",
    "Ĥ_T has the least trace of any S that is above all of H_1..H_T.",
    Search(_with_upper_bound(last=True)),
)
def envelope_global(arithmetic: Arithmetic, H: Array, S: Array) -> Sides:
    envelope, bound = yield from _envelope_and_bound(arithmetic, H, S)
    ours, theirs = matrices.trace(envelope, False), matrices.trace(bound, False)
    yield Comparison("tr(Ĥ_T) ≤ tr(S)", ours, "≤", theirs)

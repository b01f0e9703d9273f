"""The monotone envelope."""

import numpy as np
from hypothesis import strategies as st

import majorant as mj
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, Undecided, law
from majorant_verify.oracles import convex, matrices
from majorant_verify.tolerance import Array, Rounded, for_copies


def _envelope(
    arithmetic: Arithmetic, H: Array, diagonal: bool, batched: bool, copies: int = 1
) -> tuple[Rounded, Rounded]:
    """H and its envelope, as dense matrices. A batch has other sequences on both sides of it."""

    def computed() -> Array:
        whole, last_block = cases.enlarged(H, diagonal, copies), slice(-H.shape[-1], None)
        if batched:
            result = mj.envelope(np.array([whole[::-1], whole, 0 * whole]), diagonal)[1]
        else:
            result = mj.envelope(whole, diagonal)
        return np.asarray(result[:, last_block] if diagonal else result[:, last_block, last_block])

    def dense(array: Array) -> Array:
        return array[..., None] * np.eye(H.shape[-1], dtype=int) if diagonal else array

    defined = matrices.envelope(arithmetic.given(H, H.dtype), diagonal)
    defined = for_copies(defined, 1 if diagonal else copies)
    envelope = arithmetic.observe("the envelope", computed, defined)
    return arithmetic.given(H).rearranged(dense), envelope.rearranged(dense)


@st.composite
def _cases(draw: st.DrawFn, sequences: st.SearchStrategy[Case]) -> Case:
    return draw(sequences) | {"batched": draw(st.booleans())}


@law(
    "envelope.dominates",
    "The envelope Ĥ_1 = H_1, Ĥ_t = Ĥ_{t−1} + [H_t − Ĥ_{t−1}]₊ has Ĥ_t ⪰ Ĥ_{t−1} and Ĥ_t ⪰ H_t.",
    Search(_cases(cases.sequences()), share=0.9),
    Search(_cases(cases.sequences(monotone=True)), share=0.1),
    Search(_cases(cases.large_sequences()), share=0.05),
)
def dominates(
    arithmetic: Arithmetic, H: Array, diagonal: bool, batched: bool, copies: int = 1
) -> Sides:
    terms, envelope = _envelope(arithmetic, H, diagonal, batched, copies)
    yield Comparison("Ĥ_1 = H_1", envelope[0].stored(), "=", terms[0], False)
    yield Comparison("Ĥ_t = Ĥ_tᵀ", envelope, "=", envelope.rearranged(lambda a: a.mT), False)
    ranked = len(H) >= 3 and H.shape[-1] >= 2
    for name, below in [("Ĥ_{t−1}", envelope[:-1]), ("H_t", terms[1:])]:
        above = envelope[1:]
        # The order holds if it holds along the direction in which it comes closest to failing.
        x = arithmetic.given(np.linalg.eigh(above.floats - below.floats)[1][..., 0])
        low, high = (matrices.square_norm(side, x, False) for side in (below, above))
        yield Comparison(f"xᵀ{name} x ≤ xᵀĤ_t x for the worst x", low, "≤", high, ranked=ranked)


@law(
    "envelope.trace-minimal",
    "Ĥ_t solves min tr(S) subject to S ⪰ Ĥ_{t−1} and S ⪰ H_t, as a cvxpy SDP finds it.",
    Search(_cases(cases.sequences(steps=st.integers(2, 5)))),
    needs_solver=True,
)
def trace_minimal(arithmetic: Arithmetic, H: Array, diagonal: bool, batched: bool) -> Sides:
    terms, envelope = _envelope(arithmetic, H, diagonal, batched)
    unsolved = False
    for t in range(1, len(H)):
        if bounds := convex.least_trace_above(envelope[t - 1].exact(), terms[t]):
            trace, name = matrices.trace(envelope[t], False), f"tr(Ĥ_{t + 1})"
            ranked = len(H) >= 3 and H.shape[-1] >= 2
            yield Comparison(f"{name} ≤ the SDP's minimum", trace, "≤", bounds.upper, ranked=ranked)
            yield Comparison(f"the SDP's minimum ≤ {name}", bounds.lower, "≤", trace)
        unsolved |= bounds is None
    if unsolved:
        raise Undecided("the SDP solver's bounds are too far apart")

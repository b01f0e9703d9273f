"""The library's Λ_T and envelope of given H_t, in every form that it takes them.

A sequence may be `streamed`, or enlarged to a number of `copies` with the same Λ_T. If they are
`padded`, only the first dense copy is not zero.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import majorant as mj
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.law import Case, NotApplicable
from majorant_verify.oracles import matrices
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, Rounded, for_copies


def variation_of(
    arithmetic: Arithmetic, H: Array, diagonal: bool, streamed: bool = False, **size: Any
) -> tuple[Rounded, Rounded, Rounded]:
    """H, its Λ_T by the library, and by the definition."""

    def computed() -> Array:
        whole = _enlarged(H, diagonal, **size)
        if streamed:
            return np.asarray(stream_through(mj.VariationStream, whole, diagonal)[-1])
        return on_backend(mj.positive_variation)(whole, diagonal)

    terms, blocks = arithmetic.given(H, H.dtype), 1 if diagonal else size.get("copies", 1)
    defined = for_copies(matrices.positive_variation(terms, diagonal), blocks)
    return terms, arithmetic.observe("Λ_T", computed, defined), defined


def envelope_of(
    arithmetic: Arithmetic,
    H: Array,
    diagonal: bool = False,
    batched: bool = False,
    copies: int = 1,
    streamed: bool = False,
    padded: bool = False,
) -> tuple[Rounded, Rounded]:
    """H and its envelope, as dense matrices. A batch has other sequences on both sides of H."""

    def computed() -> Array:
        whole = _enlarged(H, diagonal, copies, padded)
        whole = np.array([whole[::-1], whole, 0 * whole]) if batched else whole
        if streamed:
            result = stream_through(mj.EnvelopeStream, whole, diagonal).swapaxes(0, int(batched))
        else:
            result = on_backend(mj.envelope)(whole, diagonal)
        result = result[1] if batched else result
        one = slice(0 if padded else copies - 1, None, copies)
        return result[:, -H.shape[-1] :] if diagonal else result[:, one, one]

    defined = matrices.envelope(arithmetic.given(H, H.dtype), diagonal)
    defined = for_copies(defined, 1 if diagonal else copies)
    envelope = arithmetic.observe("the envelope", computed, defined)
    return matrices.full(arithmetic.given(H), diagonal), matrices.full(envelope, diagonal)


def stream_through(kind: Callable[[bool], Any], H: Array, diagonal: bool) -> Array:
    """What a stream gives after each term, which arrive in one reused buffer."""
    stream, terms = on_backend(kind)(diagonal), np.moveaxis(H, -2 if diagonal else -3, 0)
    buffer, results = np.empty_like(terms[0]), []
    for buffer[...] in terms:
        results.append(stream.update(buffer))
    if stream.steps != len(terms):
        raise MalformedResult(f"the stream counts {stream.steps} terms, not {len(terms)}")
    return np.array(results)


def is_ranked(H: Array | Rounded) -> bool:
    """Whether there are enough steps and coordinates for a bound's tightness to mean something."""
    return len(H) >= 3 and H.shape[-1] >= 2


def rises(H: Rounded, diagonal: bool) -> Rounded:
    """The eigenvalues of each H_t − H_{t−1}, for terms that are rounded to their dtype."""
    return matrices.eigenvalues(matrices.increments(H.stored(), diagonal), diagonal)


def monotone_trace(H: Rounded, diagonal: bool) -> Rounded:
    """tr(H_T) of sequences that must be monotone, with what their rounding may add to Λ_T."""
    spectra = rises(H, diagonal)
    if (spectra.floats < -SAFETY * spectra.error).any():
        raise NotApplicable("H_t ⪰ H_{t−1} ⪰ 0")
    last = H[..., -1, :] if diagonal else H[..., -1, :, :]
    trace = matrices.trace(last.computed_in(np.float64), diagonal)
    return trace.widened(spectra.error.sum(axis=(-2, -1)))


def never_falls(method: Case) -> bool:
    """Whether a method's H_t are monotone on every path."""
    if "optimizer" in method:
        forgets = {"alpha", "betas"} & set(method["options"]) and method["optimizer"] != "amsgrad"
        return not forgets or method["options"].get("monotone", False)
    H, scales = method["H"], method.get("sample_scales", np.ones(1))
    spectra = rises(Rounded.of(H, False, H.dtype), method.get("diagonal", False))
    return bool((spectra.floats >= -SAFETY * spectra.error).all() and (scales == scales[0]).all())


def _enlarged(H: Array, diagonal: bool, copies: int = 1, padded: bool = False) -> Array:
    """Dense copies are interleaved."""
    if copies == 1:
        return H
    if diagonal:
        return np.tile(H, copies)
    return np.kron(H, np.diag(np.arange(copies) < (1 if padded else copies)))

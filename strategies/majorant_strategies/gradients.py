"""Streams of gradients."""

from typing import Any

import numpy as np
from hypothesis import strategies as st
from numpy.typing import DTypeLike

from majorant_strategies.numbers import (
    ENTRY_KINDS,
    Array,
    Size,
    as_entries,
    draw_list,
    draw_size,
    safe_exponent,
    scales,
)
from majorant_strategies.reuse import composite

_DIMENSIONS = st.integers(1, 4)
_EVENTS = st.sampled_from(["new", "new", "new", "zero", "flip", "spike", "lull"])


@composite
def gradient_streams(
    draw: st.DrawFn,
    dim: Size = _DIMENSIONS,
    steps: Size | None = None,
    *,
    dtype: DTypeLike = np.float64,
    max_exponent: int | None = None,
) -> Array:
    """Arrays (T, d) with zero steps, sign flips, spikes and lulls. T is 1 to 12 by default.

    Each coordinate has its own scale, and entries that are not zero stay within about
    10^±max_exponent. By default that keeps their squares and sums normal numbers of the dtype.
    """
    d = draw_size(draw, "dim", dim)
    widest = safe_exponent(dtype) + 4 if max_exponent is None else max_exponent
    stream = [np.zeros(d)]
    for event, vector in draw_list(draw, "steps", _steps(d, draw(ENTRY_KINDS)), steps, longest=12):
        size = {"zero": 0.0, "spike": 1e3, "lull": 1e-3}.get(event, 1.0)
        stream.append(-stream[-1] if event == "flip" else size * as_entries(vector))
    scaled = np.array(stream[1:]) * [draw(scales(widest)) for _ in range(d)]
    bounded = np.sign(scaled) * np.clip(np.abs(scaled), 10.0**-widest, 4 * 10.0**widest)
    return np.array(bounded, dtype)


@composite
def _steps(draw: st.DrawFn, d: int, entry: st.SearchStrategy[Any]) -> tuple[str, list[float]]:
    return draw(_EVENTS), [draw(entry) for _ in range(d)]

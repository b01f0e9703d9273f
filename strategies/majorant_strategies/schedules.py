"""Learning rates, and the weights of the last-iterate theorems."""

import numpy as np
from hypothesis import strategies as st

from majorant_strategies.numbers import Array, Size, draw_size
from majorant_strategies.reuse import composite

_STEPS = st.integers(1, 12)
_POSITIVE = st.one_of(
    st.integers(1, 10).map(float),
    st.integers(0, 20).map(lambda k: 2.0**-k),
    st.floats(2.0**-10, 10),
)
_OR_ZERO = _POSITIVE | st.just(0.0)


@composite
def rate_schedules(draw: st.DrawFn, steps: Size = _STEPS) -> Array:
    """T rates in [0, 10]: constant, arbitrary with zeros, decaying, or warming up from zero."""
    length = draw_size(draw, "steps", steps)
    t = np.arange(1.0, length + 1)
    shapes = [t / t, None, 1 - t / length, 1 / np.sqrt(t), (t - 1) / length]
    shape = shapes[draw(st.integers(0, len(shapes) - 1))]
    if shape is None:
        return np.array([draw(_OR_ZERO) for _ in range(length)])
    return np.asarray(draw(_POSITIVE) * shape)


@composite
def weight_sequences(draw: st.DrawFn, steps: Size = _STEPS) -> Array:
    """T weights in (0, 10]: constant, or spread over up to seven orders of magnitude."""
    length = draw_size(draw, "steps", steps)
    if draw(st.booleans()):
        return np.array([draw(_POSITIVE) for _ in range(length)])
    return np.full(length, draw(_POSITIVE))

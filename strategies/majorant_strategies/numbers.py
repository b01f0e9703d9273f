"""The numbers and sizes that the other strategies are built from."""

import math
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from numpy.typing import ArrayLike, DTypeLike, NDArray

from majorant_strategies.reuse import composite, reused

type Array = NDArray[Any]
type Size = int | st.SearchStrategy[int]

# Integers make exact ties and singular matrices. Other numbers make rounding errors.
ENTRY_KINDS = st.sampled_from([st.integers(-4, 4), st.floats(-4, 4)])


def as_entries(drawn: ArrayLike) -> Array:
    """Those below 2⁻²⁰ become zero, which leaves magnitudes to `scales`."""
    entries = np.array(drawn, float)
    return np.where(abs(entries) >= 2.0**-20, entries, 0.0)


@composite
def real_arrays(draw: st.DrawFn, *sizes: Size, dtype: DTypeLike = np.float64) -> Array:
    """Arrays with entries in [−4, 4], each drawn on its own."""
    shape, entry = [draw_size(draw, "a size", size, 0) for size in sizes], draw(ENTRY_KINDS)
    entries = [draw(entry) for _ in range(math.prod(shape))]
    return as_entries(entries).astype(dtype).reshape(shape)


@reused
def scales(max_exponent: int) -> st.SearchStrategy[float]:
    """Powers of ten up to 10^±max_exponent. Ordinary magnitudes stay common."""
    near = min(max_exponent, 2)
    exponents = st.just(0) | st.integers(-near, near) | st.integers(-max_exponent, max_exponent)
    return exponents.map(lambda exponent: 10.0**exponent)


def draw_size(draw: st.DrawFn, name: str, size: Size, at_least: int = 1) -> int:
    value = draw(size) if isinstance(size, st.SearchStrategy) else size
    if not isinstance(value, int | np.integer) or value < at_least:
        raise InvalidArgument(f"{name} must be an integer of at least {at_least}, got {value!r}")
    return int(value)


def draw_list[Item](
    draw: st.DrawFn, name: str, items: st.SearchStrategy[Item], size: Size | None, longest: int
) -> list[Item]:
    """With no `size` the length is free, which lets the shrinker delete any one item."""
    if size is None:
        return draw(st.lists(items, min_size=1, max_size=longest))
    return [draw(items) for _ in range(draw_size(draw, name, size))]


def float_info(dtype: DTypeLike) -> np.finfo[Any]:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise InvalidArgument(f"dtype must be float32 or float64, got {dtype!r}")
    return np.finfo(np.dtype(dtype))


@reused
def safe_exponent(dtype: DTypeLike) -> int:
    """The widest scale at which squares of entries, and their sums, stay normal numbers."""
    return int(-math.log10(float_info(dtype).tiny) / 2) - 8

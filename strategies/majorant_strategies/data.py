"""Small sets of labelled rows."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

from majorant_strategies.numbers import (
    ENTRY_KINDS,
    Array,
    Size,
    as_entries,
    draw_list,
    draw_size,
    scales,
)
from majorant_strategies.reuse import among, composite

_FEATURES = st.integers(1, 4)
_WEIGHT_KINDS = st.sampled_from([st.just(1), st.integers(0, 3), st.floats(2.0**-10, 4)])
_ODDITIES = ["none"] * 4 + ["mislabelled", "duplicate"]
_KINDS_OF_ROW = st.sampled_from([(label, odd) for odd in _ODDITIES for label in (1.0, -1.0)])


class LabelledData(NamedTuple):
    X: Array
    y: Array
    """−1.0 or 1.0. Both occur with a weight above zero."""
    weights: Array


@composite
def labelled_data(
    draw: st.DrawFn, features: Size = _FEATURES, rows: Size | None = None, *, max_exponent: int = 2
) -> LabelledData:
    """Overlapping or separable classes, with mislabelled rows, duplicates and zero weights.

    There are 2 to 24 rows by default. Each column has its own scale within 10^±max_exponent.
    """
    d = draw_size(draw, "features", features)
    row = _rows(d, draw(ENTRY_KINDS), draw(_WEIGHT_KINDS))
    fixed = None if rows is None else draw_size(draw, "rows", rows, at_least=2) - 1
    # Two lists make long sets common, and still let the shrinker delete any row.
    drawn = [draw(row), *draw_list(draw, "rows", row, fixed, longest=12)]
    drawn += draw(st.lists(row, max_size=11)) if rows is None else []

    X, weight, y, oddity = (np.array(column) for column in zip(*drawn, strict=True))
    X = as_entries(X)
    y[:2], weight[:2], oddity[:2] = (1, -1), np.maximum(weight[:2], 1), "none"
    X[:, 0] += draw(among(0, 2, 5)) * y
    y[oddity == "mislabelled"] *= -1
    for i in np.flatnonzero(oddity == "duplicate"):
        X[i] = X[i - 1]
    X *= [draw(scales(max_exponent)) for _ in range(d)]
    return LabelledData(X, y, weight.astype(float))


@composite
def _rows(
    draw: st.DrawFn, d: int, entry: st.SearchStrategy[Any], weight: st.SearchStrategy[Any]
) -> tuple[Any, ...]:
    return [draw(entry) for _ in range(d)], draw(weight), *draw(_KINDS_OF_ROW)

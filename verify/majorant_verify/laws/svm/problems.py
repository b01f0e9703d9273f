"""Strategies and real-data cases for the laws of the SVM: arguments for `fits.fit`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import majorant_strategies as ms
from majorant_strategies.reuse import among, composite, either
from majorant_verify.law import Case, Dataset

DELTAS = st.sampled_from([0.0, -1.0, 0.5]) | st.floats(-4, 0.99)
INITS = st.sampled_from(["hinge", "robust"])

_CLASS_WEIGHTS = st.sampled_from([None, None, None, "balanced", "balanced", [1.0, 3.0], [0.1, 1.0]])
_LISTED = [None, None, [3.0], [0.5, 2.0, 0.0]]
_MANY_WEIGHTS = {False: among(*_LISTED), True: among(*_LISTED, "balanced")}
# The solver changes its method for data this wide.
_WIDE_COPIES = 160


@composite
def svm_cases(
    draw: st.DrawFn,
    methods: tuple[str, ...] = ("mm", "cccp"),
    *,
    cut_short: bool = False,
    wide: bool = False,
    starts: bool = True,
    rows: st.SearchStrategy[int] | None = None,
) -> Case:
    """With `cut_short`, stages may end long before they are solved."""
    X, y, weights = draw(ms.labelled_data(rows=rows))
    if wide:
        X = np.tile(X, _WIDE_COPIES) / 16
    method = draw(among(*methods))
    options: dict[str, Any] = {"C": draw(ms.scales(4))}
    if method != "hinge":
        options |= {"delta": draw(DELTAS), "init": draw(INITS)}
    options["tol"] = draw(among(1e-8, 1e-8, 1e-3, 0.5))
    if class_weight := draw(_CLASS_WEIGHTS):
        options["class_weight"] = class_weight
    if cut_short:
        options["max_iter"] = draw(among(5000, 5000, 1, 2, 5))
    data: Case = {"X": dense_or_sparse(draw, X), "y": y, "sample_weight": weights}
    if starts and not wide and draw(st.booleans()):
        start = draw(ms.real_arrays(X.shape[1] + 1))
        data |= {"coef_init": start[:-1], "intercept_init": float(start[-1])}
    return data | {"method": method, "options": options}


def dense_or_sparse(draw: st.DrawFn, X: Any) -> Any:
    return sparse.csr_array(X) if draw(st.booleans()) else X


def without_intercept(cases: st.SearchStrategy[Case]) -> st.SearchStrategy[Case]:
    def changed(case: Case) -> Case:
        kept = {name: value for name, value in case.items() if name != "intercept_init"}
        return kept | {"options": case["options"] | {"fit_intercept": False}}

    return cases.map(changed)


@composite
def class_cases(
    draw: st.DrawFn, rows: st.SearchStrategy[int], balanced: bool = True, many: bool = False
) -> Case:
    """Two to four classes, any of which may lack weight, and the options that give the costs."""
    X, signs, weights = draw(ms.labelled_data(rows=rows))
    patterns = [(0, 0, 5), (0, 0, 5, -3), (0,)][: 2 if many else 3]
    labels = np.resize(draw(among(*patterns)), len(signs))
    X[labels == 5, -1] += draw(among(1, 0)) * abs(X[:, -1]).max()
    X = np.column_stack([X, 0 * signs]) if draw(st.booleans()) else X
    options: dict[str, Any] = {"C": draw(ms.scales(2))}
    if class_weight := draw(_MANY_WEIGHTS[balanced]):
        options["class_weight"] = class_weight
    y = np.where(labels, labels, signs).astype(np.int64)
    return {"X": dense_or_sparse(draw, X), "y": y, "sample_weight": weights, "options": options}


@composite
def seeded_cases(
    draw: st.DrawFn, method: str, rows: int, features: int, density: float = 1.0
) -> Case:
    """Overlapping classes, in too many numbers to draw one by one."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    X, y = random.standard_normal((rows, features)), np.resize([1.0, -1.0], rows)
    X[:, 0] += y
    thinned = X if density == 1 else sparse.csr_array(X * (random.random(X.shape) < density))
    data = {"X": thinned, "y": y, "sample_weight": random.uniform(0.5, 2, rows)}
    return data | {"method": method, "options": {"C": 1.0}}


@composite
def tie_cases(draw: st.DrawFn, methods: tuple[str, ...] = ("mm", "cccp")) -> Case:
    """One feature of small integers, on which margins often equal δ exactly."""
    entries = st.integers(-3, 3)
    rows = st.tuples(entries, among(1, -1))
    drawn = [(draw(entries), label) for label in (1, -1)]
    x, y = np.array(drawn + draw(st.lists(rows, min_size=2, max_size=6)), float).T
    options = {"C": draw(among(1.0, 2.0, 4.0, 0.5)), "delta": draw(among(0.0, -1.0))}
    data = {"X": x[:, None].copy(), "y": y.copy(), "sample_weight": np.ones(len(y))}
    return data | {"method": draw(among(*methods)), "options": options}


@composite
def near_tie_cases(draw: st.DrawFn) -> Case:
    """`tie_cases` with δ moved a little, so that only a gap far below `tol` tells the side."""
    case, offset = draw(tie_cases()), draw(among(1e-4, -1e-4, 2e-5, -2e-5, 3e-6))
    options = case["options"] | {"delta": case["options"]["delta"] + offset}
    return case | {"X": dense_or_sparse(draw, case["X"]), "options": options, "well_scaled": True}


@composite
def blank_cases(draw: st.DrawFn) -> Case:
    """Features that tell nothing, balanced classes and a start, so that many b are optimal."""
    case = draw(svm_cases(("hinge", "mm"), starts=False))
    start = draw(ms.real_arrays(case["X"].shape[1] + 1))
    blank = {"X": 0 * case["X"], "options": case["options"] | {"class_weight": "balanced"}}
    return case | blank | {"coef_init": start[:-1], "intercept_init": float(start[-1])}


@composite
def point_cases(draw: st.DrawFn) -> Case:
    """A problem with two points, `start` and `comparator`. No model is fitted to it."""
    case: Case = draw(either(svm_cases(starts=False), tie_cases()))
    for name in ("start", "comparator"):
        point = draw(ms.real_arrays(case["X"].shape[1] + 1)) * draw(ms.scales(2))
        case |= {name: point[:-1], f"{name}_intercept": float(point[-1])}
    return case


def real_svm_cases(data: Dataset) -> Iterator[Case]:
    for method, delta, init in [
        ("mm", 0.0, "hinge"),
        ("cccp", -1.0, "hinge"),
        ("mm", -1.0, "robust"),
    ]:
        rows = {"X": data.X, "y": data.y, "sample_weight": np.ones(len(data.y))}
        yield rows | {"method": method, "options": {"C": 1.0, "delta": delta, "init": init}}

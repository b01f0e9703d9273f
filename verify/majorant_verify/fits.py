"""Fits the library's SVMs on a case, and restates each stage for the oracles."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import majorant as mj
import majorant_strategies as ms
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.law import Case, NotApplicable
from majorant_verify.oracles.svm import Point, Svm
from majorant_verify.realdata import Dataset
from majorant_verify.tolerance import Array, Rounded

# The solver changes its method for data this wide.
_WIDE_COPIES = 160


class Stage(NamedTuple):
    outliers: Array
    point: Point
    intercept: float
    alpha: Array
    value: Rounded
    gap: float


class Fit(NamedTuple):
    svm: Svm
    start: Point | None
    stages: list[Stage]
    model: Any


def fit(
    arithmetic: Arithmetic,
    X: Any,
    y: Array,
    sample_weight: Array,
    method: str,
    options: dict[str, Any],
    coef_init: Array | None = None,
    intercept_init: float = 0.0,
) -> Fit:
    """`method` is "hinge" or one of `TruncatedSVC`'s."""
    if len(np.unique(y[sample_weight > 0])) < 2:
        raise NotApplicable("both classes have weight")
    costs = arithmetic.given(sample_weight) * options["C"]
    svm = Svm(sparse.coo_array(X), y, costs, options.get("delta", 0.0), method == "cccp")
    init: dict[str, Any] = (
        {} if coef_init is None else {"coef_init": coef_init, "intercept_init": intercept_init}
    )
    stages: list[Stage] = []

    def record(outliers: Array, w: Array, b: float, alpha: Array, value: float, gap: float) -> None:
        if not np.isfinite([*w, b, alpha.sum(), value, gap]).all():
            raise MalformedResult(f"stage {len(stages) + 1} is not finite")
        stages.append(Stage(outliers, svm.point(w, b), b, alpha, arithmetic.given(value), gap))

    def on_stage(stage: Any) -> None:
        found = stage.solution
        record(stage.outliers, found.w, found.intercept, found.alpha, found.value, found.gap)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # The laws read the gaps themselves.
        if method == "hinge":
            model: Any = mj.svm.HingeSVC(**options).fit(X, y, sample_weight, **init)
            outliers, value = np.array([], int), model.objective_
        else:
            model = mj.svm.TruncatedSVC(method=method, **options)
            model.fit(X, y, sample_weight, on_stage=on_stage, **init)
            outliers, value = model.outliers_, float(stages.pop().value.floats)
    # The last stage is read from the attributes that users see.
    alpha, mask = np.zeros(len(y)), np.isin(np.arange(len(y)), outliers)
    alpha[model.support_] = model.dual_coef_[0] * y[model.support_]
    record(mask, model.coef_[0], model.intercept_[0], alpha, value, model.duality_gap_)
    start = None if coef_init is None else svm.point(coef_init, intercept_init)
    return Fit(svm, start, stages, model)


@st.composite
def svm_cases(
    draw: st.DrawFn,
    methods: tuple[str, ...] = ("mm", "cccp"),
    *,
    cut_short: bool = False,
    wide: bool = False,
) -> Case:
    """Arguments for `fit`. With `cut_short`, stages may end long before they are solved."""
    X, y, weights = draw(ms.labelled_data())
    if wide:
        X = np.tile(X, _WIDE_COPIES) / 16
    method = draw(st.sampled_from(methods))
    options: dict[str, Any] = {"C": draw(ms.scales(4))}
    if method != "hinge":
        options["delta"] = draw(st.sampled_from([0.0, -1.0, 0.5]) | st.floats(-4, 0.99))
    options["tol"] = draw(st.sampled_from([1e-8, 1e-8, 1e-3, 0.5]))
    if cut_short:
        options["max_iter"] = draw(st.sampled_from([5000, 5000, 1, 2, 5]))
    data: Case = {
        "X": sparse.csr_array(X) if draw(st.booleans()) else X,
        "y": y,
        "sample_weight": weights,
    }
    if not wide and draw(st.booleans()):
        start = draw(ms.real_arrays(X.shape[1] + 1))
        data |= {"coef_init": start[:-1], "intercept_init": float(start[-1])}
    return data | {"method": method, "options": options}


def real_svm_cases(data: Dataset) -> Iterator[Case]:
    for method, delta in [("mm", 0.0), ("cccp", -1.0)]:
        rows = {"X": data.X, "y": data.y, "sample_weight": np.ones(len(data.y))}
        yield rows | {"method": method, "options": {"C": 1.0, "delta": delta}}

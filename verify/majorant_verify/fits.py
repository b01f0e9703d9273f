"""Fits the library's SVMs on a case, and restates each stage for the oracles."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import majorant as mj
from majorant._arrays import to_host
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.backend import on_backend
from majorant_verify.law import Case, Comparison, NotApplicable
from majorant_verify.oracles.svm import Point, Svm, balancing_factors
from majorant_verify.tolerance import SAFETY, Array, Rounded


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


def restated(
    arithmetic: Arithmetic,
    X: Any,
    y: Array,
    sample_weight: Array,
    method: str,
    options: dict[str, Any],
) -> Svm:
    """A `class_weight` among the options is "balanced", or the weights of −1 and +1 in a list."""
    if len(np.unique(y[sample_weight > 0])) < 2:
        raise NotApplicable("both classes have weight")
    weights, class_weight = arithmetic.given(sample_weight), options.get("class_weight")
    if class_weight == "balanced":
        weights = weights * balancing_factors(y, weights)
    elif class_weight:
        weights = weights * np.where(y < 0, *class_weight)
    costs = weights * options["C"]
    return Svm(sparse.coo_array(X), y, costs, options.get("delta", 0.0), method == "cccp")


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
    svm = restated(arithmetic, X, y, sample_weight, method, options)
    if isinstance(pair := options.get("class_weight"), list):
        options = options | {"class_weight": {-1: pair[0], 1: pair[1]}}
    init: dict[str, Any] = {}
    if coef_init is not None:  # Either half of a start may be left out if it is zero.
        init |= {"coef_init": coef_init} if coef_init.any() or not intercept_init else {}
        init |= {"intercept_init": intercept_init} if intercept_init else {}
    stages: list[Stage] = []

    def record(outliers: Array, w: Array, b: float, alpha: Array, value: float, gap: float) -> None:
        if not np.isfinite([*w, b, alpha.sum(), value, gap]).all():
            raise MalformedResult(f"stage {len(stages) + 1} is not finite")
        stages.append(Stage(outliers, svm.point(w, b), b, alpha, arithmetic.given(value), gap))

    def on_stage(stage: Any) -> None:
        found = stage.solution
        outliers, alpha = to_host(stage.outliers), to_host(found.alpha)
        record(outliers, found.w, found.intercept, alpha, found.value, found.gap)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        if method == "hinge":
            model: Any = on_backend(mj.svm.HingeSVC)(**options).fit(X, y, sample_weight, **init)
            outliers, value = np.array([], int), model.objective_
        else:
            model = on_backend(mj.svm.TruncatedSVC)(method=method, **options)
            model.fit(X, y, sample_weight, on_stage=on_stage, **init)
            outliers, value = model.outliers_, float(stages.pop().value.floats)
    # The last stage is read from the attributes that users see.
    alpha, mask = np.zeros(len(y)), np.isin(np.arange(len(y)), outliers)
    alpha[model.support_] = model.dual_coef_[0] * y[model.support_]
    record(mask, model.coef_[0], model.intercept_[0], alpha, value, model.duality_gap_)
    _require_true_warnings([str(each.message) for each in caught], svm, stages[-1], model)
    start = None if coef_init is None else svm.point(coef_init, intercept_init)
    return Fit(svm, start, stages, model)


def _require_true_warnings(messages: list[str], svm: Svm, last: Stage, model: Any) -> None:
    expected = {"duality gap": last.gap > model.tol}
    # The library reads a score off its residual, 1 − u.
    scores = ((1 - (1 - last.point.margins)) * svm.y)[svm.costs.floats > 0]
    if hasattr(model, "outliers_") and (abs(scores.floats) > SAFETY * scores.error).all():
        expected["collapsed"] = len(np.unique(scores.floats > 0)) == 1
    for topic, due in expected.items():
        if due != any(topic in message for message in messages):
            raise MalformedResult(f"the warning {topic!r} is {'missing' if due else 'untrue'}")


def fixed_point(run: Fit) -> Stage:
    """The last stage, if its outliers are those of its own solution, up to ties."""
    last = run.stages[-1]
    if run.svm.misplaced(last.point, last.outliers):
        raise NotApplicable("the run ends at a fixed point")
    return last


def restart(stage: Stage) -> Case:
    return {"coef_init": stage.point.w.floats, "intercept_init": stage.intercept}


def none_of(arithmetic: Arithmetic, what: str, count: ArrayLike) -> Comparison:
    """`count` is a number, or a mask."""
    found, zero = arithmetic.given(np.asarray(count).sum()), arithmetic.given(0)
    return Comparison(f"{what} = 0", found, "=", zero, telling=False)

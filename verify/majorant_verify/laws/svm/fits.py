"""Fits the library's SVMs on a case, and restates each stage for the oracles."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import majorant as mj
from majorant._arrays import to_host
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.law import Case, NotApplicable, Sides, none_of
from majorant_verify.oracles.svm import Point, Svm, TotalSvm, balancing_factors, one_against_rest
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, Rounded

PAPER: dict[str, Any] = {"delta": 0.0, "init": "hinge"}
"""What a case means if it does not say, whatever the defaults of the library are."""


class Stage(NamedTuple):
    outliers: Array
    point: Point
    intercept: float
    alpha: Array
    value: Rounded
    gap: float
    steps: int = 0


class Fit(NamedTuple):
    svm: Svm
    start: Point | None
    stages: list[Stage]
    model: Any


def as_dense(X: Any) -> Array:
    return np.asarray(X if isinstance(X, np.ndarray) else X.toarray())


def library_options(y: Array, options: dict[str, Any]) -> dict[str, Any]:
    """A case's `class_weight` is "balanced", or a list with the weights of the first labels."""
    if isinstance(factors := options.get("class_weight"), list):
        return options | {"class_weight": dict(zip(np.unique(y).tolist(), factors, strict=False))}
    return options


def costs_of(
    arithmetic: Arithmetic, y: Array, sample_weight: Array, options: dict[str, Any]
) -> Rounded:
    weights = arithmetic.given(sample_weight)
    factors = library_options(y, options).get("class_weight")
    if factors == "balanced":
        weights = weights * balancing_factors(y, weights)
    elif factors:
        weights = weights * np.array([factors.get(label, 1.0) for label in y.tolist()])
    return weights * float(options["C"])


def restated(
    arithmetic: Arithmetic, X: Any, y: Array, sample_weight: Array, options: Case, method: str = ""
) -> Svm:
    """Each class that has weight against the rest."""
    costs = costs_of(arithmetic, y, sample_weight, options)
    if len(labels := np.unique(y[costs.floats > 0])) < 2:
        raise NotApplicable("two classes have weight")
    rows, signs = sparse.coo_array(X), one_against_rest(y, labels)
    rest = costs, (PAPER | options)["delta"], method == "cccp", options.get("fit_intercept", True)
    return Svm(rows, signs[0], *rest) if len(signs) == 1 else TotalSvm(rows, signs, *rest)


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
    case = (X, y, sample_weight, method, options)
    svm = restated(arithmetic, X, y, sample_weight, options, method)
    if coef_init is None:
        return fit_as(arithmetic, svm, *case)
    # Either half of a start may be left out if it is zero.
    init: dict[str, Any] = {"coef_init": coef_init} if coef_init.any() or not intercept_init else {}
    init |= {"intercept_init": intercept_init} if intercept_init else {}
    run = fit_as(arithmetic, svm, *case, **init)
    return run._replace(start=svm.point(coef_init, intercept_init))


def fit_as(
    arithmetic: Arithmetic,
    svm: Svm,
    X: Any,
    y: Array,
    sample_weight: Array,
    method: str,
    options: dict[str, Any],
    convex: bool = True,
    **init: Any,
) -> Fit:
    """`fit`, for a given oracle. `convex` says whether the library knows the stages to be so."""
    options, linear = library_options(y, options), "kernel" not in options
    stages: list[Stage] = []

    def record(
        outliers: Array, w: Array, b: float, alpha: Array, value: float, gap: float, steps: int
    ) -> None:
        if not np.isfinite([*w, b, alpha.sum(), value, gap]).all():
            raise MalformedResult(f"stage {len(stages) + 1} is not finite")
        if not 0 <= steps <= model.max_iter:
            raise MalformedResult(f"stage {len(stages) + 1} counts {steps} steps")
        point = svm.point(w, b)
        stages.append(Stage(outliers, point, b, alpha, arithmetic.given(value), gap, steps))

    def on_stage(stage: Any) -> None:
        found = stage.solution
        outliers, alpha = to_host(stage.outliers), to_host(found.alpha)
        record(outliers, found.w, found.intercept, alpha, found.value, found.gap, found.steps)

    if method == "hinge":
        model: Any = on_backend(mj.svm.HingeSVC)(**options)
        messages = fit_with_warnings(model, X, y, sample_weight, **init)
        outliers, value, steps = np.array([], int), model.objective_, model.n_iter_
    else:
        estimator = on_backend(mj.svm.TruncatedSVC) if linear else mj.svm.TruncatedSVC
        model = estimator(method=method, **PAPER | options)
        messages = fit_with_warnings(model, X, y, sample_weight, on_stage=on_stage, **init)
        last = stages.pop()
        outliers, value, steps = model.outliers_, float(last.value.floats), last.steps
    # The last stage is read from the attributes that users see.
    beta, mask = np.zeros(len(y)), np.isin(np.arange(len(y)), outliers)
    beta[model.support_] = model.dual_coef_[0]
    w, alpha = (model.coef_[0], beta * y) if linear else (beta, last.alpha)
    record(mask, w, model.intercept_[0], alpha, value, model.duality_gap_, steps)
    require_warnings(messages, _due_warnings(svm, stages, model, convex))
    return Fit(svm, None, stages, model)


def fit_with_warnings(model: Any, X: Any, y: Array, weights: Array, **more: Any) -> list[str]:
    """Weights that are all 1 are left out."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        model.fit(X, y, None if (weights == 1).all() else weights, **more)
    return [str(each.message) for each in caught]


def require_warnings(messages: list[str], expected: dict[str, bool]) -> None:
    for topic, due in expected.items():
        if due != any(topic in message for message in messages):
            raise MalformedResult(f"the warning {topic!r} is {'missing' if due else 'untrue'}")


def _due_warnings(svm: Svm, stages: list[Stage], model: Any, convex: bool) -> dict[str, bool]:
    """Whether each warning is due, where rounding leaves no doubt."""
    last, unsolved = stages[-1], stages[-1].gap > model.tol
    due = {
        "duality gap": unsolved,
        "raise max_iter": unsolved and last.steps >= model.max_iter,
        "positive semidefinite": unsolved and not convex,
    }
    if not hasattr(model, "outliers_"):
        return due
    # The library reads a score off its residual, 1 − u.
    scores = ((1 - (1 - last.point.margins)) * svm.y)[svm.costs.floats > 0]
    if (abs(scores.floats) > SAFETY * scores.error).all():
        due["collapsed"] = len(np.unique(scores.floats > 0)) == 1
    return due | stage_warnings(Fit(svm, None, stages, model))


def stage_warnings(run: Fit) -> dict[str, bool]:
    svm, _, stages, model = run
    if len(stages) > model.max_stages:
        raise MalformedResult(f"there are {len(stages)} stages, which is more than max_stages")
    if len(stages) < model.max_stages:
        return {"still change": False}
    end = stages[-1].point
    changing = all(svm.misplaced(end, stage.outliers) for stage in stages)
    return {} if svm.tied(end).any() else {"still change": changing}


def predictions(
    arithmetic: Arithmetic, model: Any, X: Any, classes: Array, features: Rounded, weights: Array
) -> Sides:
    """The scores of X are its `features` times the `weights`, plus b. X may repeat its rows."""
    yield none_of("errors in classes_", not np.array_equal(model.classes_, classes))
    defined = (features[:, None] * weights).sum(-1) + model.intercept_
    defined = defined[np.arange(X.shape[0]) % len(defined), 0 if len(classes) == 2 else slice(None)]
    scores = yield from arithmetic.checked("a score", lambda: model.decision_function(X), defined)
    winners = scores.floats.argmax(1) if len(classes) > 2 else (scores.floats > 0).astype(int)
    yield none_of("predictions of another class", model.predict(X) != classes[winners])


def fixed_point(run: Fit) -> Stage:
    """The last stage, if its outliers are those of its own solution, up to ties."""
    last = run.stages[-1]
    if run.svm.misplaced(last.point, last.outliers):
        raise NotApplicable("the run ends at a fixed point")
    return last


def restart(stage: Stage) -> Case:
    return {"coef_init": stage.point.w.floats, "intercept_init": stage.intercept}

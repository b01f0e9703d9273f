"""What the estimators make of their binary problems, for any labels and number of classes."""

from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import majorant as mj
import majorant_strategies as ms
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.svm.certificates import claimed_minimum, dual_bound, less_gap
from majorant_verify.laws.svm.fits import (
    Stage,
    as_dense,
    costs_of,
    fit,
    fit_with_warnings,
    library_options,
    none_of,
    predictions,
    require_warnings,
)
from majorant_verify.laws.svm.problems import DELTAS, class_cases
from majorant_verify.oracles.svm import Svm, one_against_rest
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, stack


@st.composite
def _cases(draw: st.DrawFn, truncated: bool) -> Case:
    case = draw(class_cases(st.integers(4, 14)))
    case["options"]["max_iter"] = draw(st.sampled_from([5000, 5000, 5000, 3]))
    if truncated:
        stages = draw(st.sampled_from([1000, 1000, 1, 2]))
        case["options"] |= {"delta": draw(DELTAS), "max_stages": stages}
    if draw(st.booleans()):
        case["starts"] = draw(ms.real_arrays(4, case["X"].shape[1] + 1))
    return case


@law(
    "svm.classes",
    "With any labels, each class that has weight is set against the rest, and α proves each "
    "problem's gap. The attributes, the predictions and the warnings are those of these problems.",
    Search(_cases(truncated=True), share=0.3),
    Search(_cases(truncated=False), share=0.12),
    about="code",
)
def classes(
    arithmetic: Arithmetic,
    X: Any,
    y: Array,
    sample_weight: Array,
    options: dict[str, Any],
    starts: Array | None = None,
) -> Sides:
    """A `delta` asks for `TruncatedSVC`. `starts` has at least a row of (w, b) for each problem."""
    costs, truncated = costs_of(arithmetic, y, sample_weight, options), "delta" in options
    if len(labels := np.unique(y[costs.floats > 0])) < 2:
        raise NotApplicable("two classes have weight")
    delta, signs = options.get("delta", 0.0), one_against_rest(y, labels)
    svms = [Svm(sparse.coo_array(X), row, costs, delta, False) for row in signs]
    seen: list[Any] = []
    more: dict[str, Any] = {"on_stage": seen.append} if truncated else {}
    if starts is not None:
        starts = np.resize(starts, (len(svms), X.shape[1] + 1))
        more |= {"coef_init": starts[:, :-1], "intercept_init": starts[:, -1]}
    estimator: Any = mj.svm.TruncatedSVC if truncated else mj.svm.HingeSVC
    model = on_backend(estimator)(**library_options(y, options))
    messages = fit_with_warnings(model, X, y, sample_weight, **more)
    rows = arithmetic.given(as_dense(X))
    yield from predictions(arithmetic, model, X, labels, rows, model.coef_)
    yield none_of(arithmetic, "support vectors of no class", ~model.dual_coef_.any(axis=0))

    runs = [[stage for stage in seen if stage.problem == k] for k in range(len(svms))]
    ends, values, gap = [], [], model.duality_gap_
    for k, (svm, run) in enumerate(zip(svms, runs, strict=True)):
        alpha, b = np.zeros(len(y)), model.intercept_[k]
        alpha[model.support_] = model.dual_coef_[k] * svm.y[model.support_]
        outliers = np.array(run[-1].outliers.tolist()) if run else np.zeros(len(y), bool)
        point = svm.point(model.coef_[k], b)
        value, own_gap = svm.surrogate(point, outliers), run[-1].solution.gap if run else gap
        ends.append(Stage(outliers, point, b, alpha, value, own_gap))
        dual = yield from dual_bound(arithmetic, svm, ends[-1], f"problem {k}")
        claimed = less_gap(value, gap)
        yield Comparison(f"problem {k}: value·(1 − gap) ≤ the dual", claimed, "≤", dual)
        values.append(svm.objective(point) if truncated else value)
        if starts is not None:
            start = svm.point(starts[k, :-1], starts[k, -1])
            before = svm.objective(start) if truncated else svm.surrogate(start, outliers)
            yield Comparison(f"problem {k}: its end ≤ its start", values[-1], "≤", before, False)
    objective = arithmetic.given(model.objective_)
    yield Comparison("objective_ = the sum", objective, "=", stack(values).sum())
    require_warnings(messages, {"duality gap": gap > model.tol})
    if truncated:
        yield from _summaries(arithmetic, model, runs)
        yield from claimed_minimum(arithmetic, model, list(zip(svms, ends, strict=True)))
    else:
        cut_short = model.n_iter_ >= model.max_iter
        require_warnings(messages, {"raise max_iter": gap > model.tol and cut_short})
    if not truncated and starts is None and "class_weight" not in options:
        alone = [fit(arithmetic, X, row, sample_weight, "hinge", options).model for row in signs]
        most = max(each.n_iter_ for each in alone)
        yield none_of(arithmetic, "n_iter_ − the most steps of a problem", model.n_iter_ - most)
    if truncated and len(svms) > 1:
        yield _distrusted(arithmetic, model, svms, ends)
        lost = labels[~model.coef_.any(axis=1)].tolist()
        due = {f"for the classes {lost}" if lost else "collapsed": bool(lost)}
        # A class is still changing if its last point has outliers that no stage had.
        if any(
            all(svm.misplaced(end.point, np.array(stage.outliers.tolist())) for stage in run)
            for svm, end, run in zip(svms, ends, runs, strict=True)
        ):
            due["still change"] = True
        require_warnings(messages, due)


def _summaries(arithmetic: Arithmetic, model: Any, runs: list[list[Any]]) -> Sides:
    longest, worst = max(map(len, runs)), max(run[-1].solution.gap for run in runs)
    yield none_of(arithmetic, "n_iter_ − the most stages", model.n_iter_ - longest)
    yield none_of(arithmetic, "duality_gap_ − the largest gap", model.duality_gap_ - worst)
    held = [[run[min(t, len(run) - 1)].objective for t in range(longest)] for run in runs]
    history = arithmetic.given(model.history_)
    yield Comparison("history_ = the sum", history, "=", arithmetic.given(held).sum(0), False)


def _distrusted(
    arithmetic: Arithmetic, model: Any, svms: list[Svm], ends: list[Stage]
) -> Comparison:
    own = np.array([svm.y > 0 for svm in svms])
    scores = np.array([end.point.margins.floats for end in ends]) * (2 * own - 1)
    error = max(svms[0].score_error(end.point.w.floats, end.intercept) for end in ends)
    lead = (scores * own).sum(0) - scores.max(0, where=~own, initial=-np.inf)
    shortfall, live = 2 * svms[0].delta - lead, svms[0].costs.floats > 0
    wrong = np.isin(np.arange(len(lead)), model.outliers_) != (live & (shortfall > 0))
    clear = ~live | (abs(shortfall) > 2 * SAFETY * error)
    return none_of(arithmetic, "rows that outliers_ has wrong", wrong & clear)

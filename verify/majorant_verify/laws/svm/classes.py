"""The estimators with any labels and any number of classes."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant._arrays import to_host
from majorant_strategies.reuse import among, composite
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law, none_of
from majorant_verify.laws.svm import fits
from majorant_verify.laws.svm.certificates import claimed_minimum, dual_bound, less_gap, reach
from majorant_verify.laws.svm.fits import PAPER, Fit, Stage, as_dense, fit, restated
from majorant_verify.laws.svm.problems import DELTAS, INITS, class_cases, without_intercept
from majorant_verify.laws.svm.stages import ending, falling, staying
from majorant_verify.laws.svm.surrogates import Functions
from majorant_verify.oracles.svm import TIE, Svm, TotalSvm
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, stack


@composite
def _cases(draw: st.DrawFn, truncated: bool = True, many: bool = False, short: bool = True) -> Case:
    """`starts` has at least a row of (w, b) for each class. A `delta` asks for `TruncatedSVC`."""
    case = draw(class_cases(st.integers(4, 14), many=many))
    if truncated:
        case["options"] |= {"delta": draw(DELTAS), "init": draw(INITS)}
    if short:
        case["options"]["max_iter"] = draw(among(5000, 5000, 5000, 3))
    if short and truncated:
        case["options"]["max_stages"] = draw(among(1000, 1000, 1, 2))
    if draw(st.booleans()):
        case["starts"] = draw(ms.real_arrays(4, case["X"].shape[1] + 1))
    return case


@composite
def _two_points(draw: st.DrawFn) -> Case:
    case = draw(class_cases(st.integers(4, 10), many=True))
    points = draw(ms.real_arrays(2, 4, case["X"].shape[1] + 1)) * draw(ms.scales(2))
    return case | {"options": case["options"] | {"delta": draw(DELTAS)}, "points": points}


class _Classes(NamedTuple):
    run: Fit
    """Its stages are over all classes."""
    parts: list[list[tuple[Svm, Stage]]]
    """Each stage, class by class."""
    warnings: list[str]

    def reach(self, stage: int) -> float:
        return sum(reach(*part) for part in self.parts[stage])


def _fit(arithmetic: Arithmetic, starts: Array | None = None, **case: Any) -> _Classes:
    svm, X, y = restated(arithmetic, **case), case["X"], case["y"]
    svms, options = svm.parts if isinstance(svm, TotalSvm) else [svm], case["options"]
    each = slice(None) if len(svms) > 1 else 0
    seen: list[Any] = []
    more: dict[str, Any] = {}
    start, estimator = None, mj.svm.TruncatedSVC if "delta" in options else mj.svm.HingeSVC
    if "delta" in options:
        more["on_stage"], options = seen.append, PAPER | options
    if starts is not None:
        starts = np.resize(starts, (len(svms), X.shape[1] + 1))
        w, b = starts[:, :-1], np.where(svm.has_intercept, starts[:, -1], 0.0)
        more, start = more | {"coef_init": w, "intercept_init": b}, svm.point(w[each], b[each])
    model: Any = on_backend(estimator)(**fits.library_options(y, options))
    messages = fits.fit_with_warnings(model, X, y, case["sample_weight"], **more)

    # The last stage is read from the attributes that users see.
    by_class = [[stage for stage in seen if stage.problem == k] for k in range(len(svms))]
    rounds = [
        [(to_host(s.outliers), *_numbers(s.solution), s.solution.gap) for s in stage]
        for stage in zip(*by_class, strict=True)
    ]
    gaps = [part[-1] for part in rounds.pop()] if rounds else [model.duality_gap_] * len(svms)
    outliers, beta = np.isin(range(len(y)), getattr(model, "outliers_", [])), np.zeros(svm.y.shape)
    beta[..., model.support_] = model.dual_coef_[each]
    ends = zip(model.coef_, model.intercept_, np.atleast_2d(beta * svm.y), gaps, strict=True)
    rounds.append([(outliers, *end) for end in ends])

    stages, parts = [], []
    for found in rounds:
        parts.append([(part, _stage(part, *one)) for part, one in zip(svms, found, strict=True)])
        masks, w, b, alpha, gap = map(np.array, zip(*found, strict=True))
        stages.append(_stage(svm, masks[0], w[each], b[each], alpha[each], gap.max()))
    return _Classes(Fit(svm, start, stages, model), parts, messages)


def _numbers(solution: Any) -> tuple[Array, float, Array]:
    return solution.w, solution.intercept, to_host(solution.alpha)


def _stage(svm: Svm, outliers: Array, w: Array, b: Any, alpha: Array, gap: float) -> Stage:
    point = svm.point(w, b)
    return Stage(outliers, point, b, alpha, svm.surrogate(point, outliers), gap)


def _require_many(svm: Svm) -> None:
    if not isinstance(svm, TotalSvm):
        raise NotApplicable("more than two classes have weight")


@law(
    "svm.classes",
    "With any labels, each class that has weight is set against the rest, and α proves each "
    "problem's gap. The attributes, the predictions and the warnings are those of these problems.",
    Search(_cases(), share=0.3),
    Search(_cases(truncated=False), share=0.12),
    Search(without_intercept(_cases()), share=0.04),
    about="code",
)
def classes(arithmetic: Arithmetic, **case: Any) -> Sides:
    run, parts, messages = _fit(arithmetic, **case)
    model, X, y = run.model, case["X"], case["y"]
    rows, labels = arithmetic.given(as_dense(X)), np.unique(y[run.svm.costs.floats > 0])
    yield from fits.predictions(arithmetic, model, X, labels, rows, model.coef_)
    yield none_of("support vectors of no class", ~model.dual_coef_.any(axis=0))
    counts = (y[model.support_] == labels[:, None]).sum(axis=1)
    yield none_of("errors in n_support_", model.n_support_ != counts)
    for k, (svm, end) in enumerate(parts[-1]):
        dual = yield from dual_bound(arithmetic, svm, end, f"problem {k}")
        claimed = less_gap(end.value, end.gap)
        yield Comparison(f"problem {k}: value·(1 − gap) ≤ the dual", claimed, "≤", dual)
    gap = model.duality_gap_
    yield none_of("duality_gap_ − the largest gap", gap - run.stages[-1].gap)
    yield from falling(arithmetic, run)

    due = {"duality gap": gap > model.tol}
    if "delta" in case["options"]:
        yield none_of("n_iter_ − the number of stages", model.n_iter_ - len(parts))
        yield from claimed_minimum(arithmetic, run, parts=parts[-1])
        due |= fits.stage_warnings(run)
        if len(labels) > 2:
            due |= _collapse(labels, parts[-1])
    else:
        due["raise max_iter"] = gap > model.tol and model.n_iter_ >= model.max_iter
        if run.start is None and "class_weight" not in case["options"]:
            rest = case["sample_weight"], "hinge", case["options"]
            most = max(fit(arithmetic, X, svm.y, *rest).model.n_iter_ for svm, _ in parts[-1])
            yield none_of("n_iter_ − the most steps of a problem", model.n_iter_ - most)
    fits.require_warnings(messages, due)


def _collapse(labels: Array, ends: list[tuple[Svm, Stage]]) -> dict[str, bool]:
    """A class is given up if its score is the same on all rows, to within a tie."""
    scores = stack([(end.point.margins * svm.y)[svm.costs.floats > 0] for svm, end in ends])
    spare = TIE - (scores.max(1) + (-scores).max(1))
    if (abs(spare.floats) <= SAFETY * spare.error).any():
        return {}
    lost = labels[spare.floats > 0].tolist()
    return {f"for the classes {lost}" if lost else "collapsed": bool(lost)}


@law(
    "svm.total-majorizes",
    "With more than two classes F = Σ_k ½‖w_k‖² + Σ C_i·min(Σ_k [1 − u_{ik}]₊, 2 − δ). Dropping "
    "the rows that are over the cap at v gives a surrogate with g(v; v) = F(v) and F(z) ≤ g(z; v).",
    Search(_two_points(), share=0.3),
    host_only=True,
)
def total_majorizes(arithmetic: Arithmetic, points: Array, **case: Any) -> Sides:
    svm = restated(arithmetic, **case)
    _require_many(svm)
    pairs = ((point[:, :-1], point[:, -1]) for point in points[:, : len(svm.y)])
    return Functions(arithmetic, svm, case["X"], *pairs).majorization()


@law(
    "svm.total-descent",
    "With more than two classes, from any start, F never rises from one stage to the next, however "
    "early a stage is cut short, and all classes of a stage have the same outliers.",
    Search(_cases(many=True), share=0.2),
    about="code",
)
def total_descent(arithmetic: Arithmetic, **case: Any) -> Sides:
    run, parts, _ = _fit(arithmetic, **case)
    _require_many(run.svm)
    for stage, each in zip(run.stages, parts, strict=True):
        differing = [part.outliers != stage.outliers for _, part in each]
        yield none_of("outliers that differ between classes", differing)
    yield from falling(arithmetic, run)


@law(
    "svm.total-finite",
    "With more than two classes, the stages end before any set of outliers comes twice, and a new "
    "fit from a fixed point stays there.",
    Search(_cases(many=True, short=False), share=0.15),
    hypotheses="To stay: no total is so close to the cap that the gaps leave its side open.",
    about="code",
)
def total_finite(arithmetic: Arithmetic, **case: Any) -> Sides:
    first = _fit(arithmetic, **case)
    svm, _, (*_, last), model = first.run
    _require_many(svm)
    yield from ending(first.run)
    if not svm.misplaced(last.point, last.outliers):
        end = np.column_stack([model.coef_, model.intercept_])
        again = _fit(arithmetic, **case | {"starts": end})
        doubt = first.reach(-1) + again.reach(0)
        yield from staying(first.run, again.run.stages, doubt)
        lowest = less_gap(svm.objective(last.point), last.gap)
        label = "F·(1 − gap) ≤ the first surrogate of a new fit from the end"
        if (again.run.stages[0].outliers == last.outliers).all():
            yield Comparison(label, lowest, "≤", again.run.stages[0].value)

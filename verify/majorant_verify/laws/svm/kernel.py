"""`TruncatedSVC` with a kernel."""

from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import SVC
from sklearn.utils import get_tags

import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.cases import with_options
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law, none_of
from majorant_verify.laws.svm.certificates import claimed_minimum, dual_bound
from majorant_verify.laws.svm.fits import Fit, as_dense, fit_as, predictions, restated
from majorant_verify.laws.svm.problems import INITS, dense_or_sparse, seeded_cases, svm_cases
from majorant_verify.laws.svm.stages import falling, nearest_intercepts
from majorant_verify.oracles import kernels
from majorant_verify.tolerance import RESOLVED, SOLVER_WIDTH, Array

_RBF = {"kernel": "rbf", "gamma": "scale"}
_QUADRATIC = {"kernel": "poly", "gamma": 1.0, "degree": 2, "coef0": 1.0}
_COLUMNS = among(np.s_[:], np.s_[:, 1], np.s_[::2, 1])
_DEFAULT_STEPS, _QUERIES = 5000, 30
# So many values of the kernel are not held at once.
_MANY_VALUES, _MOST_COPIES = 2**20 + 2**10, 1000


@composite
def _cases(draw: st.DrawFn) -> Case:
    case = draw(svm_cases(("mm",), starts=False))
    size = float(abs(as_dense(case["X"])).max()) or 1.0
    name = draw(among("rbf", "poly", "rbf", "poly", "sigmoid"))
    gamma = draw(among("scale", "scale", "auto", 0.5, 3.0))
    # A rule of thumb for γ presumes entries of about 1.
    case["X"] = case["X"] if gamma == "scale" else case["X"] / size
    case["options"] |= {
        "kernel": name,
        "gamma": gamma,
        "degree": draw(among(2, 3, 1, 0)),
        "coef0": draw(among(0.0, 1.0, 0.5, -0.5)),
        "C": draw(ms.scales(2)),
        "cache_size": draw(among(200.0, 1e-9)),
        "max_iter": draw(among(*[_DEFAULT_STEPS if name == "rbf" else 100] * 2, 1)),
    }
    return case | {"given_as": draw(among(*["name"] * 4, "precomputed", "function"))}


def _seeded(rows: int, features: int, **options: Any) -> st.SearchStrategy[Case]:
    return with_options(seeded_cases("mm", rows, features), **options)


@composite
def _hard_margins(draw: st.DrawFn) -> Case:
    """Distinct rows, which the kernel parts, at a cost that magnifies the rounding of a margin."""
    return draw(_seeded(draw(st.integers(3, 9)), 4, **_RBF, C=10.0 ** draw(st.integers(6, 14))))


@composite
def _far_from_the_origin(draw: st.DrawFn) -> Case:
    """An offset in every column, or in one, or a column like a time that is sometimes missing."""
    case = draw(_seeded(12, 3, kernel="rbf", gamma=among("scale", 0.5), init=INITS))
    case["X"][draw(_COLUMNS)] += 10.0 ** draw(st.integers(2, 9))
    return case | {"X": dense_or_sparse(draw, case["X"])}


@composite
def _near_a_tie(draw: st.DrawFn) -> Case:
    """δ is just below the plain SVM's least margin, so a proof takes a gap far below `tol`."""
    case = draw(_seeded(rows=16, features=2, **_QUADRATIC))
    X, y = case["X"], case["y"]
    plain = SVC(**case["options"], tol=SOLVER_WIDTH).fit(X, y, case["sample_weight"])
    delta = float((y * plain.decision_function(X)).min()) - draw(among(1e-3, 1e-4))
    return case | {"options": case["options"] | {"delta": min(delta, 0.9)}, "well_scaled": True}


@law(
    "svm.kernel",
    "With a kernel, by name, as a function or precomputed, each stage's α proves its gap, F never "
    "rises, and the scores are Σ β_i·k(x, x_i) + b. With a positive semidefinite one the gap is "
    "within tolerance unless a low `max_iter` stops it. No other can claim a local minimum.",
    Search(_cases(), share=0.4),
    Search(_far_from_the_origin(), share=0.04),
    Search(_near_a_tie(), share=0.08),
    Search(_hard_margins(), share=0.04),
    Search(_seeded(rows=450, features=2, **_RBF, max_stages=1), share=0.005),
    Search(_seeded(rows=30, features=1, **_RBF, C=1e4, max_iter=2), share=0.03),
    hypotheses='For `gamma="scale"`, the variance of the entries is zero or well above rounding.',
    about="code",
    host_only=True,
)
def kernel(
    arithmetic: Arithmetic, given_as: str = "name", well_scaled: bool = False, **case: Any
) -> Sides:
    X, options = case["X"], case["options"]
    rows, name = arithmetic.given(as_dense(X)), options["kernel"]
    gamma = kernels.gamma_of(options, rows, arithmetic.given(case["sample_weight"]))
    if not gamma.floats > RESOLVED * gamma.error:
        raise NotApplicable("the variance of the entries is well above rounding")
    K, queries = (kernels.gram(at, rows, gamma, options) for at in (rows, 0.5 - rows[:_QUERIES]))
    training: Any = X
    new: Any = 0.5 - as_dense(X)[:_QUERIES]
    if given_as == "precomputed":
        training, new, options = K.floats, queries.floats, options | {"kernel": given_as}
    elif given_as == "function":

        def function(*points: Any) -> Array:
            A, B = (arithmetic.given(as_dense(each)) for each in points)
            return kernels.gram(A, B, gamma, case["options"]).floats

        options = options | {"kernel": function}
    linear = restated(arithmetic, **case)
    svm = kernels.KernelSvm(**vars(replace(linear, X=sparse.coo_array(K.floats))), K=K)
    semidefinite = name == "rbf" or (name == "poly" and options["coef0"] >= 0)
    known = semidefinite and given_as == "name"
    run = fit_as(arithmetic, svm, **case | {"X": training, "options": options}, convex=known)
    model = run.model

    if given_as == "name":
        yield from arithmetic.checked("kernel_.gamma", lambda: model.kernel_.gamma, gamma)
    pairwise = get_tags(model).input_tags
    wrong = (pairwise.pairwise, not pairwise.sparse) != (given_as == "precomputed",) * 2
    yield none_of("wrong tags for scikit-learn", wrong)
    values = len(new) * len(model.support_)
    copies = _MANY_VALUES // values + 1 if values * _MOST_COPIES > _MANY_VALUES else 1
    new = (sparse.csr_array if sparse.issparse(training) else np.asarray)(np.tile(new, (copies, 1)))
    features = queries[:, model.support_]
    yield from predictions(arithmetic, model, new, np.unique(svm.y), features, model.dual_coef_)
    yield from _stages(arithmetic, run, semidefinite)
    yield from falling(arithmetic, run)
    yield from nearest_intercepts(arithmetic, run, 0.0)
    if known:
        yield from claimed_minimum(arithmetic, run, well_scaled)
    else:
        yield none_of("claims with a kernel that may be indefinite", model.local_minimum_)


def _stages(arithmetic: Arithmetic, run: Fit, semidefinite: bool) -> Sides:
    svm, _, stages, model = run
    for number, stage in enumerate(stages, 1):
        name, value = f"stage {number}", svm.surrogate(stage.point, stage.outliers)
        yield Comparison(f"{name}: its reported value = its surrogate", stage.value, "=", value)
        dual = yield from dual_bound(arithmetic, svm, stage, name)
        # An indefinite kernel can make either value negative.
        size = abs(value).maximum(abs(dual))
        yield Comparison(f"{name}: value − dual ≤ gap", abs(value - dual), "≤", size * stage.gap)
        if model.kernel == "rbf" and model.max_iter == _DEFAULT_STEPS:
            # Its values are at most 1, so rounding is no excuse.
            gap, tol = arithmetic.given(stage.gap), arithmetic.given(model.tol)
            yield Comparison(f"{name}: its gap ≤ tol", gap, "≤", tol)
        elif semidefinite and stage.steps < model.max_iter:
            allowed = (size * model.tol).widened(value.error + dual.error)
            yield Comparison(f"{name}: its absolute gap ≤ tol", size * stage.gap, "≤", allowed)

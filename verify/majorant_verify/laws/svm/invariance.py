"""Changes of the data that change the model only as they must."""

from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law, none_of
from majorant_verify.laws.svm.certificates import reach
from majorant_verify.laws.svm.fits import Stage, as_dense, fit
from majorant_verify.laws.svm.problems import svm_cases
from majorant_verify.oracles.svm import Svm
from majorant_verify.tolerance import SAFETY, Array

_CHANGES = ("repeat", "storage", "permute", "rotate", "translate", "swap")


class _Changed(NamedTuple):
    case: Case
    sources: Array
    """For each new row, the old row that it comes from."""
    turn: Array
    """The new w is `turn` times the old one."""


def _changed(case: Case, change: str, H: Array | None, comparator: Array | None) -> _Changed:
    was_sparse = sparse.issparse(case["X"])
    X, y, weights = as_dense(case["X"]), case["y"], case["sample_weight"]
    sources, turn, options = np.arange(len(y)), np.eye(X.shape[1]), case["options"]
    match change:
        case "repeat":
            if (weights % 1).any():
                raise NotApplicable("the weights are integers")
            sources, weights = sources.repeat(weights.astype(int)), np.ones(len(y))
        case "permute":
            sources = np.random.default_rng(len(y)).permutation(sources)
        case "rotate" if H is not None:
            turn = np.linalg.qr(H[0])[0]
            X = X @ turn.T
        case "translate" if comparator is not None:
            X = X + comparator
        case "swap":
            y, turn = -y, -turn
            if isinstance(pair := options.get("class_weight"), list):
                options = options | {"class_weight": pair[::-1]}
    rows = sparse.csr_array(X[sources]) if was_sparse != (change == "storage") else X[sources]
    data = {"X": rows, "y": y[sources], "sample_weight": weights[sources], "options": options}
    return _Changed(case | data, sources, turn)


@composite
def _cases(draw: st.DrawFn) -> Case:
    case, change = draw(svm_cases(starts=False)), draw(among(*_CHANGES))
    case["options"]["tol"], d = draw(among(1e-8, 1e-12)), case["X"].shape[1]
    # No gap bounds the error of the robust guess, so nothing tells which of its rows are in doubt.
    case["options"]["init"] = "hinge"
    if change == "repeat":
        case["sample_weight"] = np.ceil(case["sample_weight"])
    elif change == "rotate":
        case["H"] = draw(ms.real_arrays(1, d, d))
    elif change == "translate":
        case["comparator"] = draw(ms.real_arrays(d)) * draw(ms.scales(3))
    return case | {"change": change}


@law(
    "svm.invariance",
    "Integer weights equal repeated rows, and dense equals sparse. Permuting the rows, rotating or "
    "translating the features and swapping the labels change the model only as they must.",
    Search(_cases()),
    hypotheses="The runs are compared until a stage has a margin so close to δ that the duality "
    "gaps leave its side open, or, for a translation, a b that is not unique.",
    about="code",
)
def invariance(
    arithmetic: Arithmetic,
    change: str,
    H: Array | None = None,
    comparator: Array | None = None,
    **case: Any,
) -> Sides:
    """A rotation is the Q of `H[0]` = QR, and `comparator` is a translation."""
    other_case, sources, turn = _changed(case, change, H, comparator)
    one, other = fit(arithmetic, **case), fit(arithmetic, **other_case)
    distance = 0.0
    for number, (old, new) in enumerate(zip(one.stages, other.stages, strict=False), 1):
        name = f"stage {number}"
        differing = old.outliers[sources] != new.outliers
        yield none_of(f"{name}: outliers that differ", differing)
        before = one.svm.surrogate(old.point, old.outliers)
        after = other.svm.surrogate(new.point, new.outliers)
        # Changing the data rounds it, as much as computing a margin from it does.
        rounding = _rounding(one.svm, old) + _rounding(other.svm, new)
        gaps = (before * old.gap + after * new.gap).widened(before.error + after.error + rounding)
        yield Comparison(f"{name}: |its change| ≤ the gaps", abs(after - before), "≤", gaps, False)
        turned = (old.point.w * turn).sum(axis=1)
        moved = ((new.point.w - turned) ** 2).sum() / 4
        yield Comparison(f"{name}: ‖change of w‖²/4 ≤ the gaps", moved, "≤", gaps, False)

        if change == "translate" and not _unique_intercept(one.svm, old):
            return
        distance = max(distance, reach(one.svm, old) + reach(other.svm, new))
        margins = old.point.margins[sources].widened(distance / SAFETY)
        yield Comparison(f"{name}: the margins are the same", new.point.margins, "=", margins)
        if one.svm.tied(old.point, reach=distance).any():
            return
    yield none_of("the change in n_iter_", one.model.n_iter_ - other.model.n_iter_)


def _rounding(svm: Svm, stage: Stage) -> float:
    return float(abs(stage.alpha).sum()) * svm.score_error(stage.point.w.floats, stage.intercept)


def _unique_intercept(svm: Svm, stage: Stage) -> bool:
    flat = float(SAFETY * svm.costs.sum().error)
    left, right = svm.intercepts(stage.point.w.floats, stage.outliers, flat)
    return right - left <= reach(svm, stage) / 2

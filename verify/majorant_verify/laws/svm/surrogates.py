"""The truncated loss and its two surrogates."""

from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy import sparse

import majorant_strategies as ms
from majorant.svm.data import as_rows
from majorant.svm.loss import TruncatedLoss
from majorant.svm.problem import Boxes, Solution
from majorant.svm.rows import checked_matrix
from majorant.svm.solver import LinearSolver
from majorant_strategies.reuse import among, composite
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law, none_of
from majorant_verify.laws.svm.certificates import lowest_surrogate
from majorant_verify.laws.svm.fits import fit, fixed_point, restart, restated
from majorant_verify.laws.svm.problems import DELTAS, point_cases, real_svm_cases, svm_cases
from majorant_verify.oracles.svm import Point, Svm, truncated_hinge
from majorant_verify.tolerance import Array, Rounded

_Place = tuple[Point, list[Solution]]


class Functions:
    """The library's F and surrogates at two points, or the oracle's in their place."""

    def __init__(self, arithmetic: Arithmetic, svm: Svm, X: Any, *points: tuple[Array, Any]):
        self._arithmetic, self.svm = arithmetic, svm
        rows = as_rows(checked_matrix(X if sparse.issparse(X) else np.ascontiguousarray(X)))
        start_at, signs = LinearSolver(rows, tol=0, max_steps=0).start_at, np.atleast_2d(svm.y)
        self.v, self.z = (
            (svm.point(w, b), list(map(start_at, signs, np.atleast_2d(w), np.atleast_1d(b))))
            for w, b in points
        )
        self.has_outliers = bool(svm.outliers(self.v[0]).any())

    def objective(self, at: _Place) -> Rounded:
        defined = self.svm.objective(at[0])
        return self._arithmetic.observe("F", lambda: _loss(self.svm).objective(at[1]), defined)

    def surrogate(self, at: _Place, cccp: bool) -> Rounded:
        """g(·; v)."""
        svm = replace(self.svm, cccp=cccp)
        defined, loss = svm.surrogate(at[0], svm.outliers(self.v[0])), _loss(svm)
        boxes = loss.surrogate(loss.outliers(loss.excess(self.v[1])))
        return self._arithmetic.observe("g", lambda: sum(map(Boxes.value, boxes, at[1])), defined)

    def majorization(self) -> Sides:
        touching, above = (self.surrogate(at, self.svm.cccp) for at in (self.v, self.z))
        telling, (rows, features) = self.has_outliers, self.svm.X.shape
        yield Comparison("g(v; v) = F(v)", touching, "=", self.objective(self.v), telling)
        ranked = rows >= 3 and features >= 2
        yield Comparison("F(z) ≤ g(z; v)", self.objective(self.z), "≤", above, telling, ranked)


def _functions(arithmetic: Arithmetic, case: Case) -> Functions:
    arguments = (case[name] for name in ("X", "y", "sample_weight", "options", "method"))
    points = ((case[name], case[f"{name}_intercept"]) for name in ("start", "comparator"))
    return Functions(arithmetic, restated(arithmetic, *arguments), case["X"], *points)


def _loss(svm: Svm) -> TruncatedLoss:
    return TruncatedLoss(list(np.atleast_2d(svm.y)), svm.costs.floats, svm.delta, svm.cccp)


@composite
def _margins(draw: st.DrawFn) -> Case:
    delta, offsets = draw(DELTAS), draw(ms.real_arrays(4)) * draw(ms.scales(12))
    return {"margins": draw(among(0.0, 1.0, delta)) + offsets, "delta": delta}


@law(
    "svm.loss",
    "The truncated hinge is a difference of convex functions: "
    "min([1 − u]₊, 1 − δ) = [1 − u]₊ − [δ − u]₊.",
    Search(_margins()),
    hypotheses="δ < 1.",
    host_only=True,
)
def loss(arithmetic: Arithmetic, margins: Array, delta: float) -> Sides:
    u, one_row = arithmetic.given(margins), TruncatedLoss([np.ones(1)], np.ones(1), delta)
    excess, defined = 1 - margins[:, None], truncated_hinge(u, delta)
    computed = arithmetic.observe("the loss", lambda: list(map(one_row.value, excess)), defined)
    difference = (1 - u).maximum(0) - (delta - u).maximum(0)
    yield Comparison("the loss = [1 − u]₊ − [δ − u]₊", computed, "=", difference)


@law(
    "mm.majorizes",
    "The MM-SVM and CCCP surrogates touch and dominate the truncated objective: g(v; v) = F(v), "
    "and F(z) ≤ g(z; v) for every z.",
    Search(point_cases()),
    host_only=True,
)
def majorizes(arithmetic: Arithmetic, **case: Any) -> Sides:
    return _functions(arithmetic, case).majorization()


@law(
    "svm.tighter",
    "F ≤ the MM-SVM surrogate ≤ the CCCP surrogate, and a point is fixed for one method exactly "
    "when it is for the other.",
    Search(point_cases(), share=0.6),
    Search(svm_cases(), share=0.4),
    hypotheses="For the fixed points: no row of positive cost is tied at δ.",
    about="code",
    real_cases=real_svm_cases,
)
def tighter(arithmetic: Arithmetic, **case: Any) -> Sides:
    if "comparator" not in case:
        yield from _fixed_for_both(arithmetic, case)
        return
    at = _functions(arithmetic, case)
    dropping, linearising = at.surrogate(at.z, cccp=False), at.surrogate(at.z, cccp=True)
    ranked = len(case["y"]) >= 3 and len(case["start"]) >= 2
    yield Comparison("F ≤ the MM-SVM surrogate", at.objective(at.z), "≤", dropping, False)
    label = "the MM-SVM surrogate ≤ the CCCP surrogate"
    yield Comparison(label, dropping, "≤", linearising, at.has_outliers, ranked)


def _fixed_for_both(arithmetic: Arithmetic, case: Case) -> Sides:
    run = fit(arithmetic, **case)
    svm, last = run.svm, fixed_point(run)
    if svm.tied(last.point).any():
        raise NotApplicable("no row of positive cost is tied at δ")
    other = {"method": "mm" if svm.cccp else "cccp", "options": case["options"] | {"max_stages": 1}}
    other_svm, _, (again,), _ = fit(arithmetic, **case | other | restart(last))
    value = other_svm.surrogate(again.point, again.outliers)
    changed = again.outliers != last.outliers
    yield none_of("outliers that the other method changes", changed)
    label, telling = "F, less the gap ≤ the other method's next value", bool(last.outliers.any())
    yield Comparison(label, lowest_surrogate(svm, last, again.point), "≤", value, telling)
    label = "the other method's next value ≤ F"
    yield Comparison(label, value, "≤", svm.objective(last.point), telling)

"""Optimal values from cvxpy, as bounds that do not rest on the solver's word.

The solver's primal and dual points are made feasible and evaluated here, so the optimum lies
between the two values however badly the solve went. A wide interval decides nothing.
"""

import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from majorant_verify.oracles import matrices
from majorant_verify.oracles.bounds import average
from majorant_verify.oracles.svm import Svm
from majorant_verify.tolerance import SOLVER_WIDTH, Array, Rounded

_ACCURATE = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
_UNREGULARISED = {"static_regularization_constant": 1e-14, "tol_feas": 1e-15, "tol_gap_abs": 1e-16}
# Clarabel's settings, tried in turn until the bounds meet. No one of them suits every scale.
_ATTEMPTS: list[dict[str, Any]] = [
    _ACCURATE,
    _ACCURATE | {"max_step_fraction": 0.8},
    _ACCURATE | _UNREGULARISED,
    _ACCURATE | _UNREGULARISED | {"equilibrate_enable": False, "max_step_fraction": 0.8},
    {},
]


class Bounds(NamedTuple):
    lower: Rounded
    upper: Rounded


def least_trace_above(A: Rounded, B: Rounded) -> Bounds | None:
    """min tr(S) subject to S ⪰ A, S ⪰ B. Its dual is max tr(ZA) + tr((I − Z)B), 0 ⪯ Z ⪯ I."""
    cvxpy, d = import_module("cvxpy"), len(A)
    scale = float(max(abs(A.floats).max(), abs(B.floats).max())) or 1.0
    S = cvxpy.Variable((d, d), symmetric=True)
    constraints = [A.floats / scale << S, B.floats / scale << S]

    def bounds() -> Bounds:
        above = Rounded.of(scale * S.value, A.precise)
        first, second = (matrices.eigenvalues(bound - above, False).max() for bound in (A, B))
        upper = matrices.trace(above, False) + d * first.maximum(second).maximum(0)
        values, vectors = np.linalg.eigh(np.atleast_2d(constraints[0].dual_value))
        Z = Rounded.of((vectors * np.clip(values, 0, 1)) @ vectors.T, A.precise)
        Z = Z.widened(d * Z.unit)  # Its spectrum is in [0, 1] only up to rounding.
        return Bounds((Z * (A - B)).sum() + matrices.trace(B, False), upper)

    return _enclose(cvxpy.trace(S), constraints, bounds, scale)


def least_adagrad_cost(G: Rounded) -> Bounds | None:
    """min tr(H) + tr(GᵀG·H⁻¹) over H ≻ 0. Its dual is max 2 tr(UᵀG) over ‖U‖₂ ≤ 1."""
    cvxpy, (rows, d) = import_module("cvxpy"), G.shape
    scale = float(abs(G.floats).max())
    H, Z = cvxpy.Variable((d, d), symmetric=True), cvxpy.Variable((rows, rows), symmetric=True)
    constraints = [cvxpy.bmat([[H, G.floats.T / scale], [G.floats / scale, Z]]) >> 0]

    def bounds() -> Bounds:
        values, vectors = np.linalg.eigh(H.value)
        definite = (vectors * np.maximum(values, SOLVER_WIDTH**2)) @ vectors.T
        found = Rounded.of(scale * (definite + definite.T) / 2, G.precise)
        upper = matrices.trace(found, False) + (G * matrices.solve(found, G, False)).sum()
        left, _, right = np.linalg.svd(-constraints[0].dual_value[d:, :d], full_matrices=False)
        U = Rounded.of(left @ right, G.precise)
        return Bounds(2 * (U.widened(rows * U.unit) * G).sum(), upper)

    return _enclose(cvxpy.trace(H) + cvxpy.trace(Z), constraints, bounds, scale)


def least_last_iterate_bound(size: Rounded, q: Rounded) -> Bounds | None:
    """min (A + Σ w_t² q_t)/(2 Σ w_t), which is at least any c with c²·Σ 1/q_t ≤ A."""
    cvxpy = import_module("cvxpy")
    # In the variables x_t = w_t·√(q_t/A), every term is of order one.
    units = np.sqrt(size.floats / q.floats)
    x = cvxpy.Variable(len(q), nonneg=True)
    objective = cvxpy.quad_over_lin(cvxpy.hstack([1, x]), units / units.max() @ x)

    def bounds() -> Bounds:
        w = Rounded.of(units * np.maximum(x.value, 0), q.precise)
        return Bounds((size / (1 / q).sum()).sqrt(), average(size, w, q))

    return _enclose(objective, [], bounds, scale=0.0)


def least_surrogate(svm: Svm, outliers: Array) -> Bounds | None:
    """The minimum of one stage's surrogate, solved as a QP."""
    cvxpy, (lower, upper) = import_module("cvxpy"), svm.unit_box(outliers) * svm.costs.floats
    w = cvxpy.Variable(svm.X.shape[1])
    b = cvxpy.Variable() if svm.has_intercept else cvxpy.Constant(0.0)
    residuals = 1 - cvxpy.multiply(svm.y, svm.X.tocsr() @ w + b)
    short, beyond = cvxpy.Variable(len(svm.y)), cvxpy.Variable(len(svm.y))
    constraints = [residuals == short - beyond, short >= 0, beyond >= 0]

    def bounds() -> Bounds:
        signed = svm.y * np.clip(constraints[0].dual_value, lower, upper)
        plus, minus = signed[signed > 0].sum(), -signed[signed < 0].sum()
        balanced = signed * min(plus, minus) / np.where(signed > 0, plus or 1, minus or 1)
        balanced = balanced if svm.has_intercept else signed
        imbalance = Rounded.of(balanced, False).sum()
        dual = svm.dual(svm.y * balanced, outliers)
        dual = dual.widened((abs(imbalance.floats) + imbalance.error) * abs(b.value))
        return Bounds(dual, svm.surrogate(svm.point(w.value, float(b.value)), outliers))

    objective = cvxpy.sum_squares(w) / 2 + upper @ short - lower @ beyond
    return _enclose(objective, constraints, bounds, scale=0.0)


def _enclose(
    objective: Any, constraints: list[Any], bounds: Callable[[], Bounds], scale: float
) -> Bounds | None:
    cvxpy, found = import_module("cvxpy"), []
    problem = cvxpy.Problem(cvxpy.Minimize(objective), constraints)
    for settings in _ATTEMPTS:
        try:
            with warnings.catch_warnings(action="ignore"):  # Inaccuracy shows in the bounds.
                problem.solve(solver=cvxpy.CLARABEL, warm_start=False, **settings)
        except BaseException as error:
            # A panic in Clarabel's Rust code has a class that cannot be imported.
            if isinstance(error, cvxpy.SolverError) or type(error).__name__ == "PanicException":
                continue
            raise
        if problem.status in cvxpy.settings.SOLUTION_PRESENT:
            found.append(bounds())
            lower = max((each.lower for each in found), key=lambda side: float(side.floats))
            upper = min((each.upper for each in found), key=lambda side: float(side.floats))
            if upper.floats - lower.floats <= SOLVER_WIDTH * max(scale, float(upper.floats)):
                return Bounds(lower, upper)
    return None

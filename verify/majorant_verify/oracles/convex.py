"""Optimal values from cvxpy, as bounds that do not rest on the solver's word.

The solver's primal and dual points are made exactly feasible and evaluated here, so the optimum
lies between the two values however badly the solve went. A wide interval decides nothing.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np

from majorant_verify.oracles import matrices
from majorant_verify.oracles.svm import Svm
from majorant_verify.tolerance import SOLVER_WIDTH, Array, Rounded

_ACCURACY = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


class Bounds(NamedTuple):
    lower: Rounded
    upper: Rounded


def least_trace_above(A: Rounded, B: Rounded) -> Bounds | None:
    """min tr(S) subject to S ⪰ A, S ⪰ B. Its dual is max tr(ZA) + tr((I − Z)B), 0 ⪯ Z ⪯ I."""
    import cvxpy

    d = len(A)
    scale = float(max(abs(A.floats).max(), abs(B.floats).max())) or 1.0
    S = cvxpy.Variable((d, d), symmetric=True)
    constraints = [S >> A.floats / scale, S >> B.floats / scale]
    if not _solved(cvxpy.Problem(cvxpy.Minimize(cvxpy.trace(S)), constraints)):
        return None

    above = Rounded.of(scale * np.asarray(S.value), A.precise)
    shortfalls = [matrices.eigenvalues(bound - above, False).max() for bound in (A, B)]
    upper = matrices.trace(above, False) + d * shortfalls[0].maximum(shortfalls[1]).maximum(0)
    values, vectors = np.linalg.eigh(np.atleast_2d(constraints[0].dual_value))
    Z = Rounded.of((vectors * np.clip(values, 0, 1)) @ vectors.T, A.precise)
    Z = Z.widened(d * Z.unit)  # Its spectrum is in [0, 1] only up to rounding.
    lower = (Z * (A - B)).sum() + matrices.trace(B, False)
    return _decisive(lower, upper, scale)


def least_surrogate(svm: Svm, outliers: Array) -> Bounds | None:
    """The minimum of one stage's surrogate, solved as a QP."""
    import cvxpy

    lower, upper = svm.box(outliers)
    w, b = cvxpy.Variable(svm.X.shape[1]), cvxpy.Variable()
    residuals = 1 - cvxpy.multiply(svm.y, svm.X.tocsr() @ w + b)
    short, beyond = cvxpy.Variable(len(svm.y)), cvxpy.Variable(len(svm.y))
    constraints = [residuals == short - beyond, short >= 0, beyond >= 0]
    objective = cvxpy.sum_squares(w) / 2 + upper @ short - lower @ beyond
    if not _solved(cvxpy.Problem(cvxpy.Minimize(objective), constraints)):
        return None

    primal = svm.surrogate(svm.point(np.asarray(w.value), np.asarray(b.value).item()), outliers)
    signed = svm.y * np.clip(np.asarray(constraints[0].dual_value), lower, upper)
    plus, minus = signed[signed > 0].sum(), -signed[signed < 0].sum()
    balanced = signed * min(plus, minus) / np.where(signed > 0, plus or 1, minus or 1)
    dual = svm.dual(svm.y * balanced, outliers)
    imbalance = Rounded.of(balanced, False).sum()
    dual = dual.widened((abs(imbalance.floats) + imbalance.error) * abs(np.asarray(b.value)))
    return _decisive(dual, primal, float(primal.floats))


def _solved(problem: Any) -> bool:
    import cvxpy

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Inaccuracy shows in the width of the bounds.
        try:
            problem.solve(solver=cvxpy.CLARABEL, **_ACCURACY)
        except cvxpy.SolverError:
            return False
    return problem.status in cvxpy.settings.SOLUTION_PRESENT


def _decisive(lower: Rounded, upper: Rounded, scale: float) -> Bounds | None:
    return Bounds(lower, upper) if upper.floats - lower.floats <= SOLVER_WIDTH * scale else None

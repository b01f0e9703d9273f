"""The scikit-learn estimators that see all rows at once."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from majorant import _checks, mm
from majorant._arrays import beside, to_host
from majorant._checks import Array
from majorant.svm.classifier import Classifier
from majorant.svm.data import as_rows
from majorant.svm.device import is_device_matrix, stored_values
from majorant.svm.kernel import Kernel, KernelFunction, make_kernel
from majorant.svm.kernel_solver import KernelSolver
from majorant.svm.loss import TruncatedLoss
from majorant.svm.problem import Boxes, Solution
from majorant.svm.solver import LinearSolver
from majorant.svm.targets import ClassWeight, Targets, read_targets, sample_weights
from majorant.svm.truncation import Stage, Truncation

_DEFAULT_TOL, _LARGEST_START = 1e-8, 1e50


class _BatchSVC(Classifier):
    C: float
    class_weight: ClassWeight
    tol: float
    max_iter: int

    def _checked_input(self, X: Any, y: Any, weights: ArrayLike | None) -> tuple[Any, Targets]:
        _checks.number("tol", self.tol, above=0, below=1)
        _checks.count("max_iter", self.max_iter)
        rows, labels = self._checked_rows(X, y)
        targets = read_targets(labels, self.C, weights, self.class_weight)
        return rows, targets.beside(stored_values(rows))

    def _adopt(
        self, X: Any, targets: Targets, solutions: Sequence[Solution], linear: bool = True
    ) -> None:
        self._begin_model(X, targets.classes)
        if linear:
            self.coef_ = np.array([found.w for found in solutions])
            duals = np.stack([found.alpha * targets.signs(k) for k, found in enumerate(solutions)])
        else:
            duals = np.array([found.w for found in solutions])
        self.intercept_ = np.array([found.intercept for found in solutions])
        support = np.flatnonzero(duals.any(axis=0))
        self.support_, self.dual_coef_ = to_host(support), to_host(duals[:, support])
        self.duality_gap_ = max(found.gap for found in solutions)

    def _warn_about_gap(self, solutions: Sequence[Solution], convex: bool = True) -> None:
        worst = max(solutions, key=lambda found: found.gap)
        if worst.gap <= self.tol:
            return
        if worst.steps >= self.max_iter:
            remedy = "raise max_iter, or scale the features"
        else:
            remedy = "rounding stops it here, so scale the features, lower C or raise tol"
        if not convex:
            remedy += "; if the kernel is not positive semidefinite, choose one that is"
        message = f"the duality gap is {worst.gap:.2g}, above tol={self.tol:g}; {remedy}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class HingeSVC(_BatchSVC):
    """Minimises ½‖w‖² + Σ C_i[1 − y_i(w·x_i + b)]₊, with C_i = C × sample weight × class weight.

    `tol` is the relative duality gap, and `max_iter` limits the Newton steps (`n_iter_`). With
    more than two classes, each is set against the rest.
    """

    def __init__(
        self,
        C: float = 1.0,
        *,
        class_weight: ClassWeight = None,
        tol: float = _DEFAULT_TOL,
        max_iter: int = 5000,
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
    ) -> Self:
        """Fit from zero, or from the given point, which the result is never worse than."""
        rows, targets = self._checked_input(X, y, sample_weight)
        solver, solutions = LinearSolver(as_rows(rows), self.tol, self.max_iter), []
        for k, (w, b) in enumerate(_starts(targets, rows.shape[1], coef_init, intercept_init)):
            signs, costs = targets.signs(k), targets.costs
            plain = Boxes(signs, np.zeros_like(costs), costs)
            solutions.append(solver.solve(plain, solver.start_at(signs, w, b), b))
        self._adopt(X, targets, solutions)
        self.objective_ = sum(found.value for found in solutions)
        self.n_iter_ = max(found.steps for found in solutions)
        self._warn_about_gap(solutions)
        return self


class TruncatedSVC(_BatchSVC):
    """Lowers F = ½‖w‖² + Σ C_i·min([1 − u_i]₊, 1 − δ), where u_i = y_i(w·x_i + b).

    Rows with u_i < δ are outliers: they add a constant and do not pull on the model. Each stage
    solves a convex surrogate for the current outliers, until they repeat. `method="mm"` drops
    them from the surrogate, and `"cccp"` linearises their loss.

    `tol` and `max_iter` apply to each stage, and `n_iter_` counts the stages. On large data the
    early stages stop short of `tol`, unless `exact_stages` or `tol` is below its default. `kernel`,
    `gamma`, `degree`, `coef0` and `cache_size` are those of scikit-learn's `SVC`. With more than
    two classes, each is set against the rest.
    """

    exact_stages = True  # For a model that version 0.1 pickled.

    def __init__(
        self,
        C: float = 1.0,
        *,
        delta: float = 0.0,
        method: str = "mm",
        class_weight: ClassWeight = None,
        kernel: str | KernelFunction = "linear",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        cache_size: float = 200.0,
        tol: float = _DEFAULT_TOL,
        max_iter: int = 5000,
        max_stages: int = 1000,
        exact_stages: bool = False,
    ) -> None:
        self.C = C
        self.delta = delta
        self.method = method
        self.class_weight = class_weight
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.cache_size = cache_size
        self.tol = tol
        self.max_iter = max_iter
        self.max_stages = max_stages
        self.exact_stages = exact_stages

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        coef_init: ArrayLike | None = None,
        intercept_init: ArrayLike | None = None,
        on_stage: Callable[[Stage], object] | None = None,
    ) -> Self:
        """Fit from the plain SVM, or from the outliers of the given point."""
        delta = _checks.number("delta", self.delta, below=1)
        max_stages = _checks.count("max_stages", self.max_stages)
        given = coef_init is not None or intercept_init is not None
        self._check_method(given, is_device_matrix(X))
        rows, targets = self._checked_input(X, y, sample_weight)
        weights = sample_weights(sample_weight, rows.shape[0])
        kernel = make_kernel(self.kernel, self.gamma, self.degree, self.coef0, rows, weights)
        solver, linear = self._solver(kernel, rows), kernel.function == "linear"
        # Whoever asks for more digits than the default wants them more than speed.
        exact = _checks.flag("exact_stages", self.exact_stages) or self.tol < _DEFAULT_TOL
        rough = solver.rough() if isinstance(solver, LinearSolver) and not exact else None

        runs, proved = [], True
        width = rows.shape[1 if linear else 0]
        for k, (w, b) in enumerate(_starts(targets, width, coef_init, intercept_init)):
            loss = TruncatedLoss(targets.signs(k), targets.costs, delta, self.method == "cccp")
            truncation = Truncation(loss, solver, rough, k, max_stages)
            runs.append(truncation.run(solver.start_at(loss.y, w, b), given, on_stage))
            proved = proved and truncation.is_local_minimum(runs[-1].point)

        solutions = [run.point.solution for run in runs]
        self._adopt(X, targets, solutions, linear)
        self.kernel_, self.local_minimum_ = kernel, proved
        if not linear:
            self.support_vectors_ = kernel.vectors(rows, self.support_)
        self._summarise(runs, targets)
        self._warn_about_gap(solutions, kernel.semidefinite)
        if not all(run.converged for run in runs):
            message = f"the outliers still change after {max_stages} stages; raise max_stages"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if collapse := _collapse(solutions, targets):
            warnings.warn(collapse, stacklevel=2)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def _check_method(self, warm: bool, gpu: bool) -> None:
        if self.kernel != "linear" and gpu:
            raise ValueError("CuPy input needs kernel='linear'")
        if self.method not in ("mm", "cccp"):
            raise ValueError(f"method must be 'mm' or 'cccp', got {self.method!r}")
        if self.kernel != "linear" and self.method != "mm":
            raise ValueError("method='cccp' needs kernel='linear'; use method='mm'")
        if self.kernel != "linear" and warm:
            raise ValueError("coef_init and intercept_init need kernel='linear'")

    def _solver(self, kernel: Kernel, rows: Any) -> LinearSolver | KernelSolver:
        cache_size = _checks.number("cache_size", self.cache_size, above=0)
        if kernel.function == "linear":
            return LinearSolver(as_rows(rows), self.tol, self.max_iter)
        return KernelSolver(kernel, rows, self.tol, self.max_iter, cache_size)

    def _summarise(self, runs: Sequence[mm.Result[Stage]], targets: Targets) -> None:
        self.n_iter_ = max(len(run.history) for run in runs)
        padded = [np.pad(run.history, (0, self.n_iter_ - len(run.history)), "edge") for run in runs]
        self.history_ = np.sum(padded, axis=0)
        self.objective_ = float(self.history_[-1])
        if len(runs) == 1:
            self.outliers_ = to_host(np.flatnonzero(runs[0].point.outliers))
            return
        # Half the lead of a row's own class over its best rival is, for two classes, its margin.
        scores = np.stack(
            [_fitted_scores(r.point.solution, targets, k) for k, r in enumerate(runs)]
        )
        own = beside(scores, np.array(targets.problems))[:, None] == targets.codes
        lead = (scores * own).sum(axis=0) - np.where(own, -np.inf, scores).max(axis=0)
        self.outliers_ = to_host(np.flatnonzero((lead / 2 < self.delta) & (targets.costs > 0)))

    def _scores(self, X: Any) -> Array:
        if self.kernel_.function == "linear":
            return super()._scores(X)
        sums = self.kernel_.expand(X, self.support_vectors_, self.dual_coef_.T)
        return np.asarray(sums + self.intercept_)


def _starts(
    targets: Targets, features: int, coef: ArrayLike | None, intercept: ArrayLike | None
) -> list[tuple[Array, float]]:
    count = len(targets.problems)
    w = np.zeros((count, features)) if coef is None else _checks.real_array("coef_init", coef)
    b = np.zeros(count) if intercept is None else _checks.real_array("intercept_init", intercept)
    if np.atleast_2d(w).shape != (count, features) or b.size != count:
        raise ValueError(
            f"coef_init must have shape ({count}, {features}) and intercept_init ({count},), "
            f"got {w.shape} and {b.shape}"
        )
    if max(np.abs(w).max(), np.abs(b).max()) > _LARGEST_START:
        raise ValueError(f"coef_init and intercept_init must be within ±{_LARGEST_START:g}")
    return list(zip(np.atleast_2d(w).astype(np.float64, "C"), b.ravel().tolist(), strict=True))


def _fitted_scores(solution: Solution, targets: Targets, problem: int) -> Array:
    scores: Array = targets.signs(problem) * (1 - solution.residuals)
    return scores


def _collapse(solutions: Sequence[Solution], targets: Targets) -> str | None:
    """The warning for a model that has given up on a class."""
    if len(solutions) == 1:
        positive = _fitted_scores(solutions[0], targets, 0)[targets.costs > 0] > 0
        if positive.all() or not positive.any():
            return (
                "the model collapsed to a constant: it puts every training row in one class; "
                "set class_weight='balanced', lower delta or raise C"
            )
    elif lost := targets.classes[[not found.w.any() for found in solutions]].tolist():
        return (
            f"the model collapsed to a constant for the classes {lost}; lower delta, raise C, "
            "or wrap the estimator in sklearn.multiclass.OneVsOneClassifier"
        )
    return None

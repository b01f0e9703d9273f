"""Trains the batch SVMs on checked arrays. It does not need scikit-learn, which is slow to load."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from majorant import _checks
from majorant._arrays import to_host
from majorant._checks import Array
from majorant.svm.data import as_rows
from majorant.svm.device import is_device_matrix, stored_values
from majorant.svm.gram import Gram
from majorant.svm.kernel import Kernel, KernelFunction, make_kernel
from majorant.svm.kernel_solver import KernelSolver
from majorant.svm.loss import TIE, TruncatedLoss, cap_for
from majorant.svm.problem import Boxes, Solution, Solver
from majorant.svm.solver import LinearSolver
from majorant.svm.start import robust_start
from majorant.svm.targets import ClassWeight, Targets, read_targets, sample_weights
from majorant.svm.truncation import Stage, Truncation

DEFAULT_TOL, _LARGEST_START = 1e-8, 1e50


@dataclass(frozen=True)
class Options:
    """The arguments of `TruncatedSVC`. A `delta` of None asks for the plain hinge."""

    C: float = 1.0
    delta: float | None = -1.0
    init: str = "robust"
    method: str = "mm"
    class_weight: ClassWeight = None
    fit_intercept: bool = True
    kernel: str | KernelFunction = "linear"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    cache_size: float = 200.0
    tol: float = DEFAULT_TOL
    max_iter: int = 5000
    max_stages: int = 1000
    exact_stages: bool = False

    def __post_init__(self) -> None:
        _checks.number("C", self.C, above=0)
        _checks.number("tol", self.tol, above=0, below=1)
        _checks.number("cache_size", self.cache_size, above=0)
        _checks.count("max_iter", self.max_iter)
        _checks.count("max_stages", self.max_stages)
        _checks.flag("exact_stages", self.exact_stages)
        _checks.flag("fit_intercept", self.fit_intercept)
        if self.delta is not None:
            _checks.number("delta", self.delta, below=1)
        if self.init not in ("robust", "hinge"):
            raise ValueError(f"init must be 'robust' or 'hinge', got {self.init!r}")
        if self.method not in ("mm", "cccp"):
            raise ValueError(f"method must be 'mm' or 'cccp', got {self.method!r}")
        if self.kernel != "linear" and self.method != "mm":
            raise ValueError("method='cccp' needs kernel='linear'; use method='mm'")
        if self.kernel != "linear" and not self.fit_intercept:
            raise ValueError("fit_intercept=False needs kernel='linear'")


@dataclass
class Trained:
    """The estimators' attributes, without their underscore."""

    classes: Array
    kernel: Kernel
    coef: Array | None
    """None with a kernel."""
    intercept: Array
    support: Array
    n_support: Array
    dual_coef: Array
    duality_gap: float
    objective: float
    n_iter: int
    history: Array
    outliers: Array
    outlier_margins: Array
    """Each is below δ. With more than two classes, it is 2 less the total loss."""
    local_minimum: bool
    unconverged: list[str] = field(default_factory=list)
    """Warnings that a limit was reached."""
    collapse: str | None = None
    """The warning for a model that has given up on a class."""


def train(
    X: Any,
    y: Array,
    options: Options,
    sample_weight: ArrayLike | None = None,
    coef_init: ArrayLike | None = None,
    intercept_init: ArrayLike | None = None,
    on_stage: Callable[[Stage], object] | None = None,
) -> Trained:
    """`X` has passed `checked_matrix` or is on a GPU, and `y` has a label for each row."""
    given = coef_init is not None or intercept_init is not None
    if options.kernel != "linear" and is_device_matrix(X):
        raise ValueError("CuPy input needs kernel='linear'")
    if options.kernel != "linear" and given:
        raise ValueError("coef_init, intercept_init and warm_start need kernel='linear'")
    targets = read_targets(y, options.C, sample_weight, options.class_weight)
    targets, weights = targets.beside(stored_values(X)), sample_weights(sample_weight, X.shape[0])
    kernel = make_kernel(options.kernel, options.gamma, options.degree, options.coef0, X, weights)
    solver, linear = _solver(kernel, X, options), kernel.function == "linear"
    points = _points(targets, X.shape[1 if linear else 0], coef_init, intercept_init)
    if not options.fit_intercept and any(b for _, b in points):
        raise ValueError("intercept_init must be 0 with fit_intercept=False")
    starts = [solver.start_at(y, w, b) for y, (w, b) in zip(targets.signs, points, strict=True)]

    outliers, proved, converged = np.zeros_like(targets.costs, bool), False, True
    margins = np.empty(0)
    if options.delta is None:
        zeros = np.zeros_like(targets.costs)
        solutions: Sequence[Solution] = [
            solver.solve(Boxes(signs, zeros, targets.costs), start, start.intercept)
            for signs, start in zip(targets.signs, starts, strict=True)
        ]
        history = np.array([sum(found.value for found in solutions)])
        n_iter = max(found.steps for found in solutions)
    else:
        # Whoever asks for more digits than the default wants them more than speed.
        rough = [] if options.exact_stages or options.tol < DEFAULT_TOL else solver.rough()
        loss = TruncatedLoss(targets.signs, targets.costs, options.delta, options.method == "cccp")
        intercepts = [start.intercept for start in starts]
        if given:
            outliers = loss.outliers(loss.excess(starts))
        elif options.init == "robust":
            starts, outliers = robust_start(solver, targets, exact=not rough)
        truncation = Truncation(loss, solver, rough, options.max_stages)
        run = truncation.run(outliers, starts, intercepts, on_stage)
        (outliers, solutions, _), history, converged = run.point, run.history, run.converged
        n_iter, proved = len(history), truncation.is_local_minimum(run.point)
        margins = to_host(cap_for(0.0, len(solutions)) - loss.excess(solutions)[outliers])

    pairs = zip(solutions, targets.signs, strict=True)
    duals = np.stack([found.alpha * signs if linear else found.w for found, signs in pairs])
    support = np.flatnonzero(duals.any(axis=0))
    trained = Trained(
        classes=targets.classes,
        kernel=kernel,
        coef=np.array([found.w for found in solutions]) if linear else None,
        intercept=np.array([found.intercept for found in solutions]),
        support=to_host(support),
        n_support=np.bincount(to_host(targets.codes[support]), minlength=len(targets.classes)),
        dual_coef=to_host(duals[:, support]),
        duality_gap=max(found.gap for found in solutions),
        objective=float(history[-1]),
        n_iter=n_iter,
        history=history,
        outliers=to_host(np.flatnonzero(outliers)),
        outlier_margins=margins,
        local_minimum=proved,
        collapse=None if options.delta is None else _collapse(solutions, targets),
    )
    if (worst := max(solutions, key=lambda found: found.gap)).gap > options.tol:
        trained.unconverged.append(_gap_warning(worst, options, kernel))
    if not converged:
        message = f"the outliers still change after {options.max_stages} stages; raise max_stages"
        trained.unconverged.append(message)
    return trained


def _solver(kernel: Kernel, X: Any, options: Options) -> Solver:
    tol, steps, intercept = options.tol, options.max_iter, options.fit_intercept
    if kernel.function == "linear":
        return LinearSolver(as_rows(X, centre=intercept), tol, steps, intercept)
    return KernelSolver(Gram(kernel, X, options.cache_size), tol, steps)


def _points(
    targets: Targets, features: int, coef: ArrayLike | None, intercept: ArrayLike | None
) -> list[tuple[Array, float]]:
    count = len(targets.signs)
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


def _gap_warning(worst: Solution, options: Options, kernel: Kernel) -> str:
    if worst.steps >= options.max_iter:
        remedy = "raise max_iter, or scale the features"
    else:
        remedy = "rounding stops it here, so scale the features, lower C or raise tol"
    if not kernel.semidefinite:
        remedy += "; if the kernel is not positive semidefinite, choose one that is"
    return f"the duality gap is {worst.gap:.2g}, above tol={options.tol:g}; {remedy}"


def _collapse(solutions: Sequence[Solution], targets: Targets) -> str | None:
    scores = targets.scores(solutions)[:, targets.costs > 0]
    if len(solutions) == 1:
        positive = scores[0] > 0
        if positive.all() or not positive.any():
            return (
                "the model collapsed to a constant: it puts every training row in one class; "
                "set class_weight='balanced', lower delta or raise C"
            )
    elif lost := targets.classes[to_host(scores.max(1) - scores.min(1)) <= TIE].tolist():
        return (
            f"the model collapsed to a constant for the classes {lost}; "
            "set class_weight='balanced', lower delta or raise C"
        )
    return None

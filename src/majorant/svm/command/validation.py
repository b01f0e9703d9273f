"""Cross-validation, and the choice of C and δ by it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from majorant._checks import Array
from majorant.svm.files.model import Task, fit_model
from majorant.svm.kernel import spreads
from majorant.svm.training import Options

DELTAS = (-1.0, -2.0, 0.0)

_COSTS, _RATIO, _FIRST_COST = 9, 4.0, 4.0**-3
# Larger costs take longer, so the search ends after this many that do worse.
_PATIENCE = 2
# More digits would change next to no prediction.
_TOL = 1e-4


class Trial(NamedTuple):
    options: Options
    right: int


def rising_costs(task: Task, options: Options, first: float | None) -> list[float]:
    """The effect of C goes with the square of the rows' spread."""
    if first is None:
        X = task.prepared()[0]
        spread = spreads(X, np.ones(X.shape[0]))[0] if options.kernel == "linear" else 1.0
        first = _FIRST_COST / 2 ** round(np.log2(spread or 1.0))
    return [first * _RATIO**k for k in range(_COSTS)]


def best_trial(
    task: Task,
    grid: Sequence[Sequence[Options]],
    folds: int,
    on_trial: Callable[[Trial], object],
    patient: bool,
) -> Trial:
    """The first of the most accurate. `grid` has a row for each cost."""
    parts = _folds(task.codes, folds)
    trials: list[Trial] = []
    worse = 0
    for row in grid:
        for options in row:
            trials.append(Trial(options, _right(task, parts, options)))
            on_trial(trials[-1])
        best = max(trials, key=lambda trial: trial.right)
        worse = 0 if any(trial.right == best.right for trial in trials[-len(row) :]) else worse + 1
        if worse > _PATIENCE and not patient:
            break
    return best


def _folds(codes: Array, folds: int) -> Array:
    """The fold of each row. Each class is dealt out evenly, and the same way every time."""
    if folds > len(codes) or np.count_nonzero(np.bincount(codes) > 1) < 2:
        raise ValueError(f"{folds} folds need {folds} rows, and two classes with two rows each")
    shuffled = np.random.default_rng(0).permutation(len(codes))
    parts = np.empty(len(codes), int)
    parts[shuffled[np.argsort(codes[shuffled], kind="stable")]] = np.arange(len(codes)) % folds
    return parts


def _right(task: Task, parts: Array, options: Options) -> int:
    options, right = replace(options, tol=max(options.tol, _TOL)), 0
    for fold in range(parts.max() + 1):
        model, _ = fit_model(task.part(np.flatnonzero(parts != fold)), options)
        held = task.part(np.flatnonzero(parts == fold))
        truth = np.array(task.classes, object)[held.codes]
        right += int(np.count_nonzero(model.labels(model.scores(held.X)) == truth))
    return right

"""Λ_t, tr(H_t) and q_t of a run: from majorant's own record, or recovered from the steps."""

import inspect
from typing import NamedTuple

import numpy as np

import majorant as mj
from majorant.monotone import rise
from majorant_verify.auditing.history import History
from majorant_verify.auditing.training import Course, Training
from majorant_verify.checking.checks.preconditioner import recover
from majorant_verify.checking.runs import SubjectError, Trace, traced
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.trial import Tensor, Trial
from majorant_verify.law import NotApplicable
from majorant_verify.rules.hyperparameters import USUAL, Hyper
from majorant_verify.subjects.subject import Subject
from majorant_verify.tolerance import RESOLVED, SAFETY, Array

_AT_ONCE = 2**20
_EPS = float(np.finfo(np.float64).eps)
# A step may miss by this share of the largest one at that time.
_NEGLIGIBLE = 1e-4


class Measured(NamedTuple):
    history: History
    run: mj.bounds.Run


def keeps_record(subject: Subject) -> bool:
    """Whether it is one of majorant's own presets. A subclass may step in another way."""
    own = inspect.isclass(subject.core) and subject.core.__module__ == mj.Adam.__module__
    return own and subject.make is subject.core


def recorded(training: Training) -> Measured:
    """Runs an optimizer that was built with `record=True`."""
    optimizer = training.stepper.optimizer
    variation, trace = np.transpose(
        [(optimizer.variation, optimizer.trace) for _ in training.steps()]
    )
    run = optimizer.run
    return Measured(History(run.rates, run.q, variation, trace), run)


def require_recoverable(setting: Setting, hyper: Hyper) -> None:
    """Raises `NotApplicable` unless a step can be θ − η·d/H with H made from the gradients."""
    subject = setting.subject
    if subject.fixed.get("weight_decay", subject.default("weight_decay")):
        raise NotApplicable(
            "weight decay is mixed into its steps, and no bound on the loss covers it; "
            "set weight_decay=0 to audit the rest"
        )
    if not setting.repeatable:
        raise NotApplicable("its steps are random")
    if not setting.elementwise:
        raise NotApplicable("its rule is not elementwise, so it has no diagonal H_t")
    gradients = np.random.default_rng(0).standard_normal((8, 4))
    trial = Trial("float64", hyper, (Tensor((4, 1)),), np.zeros(4), gradients, len(gradients))
    try:
        here, there = (traced(subject, trial.but(start=trial.start + x)).theta for x in (0, 1))
    except SubjectError as error:
        raise NotApplicable(f"it raised on other gradients: {error}") from None
    if (
        here.shape != there.shape
        or (abs(there - here - 1) > RESOLVED * _EPS * (1 + abs(here))).any()
    ):
        raise NotApplicable("its steps depend on θ itself, as with weight decay or a projection")


def recovered(setting: Setting, course: Course, rate: float) -> Measured:
    """Raises `NotApplicable` unless a positive diagonal H_t explains every step."""
    subject, steps = setting.subject, len(course.gradients)
    moves = -np.diff(course.theta, axis=0)
    _refuse_signs(moves, course.theta)
    defaults = {name: subject.default(name) for name in USUAL if name not in subject.fixed}
    hyper = {name: value for name, value in defaults.items() if isinstance(value, int | float)}
    hyper |= {"lr": rate, "weight_decay": 0.0}

    H, pushes, monotone = np.empty_like(moves), np.empty_like(moves), True
    width = max(_AT_ONCE // steps, 1)
    for first in range(0, moves.shape[1], width):
        part = np.s_[:, first : first + width]
        H[part], pushes[part], rising = _heights(setting, hyper, Course(*(x[part] for x in course)))
        monotone &= rising
    slack = (
        _NEGLIGIBLE * abs(moves).max(axis=1) + SAFETY * RESOLVED * _EPS * abs(course.theta).max()
    )
    if (missed := abs(pushes / H - moves).max(axis=1) > slack).any():
        raise NotApplicable(f"no finite, positive H_t explains its step {missed.argmax() + 1}")

    directions, rates = pushes / rate, np.full(steps, rate)
    q = (directions * directions / H).sum(axis=1)
    history = History(rates, q, _variation(H), H.sum(axis=1))
    values, momentum = setting.rule.values(subject, hyper) if setting.rule else {}, None
    if beta := values.get("beta1", values.get("momentum")):
        if beta >= 1:
            raise NotApplicable(f"its momentum of {beta:g} never fades")
        # m_t/d_t, which undoes Adam's bias correction or the heavy ball's gain.
        share = 1 - beta ** (np.arange(1, steps + 1) if "beta1" in values else np.ones(steps))
        K, last = H * (share / rate)[:, None], share[-1] * np.linalg.norm(directions[-1])
        momentum = mj.bounds.Momentum(beta, share * rate * q, _variation(K)[-1], last)
    trace = history.trace[-1] if monotone else None
    return Measured(history, mj.bounds.Run(rates, q, history.variation[-1], trace, momentum))


def _heights(setting: Setting, hyper: Hyper, course: Course) -> tuple[Array, Array, bool]:
    """H_t, η_t·d_t, and whether H_t never falls."""
    steps, width = course.gradients.shape
    trial = Trial("float64", hyper, (Tensor((width,)),), course.theta[0], course.gradients, steps)
    columns = np.arange(width)
    trace = Trace(course.theta, np.column_stack([0 * columns, columns, columns]))
    found, known, pushes, rounding = recover(setting, trial, trace)
    if (against := (known & (found.floats <= 0)).any(axis=1)).any():
        raise NotApplicable(
            f"its step {against.argmax() + 1} goes against the gradient, "
            "so no positive H_t explains it"
        )
    if not known.any(axis=0).all():
        raise NotApplicable("some parameters never move by more than rounding")
    H = _steadied(found.floats, SAFETY * rounding, known)
    error = np.where(known, SAFETY * found.error, np.inf)
    rising = (H + error >= np.maximum.accumulate(H - error)).all(axis=0)
    return np.where(rising, np.maximum.accumulate(H), H), pushes, bool(rising.all())


def _steadied(values: Array, error: Array, known: Array) -> Array:
    """Each column, moved only when it leaves its error: Λ_T would add up rounding linearly."""
    low, high = np.where(known, values - error, 0), np.where(known, values + error, np.inf)
    steady, row = np.empty_like(values), values[known.argmax(axis=0), np.arange(values.shape[1])]
    for t in range(len(values)):
        steady[t] = row = np.minimum(np.maximum(row, low[t]), high[t])
    return steady


def _refuse_signs(moves: Array, theta: Array) -> None:
    """Dividing by a step of fixed size would only give back the size of the gradient."""
    sizes, rounding = abs(moves), RESOLVED * _EPS * abs(theta).max()
    largest = sizes.max(axis=1, keepdims=True)
    if largest.max() > RESOLVED * rounding and ((largest - sizes <= rounding) | (sizes == 0)).all():
        raise NotApplicable("all parameters move by the same amount, as in a sign method")


def _variation(H: Array) -> Array:
    return np.cumsum(np.append(H[0].max(), rise(H[:-1], H[1:], diagonal=True)))

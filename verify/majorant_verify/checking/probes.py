"""Finds out what kind of method a subject is, so that it is held only to what applies."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from majorant_verify.checking.claims import agree, drift, unit
from majorant_verify.checking.draws import COLUMNS, Draws
from majorant_verify.checking.reference import follows
from majorant_verify.checking.runs import WIDEST, SubjectError, Trace, traced
from majorant_verify.checking.specs import Spec, variants
from majorant_verify.checking.trial import Tensor, Trial, representable
from majorant_verify.law import NotApplicable
from majorant_verify.rules import RULES
from majorant_verify.subjects.subject import Subject
from majorant_verify.tolerance import SAFETY

LASTING = 1100
"""The length of a run that shows what a method does once it has warmed up."""

_MATCHING_TRIALS = 40
_NUDGE = 2.0**-8
_MATRIX = (3, 4)
_VECTOR = Tensor((2**17 + 1,))  # A limit on the norm of a step shows only with many elements.


def is_repeatable(subject: Subject, draws: Draws) -> bool:
    trial = draws.tame([_MATRIX], 4)
    try:
        first, second = traced(subject, trial), traced(subject, trial)
        return np.array_equal(first.theta, second.theta, equal_nan=True)
    except SubjectError:
        return True  # The checks will meet the exception, and report it.


def is_elementwise(subject: Subject, draws: Draws) -> bool:
    """Whether elements move as they do alone, whatever their neighbours and their tensor's rank."""
    tame = draws.tame([(COLUMNS,), _MATRIX, (2, 3, 2), (2, 2, 3, 2)], 8)
    tame = tame.but(hyper=tame.hyper | draws.only({"weight_decay": 0.1}))
    # Clipping by a norm shows only when a neighbour is large.
    scales = np.where(np.arange(COLUMNS) % 2, 10.0 ** min(WIDEST[tame.dtype], 12) / 16, 1)
    uneven = tame.but(gradients=representable(tame.gradients * scales, tame.dtype))
    try:
        alike = all(_as_if_alone(subject, t, column) for t in (tame, uneven) for column in (0, 1))
        return alike and _as_if_alone(subject, tame.but(tensors=(_VECTOR,), steps=3), 0, some=True)
    except SubjectError:
        return False


def _as_if_alone(subject: Subject, trial: Trial, column: int, some: bool = False) -> bool:
    """With `some`, one such element is enough, and the others are left for the checks to report."""
    numbers = {"start": trial.start[[column]], "gradients": trial.gradients[:, [column]]}
    alone = traced(subject, trial.but(tensors=(Tensor(_MATRIX),), **numbers)).only([0]).theta
    among = traced(subject, trial)
    copies = among.only(among.columns == column)
    if some and len(copies) == len(alone) - 1:
        copies = copies.only([np.argmin(abs(copies.theta - alone).sum(axis=0))])
    wanted = np.repeat(alone, len(copies.places), axis=1)
    return agree("", copies, wanted, drift(wanted, trial.dtype)).mismatch() is None


def steps_along_the_gradient(subject: Subject, draws: Draws) -> bool:
    """Whether, after short and long histories, the step is a multiple of a small gradient."""
    trial, multiples = draws.tame([(4,)], 3), np.array([1, 0, 2, -1])
    hyper = draws.only({"lr": 1.0}) | subject.without_decay
    # Every element has the same history. Its signs cancel, so that θ stays small.
    cycle = np.concatenate([trial.gradients[:, :1], -trial.gradients[:, :1]])
    for steps in (1, 2, 11, LASTING):
        gradients = np.vstack([np.resize(cycle, (steps, 1)).repeat(4, 1), _NUDGE * multiples])
        numbers = {"start": np.zeros(4), "gradients": gradients, "steps": steps + 1}
        try:
            trace = traced(subject, trial.but(hyper=hyper, tensors=(Tensor((4,)),), **numbers))
        except SubjectError:
            return False
        before, after = trace.theta[-2:].astype(np.float64)
        moves, rounding = before - after, SAFETY * unit(trial.dtype) * abs(before)
        wanted = moves[0] * multiples
        near = abs(moves - wanted) <= abs(wanted) / 4 + rounding
        if len(trace) <= steps or not (near.all() and abs(moves[0]) > SAFETY * rounding[0]):
            return False
    return True


def goes_on_following(subject: Subject, spec: Spec, draws: Draws) -> bool:
    trial = draws.tame([_MATRIX], 7).but(hyper=draws.usual_hyper(), steps=LASTING)
    try:
        return follows(subject, spec, trial, spec.trace(subject, trial)).mismatch() is None
    except SubjectError:
        return False


def matching_spec(
    subject: Subject, draws: Callable[[Spec, int], Draws], first: str | None
) -> Spec | None:
    """The simplest known rule and variant that short runs agree with. `first` is tried first."""

    @cache
    def run(rule: str, index: int) -> tuple[Trial, Trace] | None:
        trial = draws(Spec(rule), index).wild([_MATRIX], 6).but(reuse=False)
        try:
            return trial, Spec(rule).trace(subject, trial)
        except SubjectError:
            return None

    def matches(spec: Spec) -> bool:
        telling = 0
        for found in filter(None, map(partial(run, spec.rule), range(_MATCHING_TRIALS))):
            claim = follows(subject, spec, *found)
            if claim.mismatch():
                return False
            telling += claim.telling
        return telling >= _MATCHING_TRIALS // 4

    rules = sorted(RULES, key=lambda rule: rule != first)
    candidates = [spec for rule in rules for spec in variants(rule)]
    try:
        return next(filter(matches, candidates), None)
    except NotApplicable:
        return None

"""Holds each step of a run against a spec."""

import math

import numpy as np

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking.claims import Claim, rounded_to, sight, where, working_dtype
from majorant_verify.checking.runs import Trace
from majorant_verify.checking.specs import Spec
from majorant_verify.checking.trial import Trial
from majorant_verify.number.functions import joined
from majorant_verify.subjects.subject import Subject
from majorant_verify.tolerance import Rounded, allowance


def follows(
    subject: Subject,
    spec: Spec,
    trial: Trial,
    trace: Trace,
    arithmetic: Arithmetic = Arithmetic.FAST,
    single_state: bool = False,
) -> Claim:
    """Each reference step starts from the subject's own θ_t, so errors in θ do not add up.

    Float64 finds the suspect, and unless the arithmetic is `FAST`, 50 digits decide on it.
    `single_state` holds the state of a half-precision run to single precision. A spec that is not
    elementwise needs a trace of every element.
    """
    whole = not spec.is_elementwise(subject)
    claim = _claim(subject, spec, trial, trace, Arithmetic.FAST, single_state, whole)
    if arithmetic is Arithmetic.FAST or (found := claim.mismatch()) is None:
        return claim
    suspect = (trace.places[:, 0] == found.tensor) & (whole | (trace.places[:, 1] == found.element))
    trace = trace.only(suspect, found.step)
    return _claim(subject, spec, trial, trace, arithmetic, single_state, whole)


def inputs(
    trial: Trial, trace: Trace, lr: float, arithmetic: Arithmetic
) -> tuple[Rounded, Rounded, Rounded]:
    """θ_t, g_t and η_t for each step of a trace. θ_t may be a rounded copy of a wider one."""
    rates = np.resize(lr if trial.rates is None else trial.rates, len(trace))[:, None]
    gradients = trial.gradients[trial.rows[: len(trace)]][:, trace.columns]
    theta, g, eta = (
        arithmetic.given(values, working_dtype(trial.dtype))
        for values in (trace.theta[:-1], gradients, rates)
    )
    return theta.computed_in(trial.dtype).stored().computed_in(g.dtype), g, eta.stored()


def _claim(
    subject: Subject,
    spec: Spec,
    trial: Trial,
    trace: Trace,
    arithmetic: Arithmetic,
    single_state: bool,
    whole: bool,
) -> Claim:
    theta, g, lr = inputs(trial, trace, spec.values(subject, trial.hyper)["lr"], arithmetic)
    kept_in = g.dtype if single_state else np.dtype(trial.dtype)
    owners, parts = trace.places[:, 0], []
    for number in np.unique(owners) if whole and len(owners) else [None]:
        shape = (len(owners),) if number is None else trial.tensors[number].shape
        own = (x[:, (number is None) | (owners == number)] for x in (theta, g))
        start, gradients = (x.reshape(len(trace), *shape) for x in own)
        after = spec.steps(subject, trial.hyper, start, gradients, lr, kept_in).theta
        parts.append(after.reshape(len(trace), math.prod(shape)))
    expected = joined(np.concatenate, parts, axis=1)
    if single_state:
        expected = rounded_to(trial.dtype, expected, theta)
    seen, known = arithmetic.given(trace.theta[1:]), np.isfinite(expected.error)
    moves = expected.floats - theta.floats
    telling, blind = sight(moves, allowance(seen, expected), theta.floats, trial.dtype)
    return Claim(
        f"θ = {spec}",
        where(known, seen),
        "=",
        where(known, expected),
        telling=telling,
        blind=blind,
        form="move",
        places=trace.places,
        notes={"move": moves},
    )

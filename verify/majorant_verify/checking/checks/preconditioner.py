"""Recovers the diagonal H_t of a black box from its steps, and says which bounds apply to it."""

from typing import NamedTuple

import numpy as np

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking.claims import HALF_ROUNDINGS, Claim, step_error, unit, where
from majorant_verify.checking.definition import Check, Claims
from majorant_verify.checking.draws import COLUMNS, Draws
from majorant_verify.checking.probes import LASTING
from majorant_verify.checking.reference import inputs
from majorant_verify.checking.runs import Trace, witnessed
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.specs import Spec
from majorant_verify.checking.trial import Trial
from majorant_verify.law import NotApplicable
from majorant_verify.tolerance import RESOLVED, Array, Rounded, allowance

_TRIALS = 40
_PATHWISE = ("regret.identity", "regret.variation", "regret.momentum")
_MONOTONE = ("regret.trace", "variation.trace")
_ON_LOSSES = ("regret.convex", "average.expected", "last.implicit", "last.explicit")


class Recovered(NamedTuple):
    """A row for each step, and a column for each element of the trace."""

    H: Rounded
    known: Array
    """False where the momentum or the step is too near zero to divide."""
    pushes: Array
    """η_t·d_t, where d_t is the reconstructed momentum."""
    rounding: Array
    """The error of H if the subject works in the trial's dtype throughout."""


def recover(setting: Setting, trial: Trial, trace: Trace) -> Recovered:
    """H_t = η_t·d_t/(θ_t − θ_{t+1}), for a run without weight decay."""
    subject, spec = setting.subject, _direction_rule(setting)
    hyper = trial.hyper if setting.rule else trial.hyper | {"momentum": 0.0}
    values = spec.values(subject, hyper)
    if values.get("weight_decay"):
        raise NotApplicable("its weight decay cannot be turned off")
    theta, g, lr = inputs(trial, trace, values["lr"], Arithmetic.FAST)
    rate = lr
    if setting.rule and not subject.takes("lr", wanted=True):
        # An audit then counts the rate as a part of H_t, but the rule steps at its own.
        rate = inputs(trial, trace, spec.values(subject, {})["lr"], Arithmetic.FAST)[2]
    update = spec.steps(subject, hyper, theta, g, rate, trial.dtype)
    if update.direction is None:
        raise NotApplicable(f"{spec} has no direction and H_t")
    after = Rounded.of(trace.theta[1:], False)
    strays = abs(after.floats - update.theta.floats) > allowance(after, update.theta)
    if setting.rule and strays.any():
        raise NotApplicable(f"its direction is unknown: in some runs it does not follow {spec}")
    pushes = lr * update.direction
    moves = theta - Rounded(trace.theta[1:], 0.0, trial.dtype).stored()
    rounding = (pushes / moves).error
    # Some methods keep scalars in float32 whatever the dtype, which is no fall of H_t.
    noise = max(step_error(trial.dtype), HALF_ROUNDINGS * unit("float32"))
    moves = moves.widened(noise * abs(moves.floats))
    known = np.all([abs(x.floats) > RESOLVED * x.error for x in (pushes, moves)], axis=0)
    H = pushes / moves
    return Recovered(H, known & np.isfinite(H.error), pushes.floats, rounding)


def bounds(positive: bool | None, monotone: bool | None) -> dict[str, tuple[str, ...]]:
    """The laws whose hypotheses on H_t were seen to hold, under what else each of them needs."""
    if not positive:
        return {}
    form = "with Λ_T or tr(H_T)" if monotone else "with Λ_T only"
    return {
        "without weight decay": _PATHWISE + _MONOTONE * bool(monotone),
        f"also without momentum, {form}": _ON_LOSSES,
    }


def _direction_rule(setting: Setting) -> Spec:
    """The rule that gives d_t. With another d_t, the same steps would have another H_t."""
    if setting.direction is None:
        raise NotApplicable(
            "its direction is unknown: it follows no known rule, and its steps are not multiples "
            "of the gradient"
        )
    return setting.direction


def _observed(setting: Setting, trial: Trial) -> tuple[Trace, Recovered]:
    trace = witnessed(setting.subject, trial)
    return trace, recover(setting, trial, trace)


def _positive(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    trace, (H, known, pushes, _rounding) = _observed(setting, trial)
    zero, notes = Rounded(np.zeros(H.shape)), {"push": pushes}
    found, telling = where(known, H.exact()), bool(known.any())
    yield Claim("0 ≤ H_t", zero, "≤", found, telling, form="H", places=trace.places, notes=notes)


def _monotone(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    trace, (H, known, pushes, _rounding) = _observed(setting, trial)

    def earlier(rows: Array) -> Array:
        return np.concatenate([np.zeros_like(rows[:1]), rows[:-1]])

    known &= H.floats > 0
    both = known & earlier(known)
    yield Claim(
        "H_{t−1} ≤ H_t",
        where(both, H.rearranged(earlier)),
        "≤",
        where(both, H),
        telling=bool(both.any()),
        form="rise",
        places=trace.places,
        notes={"push": pushes, "last push": earlier(pushes)},
    )


def _from_zero(setting: Setting, draws: Draws, index: int) -> Trial:
    trial = draws.wild([(COLUMNS,)], draws.between(2, 12))
    hyper = trial.hyper | draws.only({"lr": draws.pick([1.0, 1e-3]), "weight_decay": 0.0})
    if not setting.rule:
        # Its direction was seen at its defaults.
        hyper = {name: value for name, value in hyper.items() if name in ("lr", "weight_decay")}
    hyper |= setting.subject.without_decay
    if index == _TRIALS - 1 and setting.direction and not setting.rule:
        trial = draws.tame([(COLUMNS,)], 7).but(steps=LASTING)
    return trial.but(hyper=hyper, start=0 * trial.start + 0.0, reuse=False)


def _count(setting: Setting) -> int:
    if not setting.elementwise:
        raise NotApplicable("the rule is not elementwise, so it has no diagonal H_t")
    return _TRIALS


CHECKS = [
    Check(
        id,
        statement,
        claims,
        _from_zero,
        _count,
        dtypes=lambda setting: setting.dtypes[:1],
        promised=lambda setting: bool(setting.spec and setting.spec.monotone),
        of_rule=True,
    )
    for id, statement, claims in [
        ("positive", "The H_t recovered from the steps is positive.", _positive),
        ("monotone", "The H_t recovered from the steps never falls.", _monotone),
    ]
]

"""Adam, and the rules that change its decay or take a maximum."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from majorant_verify.rules import variants as v
from majorant_verify.rules.recurrences import Recurrences
from majorant_verify.rules.rule import Number, rule
from majorant_verify.rules.torch_state import Group, Taken, widened

_MAXIMA, _EPSILONS = (v.MAX_BEFORE, v.MAX_AFTER), (v.EPS_INSIDE, v.EPS_BEFORE)


def _moments(
    state: Recurrences, beta1: Number, beta2: Number, eps: Number, g: Number
) -> tuple[Number, Number]:
    direction = state.average("m", beta1, (1 - beta1) * g) / (1 - beta1**state.t)
    squares, correction = state.average("v", beta2, (1 - beta2) * g * g), 1 - beta2**state.t
    if "max-before" in state.variant:
        squares = state.carry("peak", lambda peak, x: peak.maximum(x), squares)
    if "eps-before-correction" in state.variant:
        return direction, state.root(squares, eps) / np.sqrt(correction)
    return direction, state.root(squares / correction, eps)


def _read(group: Group, state: dict[str, Any], gradient: Callable[[], Any]) -> Taken:
    first, second = (1 - beta ** state["step"].double() for beta in group["betas"])
    squares = widened(state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"])
    H = squares.sqrt().div_(second.sqrt()).add_(group["eps"])
    return Taken(H, widened(state["exp_avg"]) / first, group["lr"])


_adam_like = partial(rule, torch_paths=("fused", "foreach"), read_torch=_read, in_bulk=True)


@_adam_like(
    classes={"torch": "Adam", "optax": "adam", "majorant": "Adam"},
    variants=(*_EPSILONS, v.DECAY_AFTER),
    optional=("weight_decay",),
)
def adam(
    theta: Number, g: Number, state: Recurrences,
    lr: Number = 1e-3, beta1: Number = 0.9, beta2: Number = 0.999, eps: Number = 1e-8,
    weight_decay: Number = 0.0,
) -> Number:  # fmt: skip
    """θ ← θ − ηm̂/(√v̂ + ε), with the bias-corrected averages m̂ of g and v̂ of g²."""
    return state.descend(theta, g, lr, weight_decay, partial(_moments, state, beta1, beta2, eps))


@_adam_like(
    classes={"torch": "AdamW", "optax": "adamw", "majorant": "AdamW"},
    variants=(*_MAXIMA, *_EPSILONS, v.DECAY_AFTER),
)
def adamw(
    theta: Number, g: Number, state: Recurrences,
    lr: Number = 1e-3, beta1: Number = 0.9, beta2: Number = 0.999, eps: Number = 1e-8,
    weight_decay: Number = 1e-2,
) -> Number:  # fmt: skip
    """θ ← (1 − ηλ)θ, then Adam's step."""
    moments = partial(_moments, state, beta1, beta2, eps)
    return state.descend(theta, g, lr, weight_decay, moments, decoupled=True)


@_adam_like(
    classes={"torch": "Adam", "optax": "amsgrad", "majorant": "AMSGrad"},
    torch_options={"amsgrad": True},
    variants=(*_MAXIMA, *_EPSILONS, v.DECOUPLED, v.DECAY_AFTER),
    standard=v.MAX_BEFORE,
    optional=("weight_decay",),
)
def amsgrad(
    theta: Number, g: Number, state: Recurrences,
    lr: Number = 1e-3, beta1: Number = 0.9, beta2: Number = 0.999, eps: Number = 1e-8,
    weight_decay: Number = 0.0,
) -> Number:  # fmt: skip
    """Adam with a running maximum, by default of v."""
    return adam.step(theta, g, state, lr, beta1, beta2, eps, weight_decay)

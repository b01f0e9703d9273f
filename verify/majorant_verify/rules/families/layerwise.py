"""Rules that scale the step of each tensor by the size of that tensor."""

import numpy as np

from majorant_verify.rules.rule import Number, State, rule


@rule(classes={"optax": "lamb"})
def lamb(
    theta: Number, g: Number, state: State,
    lr: Number = 1e-3, beta1: Number = 0.9, beta2: Number = 0.999, eps: Number = 1e-6,
    weight_decay: Number = 0.0,
) -> Number:  # fmt: skip
    """u = m̂/(√v̂ + ε) + λθ, then θ ← θ − ηu·‖θ‖/‖u‖, or θ − ηu if either norm is zero."""
    state.m = beta1 * state.m + (1 - beta1) * g
    state.v = beta2 * state.v + (1 - beta2) * g * g
    H = np.sqrt(state.v / (1 - beta2**state.t)) + eps
    u = state.m / (1 - beta1**state.t) / H + weight_decay * theta
    size, speed = np.linalg.norm(theta), np.linalg.norm(u)
    return theta - lr * np.where((size > 0) & (speed > 0), size / speed, 1) * u

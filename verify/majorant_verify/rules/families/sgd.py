"""Rules with no preconditioner."""

import numpy as np

from majorant_verify.rules.recurrences import Recurrences
from majorant_verify.rules.rule import Number, rule
from majorant_verify.rules.variants import DECAY_AFTER, DECOUPLED


@rule(
    classes={"torch": "SGD", "optax": "sgd", "majorant": "SGD"},
    torch_paths=("fused", "foreach"),
    variants=(DECOUPLED, DECAY_AFTER),
    monotone=True,
    optional=("weight_decay",),
    in_bulk=True,
)
def sgd(
    theta: Number, g: Number, state: Recurrences,
    lr: Number = 1e-3, momentum: Number = 0.0, weight_decay: Number = 0.0,
) -> Number:  # fmt: skip
    """b ← μb + g, then θ ← θ − ηb."""

    def precondition(g: Number) -> tuple[Number, Number]:
        return state.carry("b", lambda b, x: state.kept(momentum * b + x), g), np.ones_like(g)

    return state.descend(theta, g, lr, weight_decay, precondition)

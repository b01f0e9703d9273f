"""Rules that divide the gradient by the root of its past squares."""

from collections.abc import Callable
from typing import Any

from majorant_verify.rules import variants as v
from majorant_verify.rules.recurrences import Recurrences
from majorant_verify.rules.rule import Number, rule
from majorant_verify.rules.torch_state import Group, Taken, widened

_VARIANTS = (v.EPS_INSIDE, v.INITIAL, v.DECOUPLED, v.DECAY_AFTER)
_COMMON: dict[str, Any] = {
    "optional": ("weight_decay",),
    "stated": {"initial": v.INITIAL_KEYWORDS},
    "in_bulk": True,
}


def _read_adagrad(group: Group, state: dict[str, Any], gradient: Callable[[], Any]) -> Taken:
    rate = group["lr"] / (1 + (state["step"].double() - 1) * group["lr_decay"])
    return Taken(widened(state["sum"]).sqrt().add_(group["eps"]), gradient(), rate)


@rule(
    classes={"torch": "Adagrad", "optax": "adagrad", "majorant": "AdaGrad"},
    torch_paths=("fused", "foreach"),
    read_torch=_read_adagrad,
    variants=_VARIANTS,
    monotone=True,
    **_COMMON,
)
def adagrad(
    theta: Number, g: Number, state: Recurrences,
    lr: Number = 1e-2, eps: Number = 1e-10, weight_decay: Number = 0.0, initial: Number = 0.1,
) -> Number:  # fmt: skip
    """v ← v + g², then θ ← θ − ηg/(√v + ε)."""

    def precondition(g: Number) -> tuple[Number, Number]:
        return g, state.root(state.carry("v", lambda v, x: state.kept(v + x), g * g), eps)

    state.start("v", initial)
    return state.descend(theta, g, lr, weight_decay, precondition)


def _read_rmsprop(group: Group, state: dict[str, Any], gradient: Callable[[], Any]) -> Taken:
    squares = widened(state["square_avg"])
    if group["centered"]:
        squares = squares - widened(state["grad_avg"]).square()
    H = squares.sqrt().add_(group["eps"])
    # torch averages g/H, and not g.
    direction = H * widened(state["momentum_buffer"]) if group["momentum"] else gradient()
    return Taken(H, direction, group["lr"])


@rule(
    classes={"torch": "RMSprop", "optax": "rmsprop", "majorant": "RMSProp"},
    read_torch=_read_rmsprop,
    variants=(v.MAX_AFTER, *_VARIANTS),
    **_COMMON,
)
def rmsprop(
    theta: Number, g: Number, state: Recurrences,
    lr: Number = 1e-2, alpha: Number = 0.99, eps: Number = 1e-8, weight_decay: Number = 0.0,
    initial: Number = 1.0,
) -> Number:  # fmt: skip
    """v ← αv + (1 − α)g², then θ ← θ − ηg/(√v + ε)."""

    def precondition(g: Number) -> tuple[Number, Number]:
        return g, state.root(state.average("v", alpha, (1 - alpha) * g * g), eps)

    state.start("v", initial)
    return state.descend(theta, g, lr, weight_decay, precondition)

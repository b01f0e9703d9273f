"""Reads the step that one of torch's optimizers has just taken from its state."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

Group = dict[str, Any]


class Taken(NamedTuple):
    """Apart from decoupled decay, the tensor moved by rate·direction/H, up to the sign."""

    H: Any
    direction: Any
    rate: Any


Reader = Callable[[Group, dict[str, Any], Callable[[], Any]], Taken]
"""Takes a tensor's group, its state, and a function that gives the gradient that was used."""


def reader_for(optimizer: Any) -> Reader:
    optim = import_module("torch.optim")
    step = inspect.unwrap(getattr(type(optimizer), "step", reader_for))
    for kind, reader in [(optim.Adam, _adam), (optim.RMSprop, _rmsprop), (optim.Adagrad, _adagrad)]:
        # A subclass with a step of its own may mean something else by the same state.
        if isinstance(optimizer, kind) and step is inspect.unwrap(kind.step):
            return reader
    raise TypeError(
        "Monitor needs an instance of torch.optim's Adam, AdamW, RMSprop or Adagrad with torch's "
        f"own step, got {type(optimizer).__name__}; `majorant audit` takes any optimizer"
    )


def needs_old_parameters(group: Group) -> bool:
    """Whether the direction has λθ in it, and is kept nowhere in the state."""
    return bool(group["weight_decay"]) and "betas" not in group and not group.get("momentum")


def decay_of(group: Group) -> float:
    """β₂ or α, and zero for Adagrad."""
    return float(group["betas"][1] if "betas" in group else group.get("alpha", 0))


def widened(tensor: Any) -> Any:
    """Dense, real, and in single precision at least. It may be the tensor itself."""
    torch = import_module("torch")
    tensor = tensor.to_dense()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def _adam(group: Group, state: dict[str, Any], gradient: Callable[[], Any]) -> Taken:
    first, second = (1 - beta ** state["step"].double() for beta in group["betas"])
    squares = widened(state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"])
    H = squares.sqrt().div_(second.sqrt()).add_(group["eps"])
    return Taken(H, widened(state["exp_avg"]) / first, group["lr"])


def _rmsprop(group: Group, state: dict[str, Any], gradient: Callable[[], Any]) -> Taken:
    squares = widened(state["square_avg"])
    if group["centered"]:
        squares = squares - widened(state["grad_avg"]).square()
    H = squares.sqrt().add_(group["eps"])
    # torch averages g/H, and not g.
    direction = H * widened(state["momentum_buffer"]) if group["momentum"] else gradient()
    return Taken(H, direction, group["lr"])


def _adagrad(group: Group, state: dict[str, Any], gradient: Callable[[], Any]) -> Taken:
    rate = group["lr"] / (1 + (state["step"].double() - 1) * group["lr_decay"])
    return Taken(widened(state["sum"]).sqrt().add_(group["eps"]), gradient(), rate)

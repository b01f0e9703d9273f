"""Reads the step that one of torch's optimizers has just taken from its state."""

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

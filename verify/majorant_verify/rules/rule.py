"""What a rule is."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from majorant_verify.rules.torch_state import Reader
from majorant_verify.tolerance import Rounded

type Number = Any
"""A `Rounded`, which a type checker cannot follow through NumPy's functions."""


class Update(NamedTuple):
    """A rule returns this in place of θ if its step is θ − lr·direction/H."""

    theta: Rounded
    direction: Number = None
    H: Number = None


class Variant(NamedTuple):
    """A departure from a rule. At most one of a `group` holds."""

    name: str
    group: str
    text: str
    recognised: Callable[[Any, str], object] = lambda subject, rule: False
    """Whether the subject's library documents it, for a rule of this name."""


class State:
    """`t` is the number of the step, from 1. Any other attribute is zero until it is set."""

    t: Any = 0

    def __init__(self, zero: Rounded, variant: Collection[str]) -> None:
        self._zero, self.variant = zero, variant

    def __getattr__(self, name: str) -> Any:
        return self._zero

    def __setattr__(self, name: str, value: Any) -> None:  # So that a type checker allows any.
        vars(self)[name] = value


@dataclass(frozen=True, eq=False)
class Rule:
    name: str
    step: Callable[..., Rounded | Update]
    """(theta, g, state, **hyperparameters) → the new θ of one tensor, in plain NumPy."""
    classes: Mapping[str, str] = field(default_factory=dict)
    """Its name in torch, optax and majorant, where they have it. `bench` times these."""
    torch_options: Mapping[str, Any] = field(default_factory=dict)
    torch_paths: tuple[str, ...] = ("foreach",)
    read_torch: Reader | None = None
    """For `Monitor`: reads a step from the state of torch's class."""
    variants: tuple[Variant, ...] = ()
    """The step gets the names of those that hold as `state.variant`."""
    standard: Variant | None = None
    """It holds unless another of its group does."""
    monotone: bool = False
    """Whether H_t never falls."""
    optional: tuple[str, ...] = ()
    """Hyperparameters that a subject gets only if it names them, and not through `**kwargs`."""
    stated: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Arguments that are never drawn, with the keywords under which a subject may state them."""
    in_bulk: bool = False
    """Whether it is elementwise and written with `Recurrences`, so that it takes all steps at
    once, and bounds state in half precision closely."""

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The hyperparameters, with their defaults."""
        listed = list(inspect.signature(self.step).parameters.values())[3:]
        return {p.name: p.default for p in listed if not p.kind.name.startswith("VAR_")}


REGISTERED: list[Rule] = []


def rule(**details: Any) -> Callable[[Callable[..., Any]], Rule]:
    """Make a step a built-in rule. Its name is the spec's, and its docstring goes in the manual."""

    def register(step: Callable[..., Any]) -> Rule:
        REGISTERED.append(Rule(step.__name__.replace("_", "-"), step, **details))
        return REGISTERED[-1]

    return register

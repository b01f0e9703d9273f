"""Drives optax's transformations, and reads what one was built with from its closures."""

import copy
import inspect
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from numbers import Real
from typing import Any, cast

import numpy as np

from majorant_verify.subjects.numpy import Factory, Library, Stepper, imported
from majorant_verify.subjects.views import Placement
from majorant_verify.tolerance import Array

_EAGER_STEPS = 80
_ADAM = {"b1": "b1", "b2": "b2", "eps": "eps"}
# For each stage, its variables under the names that optax's factories have for them.
_STAGES = {
    "scale": {"step_size": "learning_rate"},
    "scale_by_schedule": {"step_size_fn": "learning_rate"},
    "scale_by_adam": _ADAM,
    "scale_by_amsgrad": _ADAM,
    "scale_by_rms": {name: name for name in ("decay", "eps", "eps_in_sqrt", "initial_scale")},
    "scale_by_rss": {name: name for name in ("eps", "initial_accumulator_value")},
    "trace": {"decay": "momentum"},
    "add_decayed_weights": {"weight_decay": "weight_decay"},
}


class _OptaxStepper(Stepper):
    resumable = True

    def _started(self, make: Factory, keywords: dict[str, Any]) -> Any:
        if self._rates:
            name, values = self._rates[0], import_module("jax.numpy").asarray(self._rates[1])
            keywords = keywords | {name: lambda count: values[count % len(values)]}
        transformation: Any = make if is_transformation(make) else make(**keywords)
        self._state, self._advance = transformation.init(self.params), self._update
        return transformation

    def step(self, grads: list[Any]) -> None:
        self._taken += 1
        if self._taken == _EAGER_STEPS:
            # Long runs are compiled, as in training. Eager JAX may compile anew for every step.
            jax = import_module("jax")
            with suppress(jax.errors.JAXTypeError):
                compiled = jax.jit(self._update)
                compiled(list(grads), self._state, self.params)
                self._advance = compiled
        self.params, self._state = self._advance(list(grads), self._state, self.params)

    def _update(self, grads: list[Any], state: Any, params: list[Any]) -> tuple[Any, Any]:
        updates, state = self.optimizer.update(grads, state, params)
        return import_module("optax").apply_updates(params, updates), state

    def save(self) -> Any:
        return copy.deepcopy(self._state)

    def load(self, state: Any) -> None:
        self._state = state


class Optax(Library):
    name, packages, stepper = "optax", ("optax", "jax"), _OptaxStepper
    layouts, mutable, compiles = ("c",), False, True

    def __init__(self) -> None:
        imported("optax", "majorant[optax]")
        self._xp = import_module("jax")

    def precision(self, dtype: np.dtype[Any]) -> AbstractContextManager[object]:
        return cast(AbstractContextManager[object], self._xp.enable_x64(bool(dtype == np.float64)))

    def place(self, values: Array, where: Placement) -> tuple[Any, Any]:
        array = self._xp.device_put(values)
        return array, array


def is_transformation(value: object) -> bool:
    """Whether this is an optax transformation that has been built, and not its factory."""
    return not callable(value) and hasattr(value, "init") and hasattr(value, "update")


def built_with(transformation: Any) -> dict[str, Any]:
    """The arguments of optax's own stages, but for any on which two stages differ."""
    found = defaultdict[str, set[Any]](set)
    for stage, variables in _closures(transformation, {}):
        for variable, keyword in _STAGES.get(stage, {}).items():
            if variable in variables:
                found[keyword].add(_plain(variables[variable]))
    if rates := found.pop("learning_rate", None):
        # The sign is the rule's, so that a step uphill is no step at a negative rate.
        sizes = {rate if callable(rate) or rate is None else abs(rate) for rate in rates}
        found["learning_rate"] = sizes - {1.0} or {1.0}
    single = {keyword: values.pop() for keyword, values in found.items() if len(values) == 1}
    return {keyword: value for keyword, value in single.items() if value is not None}


def _plain(value: Any) -> Any:
    if isinstance(value, bool) or inspect.isfunction(value):
        return value
    return float(value) if isinstance(value, Real) or getattr(value, "ndim", None) == 0 else None


def _closures(value: Any, seen: dict[int, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each stage that a transformation wraps: its name if it is optax's, and its variables."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    inner = list(value) if isinstance(value, tuple) else []
    if inspect.isfunction(value):
        closure = inspect.getclosurevars(value)
        variables = dict(closure.nonlocals)
        inner = [*variables.values(), *filter(is_transformation, closure.globals.values())]
        if str(value.__module__).startswith("optax."):
            yield value.__qualname__.partition(".")[0], variables
            # `inject_hyperparams` builds its stages anew for each step.
            if "numeric_hps" in variables:
                parts = [variables.get(f"{kind}_hps", {}) for kind in ("numeric", "other", "sched")]
                rates = {name: lambda _: 0.0 for name in parts[2]}
                inner = [variables["inner_factory"](**parts[0], **parts[1], **rates)]
    for part in inner:
        yield from _closures(part, seen)

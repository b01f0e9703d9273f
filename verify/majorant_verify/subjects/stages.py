"""Reads what an optax transformation was built with, from the closures of its stages."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from numbers import Real
from typing import Any

from majorant_verify.subjects.libraries import is_transformation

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

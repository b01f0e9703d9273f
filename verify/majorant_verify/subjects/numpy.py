"""Drives the optimizers of NumPy and CuPy. The other adapters build on it.

A library is imported only when a subject needs it.
"""

import copy
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from majorant_verify import InputError
from majorant_verify.subjects.views import Arrays
from majorant_verify.tolerance import Array

Factory = Callable[..., Any]


class Stepper:
    """A step object with its parameters. `rates`, if any, repeat as the schedule of `lr`."""

    def __init__(
        self,
        make: Factory,
        params: list[Any],
        keywords: dict[str, Any],
        rates: tuple[str, Array] | None = None,
    ) -> None:
        self.params, self._rates, self._taken = params, rates, 0
        self.optimizer = self._started(make, keywords)

    def _started(self, make: Factory, keywords: dict[str, Any]) -> Any:
        if self._rates:
            name, values = self._rates
            keywords = keywords | {name: lambda t: float(values[(t - 1) % len(values)])}
        return make(list(self.params), **keywords)

    @property
    def resumable(self) -> bool:
        return all(hasattr(self.optimizer, name) for name in ("state_dict", "load_state_dict"))

    def step(self, grads: list[Any]) -> None:
        self.optimizer.step(list(grads))

    def save(self) -> Any:
        return copy.deepcopy(self.optimizer.state_dict())

    def load(self, state: Any) -> None:
        self.optimizer.load_state_dict(state)


class Library(Arrays):
    """NumPy, and the base of the others."""

    stepper = Stepper
    packages: tuple[str, ...] = ()
    device: str | None = None


class CuPy(Library):
    name, packages = "cupy", ("cupy-cuda12x", "cupy-cuda13x")

    def __init__(self) -> None:
        self._xp = imported("cupy", "the CuPy build for your version of CUDA")

    def read(self, array: Any) -> Array:
        return np.asarray(self._xp.asnumpy(array))


def imported(module: str, requirement: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"cannot import {module} ({error}); install {requirement}") from None

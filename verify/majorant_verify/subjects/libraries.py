"""Drives the optimizers of NumPy, CuPy, torch and optax through one interface.

A library is imported only when a subject needs it.
"""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from importlib import import_module
from typing import Any, cast

import numpy as np

from majorant_verify import InputError
from majorant_verify.subjects.views import GUARD, LAYOUTS, Arrays, Placement
from majorant_verify.tolerance import Array

Factory = Callable[..., Any]

_EAGER_STEPS = 80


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


class _TorchStepper(Stepper):
    def _started(self, make: Factory, keywords: dict[str, Any]) -> Any:
        self.params = [param.detach().requires_grad_() for param in self.params]
        return make(list(self.params), **keywords)

    def step(self, grads: list[Any]) -> None:
        if self._rates:
            # This is how torch's schedulers set the rate.
            for group in self.optimizer.param_groups:
                group["lr"] = float(self._rates[1][self._taken % len(self._rates[1])])
        for param, grad in zip(self.params, grads, strict=True):
            param.grad = grad
        self.optimizer.step()
        self._taken += 1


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


class Library(Arrays):
    """NumPy, and the base of the others."""

    stepper = Stepper
    packages: tuple[str, ...] = ()
    device: str | None = None


class _CuPy(Library):
    name, packages = "cupy", ("cupy-cuda12x", "cupy-cuda13x")

    def __init__(self) -> None:
        self._xp = _imported("cupy", "the CuPy build for your version of CUDA")

    def read(self, array: Any) -> Array:
        return np.asarray(self._xp.asnumpy(array))


class _Torch(Library):
    name, packages, stepper = "torch", ("torch",), _TorchStepper
    layouts = tuple(layout for layout in LAYOUTS if layout != "reversed")

    def __init__(self) -> None:
        self._xp = _imported("torch", "majorant[torch]")

    def place(self, values: Array, where: Placement) -> tuple[Any, Any]:
        dtype = getattr(self._xp, values.dtype.name)
        buffer = self._xp.full((where.size,), GUARD, dtype=dtype, device=self.device)
        view = buffer.as_strided(values.shape, where.strides, where.offset)
        self.write(view, values)
        return buffer, view

    # NumPy and torch have no bfloat16 in common, so the bits cross as integers.
    def write(self, array: Any, values: Array) -> None:
        bits = np.require(values, requirements=["C", "W"]).view(f"i{values.itemsize}")
        array.copy_(self._xp.from_numpy(bits).view(array.dtype))

    def read(self, array: Any) -> Array:
        bits = array.detach().cpu().view(getattr(self._xp, f"int{8 * array.element_size()}"))
        return np.asarray(bits.numpy().view(str(array.dtype).removeprefix("torch.")))


class _Optax(Library):
    name, packages, stepper = "optax", ("optax", "jax"), _OptaxStepper
    layouts, mutable, compiles = ("c",), False, True

    def __init__(self) -> None:
        _imported("optax", "majorant[optax]")
        self._xp = import_module("jax")

    def precision(self, dtype: np.dtype[Any]) -> AbstractContextManager[object]:
        return cast(AbstractContextManager[object], self._xp.enable_x64(bool(dtype == np.float64)))

    def place(self, values: Array, where: Placement) -> tuple[Any, Any]:
        array = self._xp.device_put(values)
        return array, array


LIBRARIES = {library.name: library for library in (Library, _CuPy, _Torch, _Optax)}


def is_transformation(value: object) -> bool:
    """Whether this is an optax transformation that has been built, and not its factory."""
    return not callable(value) and hasattr(value, "init") and hasattr(value, "update")


def _imported(module: str, requirement: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"cannot import {module} ({error}); install {requirement}") from None

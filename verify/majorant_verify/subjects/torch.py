"""Drives torch's optimizers."""

from typing import Any

import numpy as np

from majorant_verify.subjects.numpy import Factory, Library, Stepper, imported
from majorant_verify.subjects.views import GUARD, LAYOUTS, Placement
from majorant_verify.tolerance import Array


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


class Torch(Library):
    name, packages, stepper = "torch", ("torch",), _TorchStepper
    layouts = tuple(layout for layout in LAYOUTS if layout != "reversed")

    def __init__(self) -> None:
        self._xp = imported("torch", "majorant[torch]")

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

"""The optimizer behind every diagonal preset."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from majorant._arrays import layout_of, namespace, on_device, rounded, widened
from majorant._checks import Array
from majorant._interrupts import uninterrupted
from majorant._loading import module
from majorant._metric import Metric, norm
from majorant.bounds import Momentum
from majorant.domains import Box, clips
from majorant.optim.base import Optimizer
from majorant.optim.guard import Guard
from majorant.optim.host import HostSweeper
from majorant.optim.saving import Log
from majorant.optim.tensors import Tensor


class DiagonalOptimizer(Optimizer):
    """θ ← θ − η_t·d_t/H_t, elementwise and in one pass."""

    _BUILT = ("_tensors", "_sweeper", "_guards", "_limits", "_clips", "_in_stages")

    @property
    def _rule(self) -> str:
        recipe = self._recipe
        if recipe.squares is None:
            return "SGD"
        if recipe.momentum is None:
            return "RMSProp" if recipe.forgets else "AdaGrad"
        return "AdamW" if recipe.decoupled else "Adam"

    def _build(self) -> None:
        self._limits = self._domain.limits(self._params) if self._domain else []
        self._tensors = [Tensor(index, param) for index, param in enumerate(self._params)]
        gpu = on_device(self._params[0])
        make = module("majorant.optim.device").DeviceSweeper if gpu else HostSweeper
        mode: Any = "tracked" if self._track else "plain"
        self._sweeper = make(self._tensors, self._recipe.parts, mode)
        guarded = self._sweeper.groups if self._check_finite else []
        self._guards = [Guard(group, self._track) for group in guarded]
        # Only a sweep, and on the host a copy or a clip after it, needs no Python code between.
        self._clips: list[Callable[[], object]] | None = None
        bare = self._domain is None and not any(g.copies_back for g in self._sweeper.groups)
        if self._log is None and (bare if gpu else type(self._domain) in (Box, type(None))):
            points = list(map(layout_of, self._params)) if self._domain else []
            self._clips = clips(points, self._limits)
        # Even then the first step is not, since the compiler can swallow an interrupt.
        self._in_stages = True

    def _apply(self, grads: list[Any], step: int, rate: float) -> None:
        if self._in_stages:
            uninterrupted(self._apply_in_stages, grads, step, rate)
        else:
            self._sweep(grads, step, rate, rate, 1.0)

    @np.errstate(all="ignore")  # Whatever the user has set, nothing may raise after the sweep.
    def _apply_in_stages(self, grads: list[Any], step: int, rate: float) -> None:
        if self._log is None:
            self._sweep(grads, step, rate, rate, 1.0)
        else:
            self._sweep_and_record(grads, step, rate, self._log)
        if self._domain is not None:
            self._domain.confine(self._params, self._limits, self._metrics)
        self._in_stages = self._clips is None

    def _sweep(self, grads: list[Any], step: int, rate: float, gauge: float, rest: float) -> None:
        """gauge·rest is the rate."""
        coefficients = self._recipe.coefficients(step, rate, gauge)
        for group in self._sweeper.groups:
            group.bind(grads)
        for guard in self._guards:
            guard.admit(coefficients, self._energy)
        if self._in_stages or self._clips is None:
            self._sweeper.sweep(coefficients, rest)
            self._steps = step
        else:
            count = partial(setattr, self, "_steps", step)
            self._sweeper.sweep(coefficients, rest, count, *self._clips)
        for guard in self._guards:
            guard.commit()

    def _energy(self) -> float:
        return self._totals()[1]

    def _totals(self) -> tuple[float, float]:
        totals: tuple[float, float] = self._sweeper.totals
        return totals

    def _sweep_and_record(self, grads: list[Any], step: int, rate: float, log: Log) -> None:
        has_momentum = self._recipe.momentum is not None
        old = self._scaled_heights(log.last_rate) if has_momentum and step > 1 else None
        self._sweep(grads, step, rate, 1.0, rate)
        q = self._sweeper.last_sum
        if not has_momentum:
            return log.extend((rate, q))
        new = self._scaled_heights(rate)
        rise = float((new if old is None else new - old).max()) if new.size else 0.0
        return log.extend((rate, q, self._momentum_share() * rate * q, max(rise, 0.0)))

    def _momentum_share(self) -> float:
        """m_t/d_t, where m_t = βm_{t−1} + (1 − β)g_t."""
        momentum = self._recipe.momentum
        assert momentum is not None
        return (1 - momentum.decay) / (momentum.gain * momentum.correction(self._steps))

    def _scaled_heights(self, rate: float) -> Array:
        """K_t, for which the step is K_t⁻¹m_t. With a rate of zero there is none."""
        heights = np.concatenate([metric.values.ravel() for metric in self._metrics()], dtype=float)
        return heights * (self._momentum_share() / rate if rate else 0.0)

    def _momentum(self, *logged: Array) -> Momentum | None:
        if (momentum := self._recipe.momentum) is None:
            return None
        p, rises = logged
        size = math.hypot(*(norm(tensor.state["momentum"]) for tensor in self._tensors))
        last = size * (1 - momentum.decay) / momentum.gain
        return Momentum(momentum.decay, p, float(rises.sum()), last)

    def _metrics(self) -> list[Metric]:
        c = self._recipe.coefficients(self._steps, 0.0, 0.0)

        def heights(tensor: Tensor) -> Array:
            if "envelope" in tensor.state:
                return tensor.state["envelope"]
            if "squares" in tensor.state:
                H = c.root_scale * np.sqrt(widened(tensor.state["squares"])) + c.floor
                return rounded(namespace(H).asarray(H), tensor.param.dtype)
            return np.ones_like(tensor.param)

        return [Metric(heights(tensor)) for tensor in self._tensors]

    def _restore(self, arrays: Mapping[str, Array], totals: tuple[float, float]) -> None:
        super()._restore(arrays, totals)
        self._sweeper.totals = totals
        for guard in self._guards:
            guard.measure_state()

    def _state_arrays(self) -> dict[str, Array]:
        return {
            f"{name}.{tensor.index}": array
            for tensor in self._tensors
            for name, array in tensor.state.items()
        }

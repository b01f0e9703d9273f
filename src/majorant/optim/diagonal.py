"""The optimizer behind every diagonal preset."""

import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from majorant._checks import Array
from majorant._metric import Metric, norm
from majorant._team import TEAM
from majorant.bounds import Momentum
from majorant.optim import kernels
from majorant.optim.base import Optimizer
from majorant.optim.guard import Guard
from majorant.optim.rule import Coefficients
from majorant.optim.saving import Log
from majorant.optim.tensors import Tensor, grouped

# With fewer elements than this for each thread, handing over costs more than it saves.
_GRAIN = 2**13

_pack = struct.Struct(f"{len(Coefficients._fields)}d").pack_into


class DiagonalOptimizer(Optimizer):
    """θ ← θ − η_t·d_t/H_t, elementwise and in one pass."""

    _BUILT = ("_tensors", "_groups", "_sweeps", "_coefficients", "_guards", "_limits")

    def _build(self) -> None:
        parts = self._recipe.parts
        mode: kernels.Mode = "tracked" if self._track else "plain"
        self._limits = self._domain.limits(self._params) if self._domain else []
        self._tensors = [Tensor(index, param) for index, param in enumerate(self._params)]
        self._groups = grouped(self._tensors, parts)
        self._sweeps = [(g, kernels.sweep_task(g.dtype, parts, mode).address) for g in self._groups]
        self._coefficients: Any = np.zeros(len(Coefficients._fields))
        guarded = self._groups if self._check_finite else []
        self._guards = [Guard(group, parts, self._coefficients, self._track) for group in guarded]

    def _apply(self, grads: list[Any], step: int, rate: float) -> None:
        if self._log is None:
            self._energy += self._sweep(grads, self._recipe.coefficients(step, rate, rate))
        else:
            self._sweep_and_record(grads, step, rate, self._log)
        if self._domain is not None:
            self._domain.confine(self._params, self._limits, self._metrics)

    def _sweep(self, grads: list[Any], coefficients: Coefficients) -> float:
        """Return gauge²·q_t, if it is tracked."""
        _pack(self._coefficients, 0, *coefficients)
        for group in self._groups:
            group.bind(grads)
        for guard in self._guards:
            guard.admit(coefficients, self._energy)
        for guard in self._guards:
            guard.commit()

        self._steps, rise, total = self._steps + 1, 0.0, 0.0
        for group, sweep in self._sweeps:
            top, part = TEAM.run(sweep, group.table, self._coefficients, group.size, _GRAIN)
            group.write_back()
            rise, total = max(rise, top), total + part
        self._variation += rise
        return total

    def _sweep_and_record(self, grads: list[Any], step: int, rate: float, log: Log) -> None:
        has_momentum = self._recipe.momentum is not None
        old = self._scaled_heights(log.last_rate) if has_momentum and step > 1 else None
        q = self._sweep(grads, self._recipe.coefficients(step, rate, 1.0))
        self._energy += rate * (rate * q)
        if not has_momentum:
            return log.append(rate, q)
        new = self._scaled_heights(rate)
        rise = np.max(new if old is None else new - old, initial=0.0)
        return log.append(rate, q, self._momentum_share() * rate * q, float(rise))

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
                return np.asarray(c.root_scale * np.sqrt(tensor.state["squares"]) + c.floor)
            return np.ones_like(tensor.param)

        return [Metric(heights(tensor)) for tensor in self._tensors]

    def _restore(self, arrays: Mapping[str, Array]) -> None:
        super()._restore(arrays)
        for guard in self._guards:
            guard.measure_state()

    def _state_arrays(self) -> dict[str, Array]:
        return {
            f"{name}.{tensor.index}": array
            for tensor in self._tensors
            for name, array in tensor.state.items()
        }

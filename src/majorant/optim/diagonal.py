"""The optimizer behind every diagonal preset."""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from majorant import _checks
from majorant._checks import Array
from majorant._locks import fork_safe_lock
from majorant._team import TEAM
from majorant.optim import kernels
from majorant.optim.guard import Guard
from majorant.optim.recipe import Recipe
from majorant.optim.rule import Coefficients
from majorant.optim.tensors import Arrays, as_list, checked_tensors, grouped

Rate: TypeAlias = float | Sequence[float] | Array | Callable[[int], float]

STATE_FORMAT = 1

# With fewer elements than this for each thread, handing over costs more than it saves.
_GRAIN = 2**13

_BUILT = ("_tensors", "_groups", "_sweeps", "_coefficients", "_guards", "_lock")

_pack = struct.Struct(f"{len(Coefficients._fields)}d").pack_into


class DiagonalOptimizer:
    """θ ← θ − η_t·d_t/H_t, elementwise and in place. Build one through a preset such as `Adam`."""

    def __init__(
        self, params: Arrays, lr: Rate, recipe: Recipe, track: bool, check_finite: bool
    ) -> None:
        self._recipe = recipe
        self._track = _checks.flag("track", track)
        self._check_finite = _checks.flag("check_finite", check_finite)
        self._tensors = checked_tensors(params)
        narrowest = np.finfo(min(tensor.param.dtype for tensor in self._tensors))
        self._largest = float(narrowest.max)
        within = f"for {narrowest.dtype} parameters"
        _checks.number(
            f"eps {within}", recipe.eps, at_least=float(narrowest.tiny), below=self._largest**0.5
        )
        _checks.number(f"weight_decay {within}", recipe.weight_decay, below=self._largest)
        self.lr = lr
        self._build()
        self._steps = 0
        self._variation = self._energy = 0.0

    @property
    def params(self) -> list[Array]:
        return [tensor.param for tensor in self._tensors]

    @property
    def lr(self) -> Rate:
        """A number, a sequence with one rate per step, or a function of the step t = 1, 2, …"""
        return self._lr

    @lr.setter
    def lr(self, lr: Rate) -> None:
        if callable(lr):
            self._lr: Rate = lr
        elif np.ndim(lr) == 0:
            self._lr = _checks.number("lr", lr, at_least=0, below=self._largest)
        else:
            rates = _checks.real_array("lr", lr).astype(np.float64)
            if rates.ndim != 1:
                raise ValueError(f"lr must hold one rate per step, got shape {rates.shape}")
            in_range = (rates >= 0) & (rates < self._largest)
            _checks.require("lr", rates, in_range, f"in [0, {self._largest:g})")
            rates.flags.writeable = False
            self._lr = rates

    @property
    def steps(self) -> int:
        """The number of steps taken."""
        return self._steps

    @property
    def variation(self) -> float:
        """Λ_T, the positive variation of the preconditioners so far."""
        self._require_tracking("variation")
        return self._variation

    @property
    def energy(self) -> float:
        """Σ η_t² d_tᵀH_t⁻¹d_t, where d_t is the gradient or the bias-corrected momentum."""
        self._require_tracking("energy")
        return self._energy

    def step(self, grads: Arrays) -> None:
        """Update the parameters. If this refuses its input, it has modified nothing."""
        grad_list = as_list("grads", grads)
        if len(grad_list) != len(self._tensors):
            raise ValueError(f"got {len(grad_list)} grads for {len(self._tensors)} params")
        while True:
            # A schedule is the user's code, so it runs outside the lock.
            step = self._steps + 1
            coefficients = self._recipe.coefficients(step, self._rate(step))
            with self._lock:
                if step == self._steps + 1:
                    return self._apply(grad_list, coefficients)

    def _apply(self, grads: list[Any], coefficients: Coefficients) -> None:
        _pack(self._coefficients, 0, *coefficients)
        for group in self._groups:
            group.bind(grads)
        for guard in self._guards:
            guard.admit(coefficients, self._energy)
        for guard in self._guards:
            guard.commit()

        self._steps, rise = self._steps + 1, 0.0
        for group, sweep in self._sweeps:
            top, energy = TEAM.run(sweep, group.table, self._coefficients, group.size, _GRAIN)
            group.write_back()
            rise = max(rise, top)
            self._energy += energy
        self._variation += rise

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state as plain numbers and arrays, without hyperparameters."""
        with self._lock:
            state: dict[str, Any] = {"format": STATE_FORMAT, "steps": self._steps}
            if self._track:
                state |= {"variation": self._variation, "energy": self._energy}
            return state | {key: array.copy() for key, array in self._state_arrays().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from `state_dict()`. If this refuses the state, it has modified nothing."""
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be a mapping, got {type(state).__name__}")
        if state.get("format") != STATE_FORMAT:
            raise ValueError(f"expected state of format {STATE_FORMAT}, got {state.get('format')}")
        targets, totals = self._state_arrays(), ["variation", "energy"]
        needed = {"format", "steps", *targets, *(totals if self._track else [])}
        if missing := needed - set(state):
            raise ValueError(f"the state lacks {sorted(missing)}, which this optimizer keeps")
        if unknown := set(state) - needed - set(totals):
            raise ValueError(f"the state has {sorted(unknown)}, which this optimizer does not keep")
        steps = _checks.count("steps", np.asarray(state["steps"]).item(), at_least=0)
        variation, energy = (
            _checks.number(key, state[key], at_least=0) if self._track else 0.0 for key in totals
        )
        arrays = {key: _checked_state(key, state[key], like) for key, like in targets.items()}
        with self._lock:
            self._steps, self._variation, self._energy = steps, variation, energy
            self._restore(arrays)

    # The tables hold addresses, so a copy or an unpickled optimizer has to build its own.
    def __getstate__(self) -> tuple[dict[str, Any], list[Array], dict[str, Any]]:
        with self._lock:
            plain = {name: value for name, value in vars(self).items() if name not in _BUILT}
            return plain, self.params, self.state_dict()

    def __setstate__(self, saved: tuple[dict[str, Any], list[Array], dict[str, Any]]) -> None:
        plain, params, arrays = saved
        vars(self).update(plain)
        self._tensors = checked_tensors(params)
        self._build()
        self._restore(arrays)

    def _build(self) -> None:
        parts = self._recipe.parts
        mode: kernels.Mode = "tracked" if self._track else "plain"
        self._groups = grouped(self._tensors, parts)
        self._sweeps = [(g, kernels.sweep_task(g.dtype, parts, mode).address) for g in self._groups]
        self._coefficients: Any = np.zeros(len(Coefficients._fields))
        guarded = self._groups if self._check_finite else []
        self._guards = [Guard(group, parts, self._coefficients, self._track) for group in guarded]
        self._lock = fork_safe_lock()

    def _restore(self, arrays: Mapping[str, Array]) -> None:
        for key, target in self._state_arrays().items():
            np.copyto(target, arrays[key])
        for guard in self._guards:
            guard.measure_state()

    def _state_arrays(self) -> dict[str, Array]:
        return {
            f"{name}.{tensor.index}": array
            for tensor in self._tensors
            for name, array in tensor.state.items()
        }

    def _rate(self, step: int) -> float:
        lr = self._lr
        if isinstance(lr, float):
            return lr
        if callable(lr):
            return _checks.number(f"lr({step})", lr(step), at_least=0, below=self._largest)
        if step > len(lr):
            raise ValueError(f"lr holds {len(lr)} rates, so there is none for step {step}")
        return float(lr[step - 1])

    def _require_tracking(self, name: str) -> None:
        if not self._track:
            raise AttributeError(f"{name} is recorded only with track=True")


def _checked_state(key: str, values: Any, like: Array) -> Array:
    array = _checks.real_array(key, values)
    if array.shape != like.shape or array.dtype != like.dtype:
        raise ValueError(
            f"{key} is {array.dtype} of shape {array.shape}, "
            f"but its parameter is {like.dtype} of shape {like.shape}"
        )
    if not key.startswith("momentum"):
        _checks.require(key, array, array >= 0, "non-negative")
    return array

"""What every optimizer shares: its schedule, its totals, its record and its saved state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypedDict

import numpy as np

from majorant import _checks
from majorant._checks import Array
from majorant._locks import fork_safe_lock
from majorant._metric import Metric
from majorant.bounds import Momentum, Run
from majorant.domains import Domain
from majorant.optim.arguments import Arrays, as_list, checked_params
from majorant.optim.recipe import Recipe
from majorant.optim.saving import Log, checked_state

type Rate = float | Sequence[float] | Array | Callable[[int], float]

STATE_FORMAT = 1

_TOTALS = ("variation", "energy")


class Options(TypedDict, total=False):
    domain: Domain | None
    track: bool
    record: bool
    check_finite: bool


class Optimizer(ABC):
    """θ ← θ − η_t·H_t⁻¹d_t, in place. Build one through a preset such as `Adam`."""

    # What `_build` makes. It holds addresses, so a copy or an unpickled optimizer makes its own.
    _BUILT: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        params: Arrays,
        lr: Rate,
        recipe: Recipe,
        *,
        domain: Domain | None = None,
        track: bool = False,
        record: bool = False,
        check_finite: bool = True,
    ) -> None:
        if not isinstance(domain, Domain | None):
            raise TypeError(f"domain must be a majorant.Box or a majorant.Ball, got {domain!r}")
        self._recipe, self._domain = recipe, domain
        self._log = Log(recipe.momentum is not None) if _checks.flag("record", record) else None
        self._track = _checks.flag("track", track) or record
        self._check_finite = _checks.flag("check_finite", check_finite)
        self._params = checked_params(params)
        narrowest = np.finfo(min(param.dtype for param in self._params))
        self._largest = float(narrowest.max)
        within = f"for {narrowest.dtype} parameters"
        _checks.number(
            f"eps {within}", recipe.eps, at_least=float(narrowest.tiny), below=self._largest**0.5
        )
        _checks.number(f"weight_decay {within}", recipe.weight_decay, below=self._largest)
        self.lr = lr
        self._steps = 0
        self._lock = fork_safe_lock()
        self._build()

    @abstractmethod
    def _build(self) -> None:
        """Allocate the state, at zero."""

    @abstractmethod
    def _apply(self, grads: list[Any], step: int, rate: float) -> None:
        """Take the step and count it, or raise before anything is modified."""

    @abstractmethod
    def _state_arrays(self) -> dict[str, Array]:
        """The state itself, and not a copy."""

    @abstractmethod
    def _metrics(self) -> list[Metric]:
        """The blocks of H_t."""

    @abstractmethod
    def _totals(self) -> tuple[float, float]:
        """Λ_T and the energy."""

    @property
    def params(self) -> list[Array]:
        return list(self._params)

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
        return self._totals()[0]

    @property
    def energy(self) -> float:
        """Σ η_t² d_tᵀH_t⁻¹d_t, where d_t is the gradient or the bias-corrected momentum."""
        self._require_tracking("energy")
        return self._totals()[1]

    @property
    def trace(self) -> float:
        """tr(H_T), which is 0 before the first step."""
        with self._lock:
            metrics = self._metrics() if self._steps else []
            return sum((float(metric.values.sum(dtype=np.float64)) for metric in metrics), 0.0)

    @property
    def run(self) -> Run:
        """What `record=True` has kept, for the functions of `majorant.bounds`."""
        if self._log is None:
            raise AttributeError("a run is kept only with record=True")
        with self._lock:
            recipe, (rates, q, *more) = self._recipe, self._log.arrays().values()
            decay = "decoupled" if recipe.decoupled else "coupled"
            return Run(
                rates,
                q,
                self.variation,
                self.trace if recipe.never_falls else None,
                self._momentum(*more),
                decay if recipe.weight_decay else None,
                projected=self._domain is not None,
            )

    def preconditioners(self) -> list[Array]:
        """H_T: each tensor's diagonal in the tensor's shape, or each block as a full matrix."""
        with self._lock:
            if not self._steps:
                raise ValueError("there is no preconditioner before the first step")
            return [block for metric in self._metrics() for block in metric.blocks()]

    def step(self, grads: Arrays) -> None:
        """Update the parameters. If this refuses its input, it has modified nothing."""
        grad_list = as_list("grads", grads)
        if len(grad_list) != len(self._params):
            raise ValueError(f"got {len(grad_list)} grads for {len(self._params)} params")
        while True:
            # A schedule is the user's code, so it runs outside the lock.
            step = self._steps + 1
            rate = self._rate(step)
            with self._lock:
                if step == self._steps + 1:
                    return self._apply(grad_list, step, rate)

    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state as plain numbers and arrays, without hyperparameters."""
        with self._lock:
            state: dict[str, Any] = {"format": STATE_FORMAT, "steps": self._steps}
            if self._track:
                state |= dict(zip(_TOTALS, self._totals(), strict=True))
            if self._log is not None:
                state |= self._log.arrays()
            return state | {key: array.copy() for key, array in self._state_arrays().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from `state_dict()`. If this refuses the state, it has modified nothing."""
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be a mapping, got {type(state).__name__}")
        if state.get("format") != STATE_FORMAT:
            raise ValueError(f"expected state of format {STATE_FORMAT}, got {state.get('format')}")
        targets, totals = self._state_arrays(), _TOTALS
        needed = {"format", "steps", *targets, *(totals if self._track else [])}
        if missing := (needed | set(self._log.keys if self._log else [])) - set(state):
            raise ValueError(f"the state lacks {sorted(missing)}, which this optimizer keeps")
        if unknown := set(state) - needed - {*totals, *Log.KEYS}:
            raise ValueError(f"the state has {sorted(unknown)}, which this optimizer does not keep")
        steps = _checks.count("steps", np.asarray(state["steps"]).item(), at_least=0)
        variation, energy = (
            _checks.number(key, state[key], at_least=0) if self._track else 0.0 for key in totals
        )
        arrays = {key: checked_state(key, state[key], like) for key, like in targets.items()}
        log = self._log.loaded(state, steps) if self._log else None
        with self._lock:
            self._steps, self._log = steps, log
            self._restore(arrays, (variation, energy))

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            built = (*self._BUILT, "_lock")
            plain = {name: value for name, value in vars(self).items() if name not in built}
            arrays = {key: array.copy() for key, array in self._state_arrays().items()}
            return plain, arrays, self._totals()

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        plain, arrays, totals = saved
        vars(self).update(plain)
        self._params, self._lock = checked_params(self._params), fork_safe_lock()
        self._build()
        self._restore(arrays, totals)

    def _restore(self, arrays: Mapping[str, Array], totals: tuple[float, float]) -> None:
        for key, target in self._state_arrays().items():
            target[...] = arrays[key]

    def _momentum(self, *logged: Array) -> Momentum | None:
        return None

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

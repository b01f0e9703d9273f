"""What every optimizer shares: its schedule, its totals, its record and its saved state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any, ClassVar, Self, TypedDict

import numpy as np

from majorant import _checks
from majorant._checks import Array
from majorant._interrupts import uninterrupted
from majorant._locks import fork_safe_lock, locked
from majorant._metric import Metric
from majorant.bounds import Momentum, Run
from majorant.domains import Domain
from majorant.optim.arguments import Arrays, as_list, checked_params
from majorant.optim.copies import Copied, buffers_of
from majorant.optim.recipe import Recipe
from majorant.optim.saving import RULES, Log, checked_state, require_rule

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
        self._copied: Copied | None = None
        self._lock = fork_safe_lock()
        self._build()

    @property
    @abstractmethod
    def _rule(self) -> str:
        """One of `RULES`."""

    @abstractmethod
    def _build(self) -> None:
        """Allocate the state, at zero."""

    @abstractmethod
    def _apply(self, grads: list[Any], step: int, rate: float) -> None:
        """Take the whole step and count it, or modify nothing, even if a signal comes."""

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
        if self._copied is not None:
            with suppress(ValueError):  # The next step says so, unless the copying was not over.
                self._settle()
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
    @locked
    def variation(self) -> float:
        """Λ_T, the positive variation of the preconditioners so far."""
        self._require_tracking("variation")
        return self._totals()[0]

    @property
    @locked
    def energy(self) -> float:
        """Σ η_t² d_tᵀH_t⁻¹d_t, where d_t is the gradient or the bias-corrected momentum."""
        self._require_tracking("energy")
        return self._totals()[1]

    @property
    @locked
    def trace(self) -> float:
        """tr(H_T), which is 0 before the first step."""
        metrics = self._metrics() if self._steps else []
        return sum((float(metric.values.sum(dtype=np.float64)) for metric in metrics), 0.0)

    @property
    @locked
    def run(self) -> Run:
        """What `record=True` has kept, for the functions of `majorant.bounds`."""
        if self._log is None:
            raise AttributeError("a run is kept only with record=True")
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

    @locked
    def preconditioners(self) -> list[Array]:
        """H_T: each tensor's diagonal in the tensor's shape, or each block as a full matrix."""
        if not self._steps:
            raise ValueError("there is no preconditioner before the first step")
        return [block for metric in self._metrics() for block in metric.blocks()]

    def step(self, grads: Arrays) -> None:
        """Update the parameters. A step is whole or absent, whatever refuses or interrupts it."""
        if self._copied is not None:
            self._settle()
        grad_list = as_list("grads", grads)
        if len(grad_list) != len(self._params):
            raise ValueError(f"got {len(grad_list)} grads for {len(self._params)} params")
        while True:
            # A schedule is the user's code, so it runs outside the lock.
            step = self._steps + 1
            if self._take(grad_list, step, self._rate(step)):
                return

    @locked
    def state_dict(self) -> dict[str, Any]:
        """Return a copy of the state as plain numbers and arrays, without hyperparameters."""
        state: dict[str, Any] = {"format": STATE_FORMAT, "steps": self._steps}
        state["rule"] = RULES.index(self._rule)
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
        if "rule" in state:
            require_rule(state["rule"], self._rule)
        targets, totals = self._state_arrays(), _TOTALS
        needed = {"format", "steps", *targets, *(totals if self._track else [])}
        if missing := (needed | set(self._log.keys if self._log else [])) - set(state):
            raise ValueError(f"the state lacks {sorted(missing)}, which this optimizer keeps")
        if unknown := set(state) - needed - {"rule", *totals, *Log.KEYS}:
            raise ValueError(f"the state has {sorted(unknown)}, which this optimizer does not keep")
        steps = _checks.count("steps", np.asarray(state["steps"]).item(), at_least=0)
        variation, energy = (
            _checks.number(key, state[key], at_least=0) if self._track else 0.0 for key in totals
        )
        arrays = {key: checked_state(key, state[key], like) for key, like in targets.items()}
        self._require_coherent(arrays)
        log = self._log.loaded(state, steps) if self._log else None

        def adopt() -> None:
            self._steps, self._log = steps, log
            self._restore(arrays, (variation, energy))

        self._exclusively(adopt)

    def __copy__(self) -> Self:
        """The same parameters, with a state and a record of its own."""
        twin = object.__new__(type(self))
        twin.__setstate__(self._snapshot())
        return twin

    def __getstate__(self) -> tuple[Any, ...]:
        return *self._snapshot(), *buffers_of(self._params)

    def __setstate__(self, saved: tuple[Any, ...]) -> None:
        plain, arrays, totals, *buffers = saved
        vars(self).update(plain, _copied=Copied(buffers) if buffers else None)
        self._params, self._lock = checked_params(self._params), fork_safe_lock()
        self._build()
        self._restore(arrays, totals)

    @locked
    def _take(self, grads: list[Any], step: int, rate: float) -> bool:
        """False if another thread has taken this step."""
        if step != self._steps + 1:
            return False
        self._apply(grads, step, rate)
        return True

    @locked
    def _exclusively(self, change: Callable[..., None], *arguments: Any) -> None:
        """No other thread and no signal's handler sees it partway."""
        uninterrupted(change, *arguments)

    @locked
    def _snapshot(self) -> tuple[Any, ...]:
        self._settle()
        built = (*self._BUILT, "_lock")
        plain = {name: value for name, value in vars(self).items() if name not in built}
        arrays = {key: array.copy() for key, array in self._state_arrays().items()}
        return plain | {"_log": deepcopy(self._log)}, arrays, self._totals()

    @locked
    def _settle(self) -> None:
        """A copy's first use moves its parameters into the buffers that were copied with it."""
        if self._copied is not None and self._copied.kept():
            uninterrupted(self._rebuild_in, self._copied)
        self._copied = None

    def _rebuild_in(self, copied: Copied) -> None:
        arrays, totals = self._state_arrays(), self._totals()
        for name in self._BUILT:
            delattr(self, name)
        try:
            copied.move_in(self._params)
            self._copied = None
        finally:
            self._build()
            self._restore(arrays, totals)

    def _require_coherent(self, arrays: Mapping[str, Array]) -> None:  # noqa: B027
        """Refuse arrays of the right shapes and signs that no run can have led to."""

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

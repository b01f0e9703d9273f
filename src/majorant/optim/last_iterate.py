"""The method whose last iterate keeps its guarantee inside a domain."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from majorant._arrays import widened, write_back
from majorant._checks import Array
from majorant._locks import locked
from majorant._metric import norm
from majorant.bounds import Run
from majorant.domains import Domain
from majorant.optim.arguments import Arrays, as_list, checked_params, require_writeable
from majorant.optim.base import Optimizer
from majorant.optim.copies import Copied, buffers_of
from majorant.optim.saving import checked_state
from majorant.schedules import rates_from_weights

# A start this many roundings outside the domain counts as on its boundary.
_ROUNDINGS = 64


class LastIterate:
    """Runs `optimizer` on a copy ψ of the parameters, at the rates w_t and inside `domain`.

    θ follows by w_{t+1:T}/w_{1:T} of each move of ψ, which keeps it a convex combination of the
    ψ's. Gradients are taken at θ. `options` go to the optimizer.
    """

    def __init__(
        self,
        optimizer: Callable[..., Optimizer],
        params: Arrays,
        weights: ArrayLike,
        *,
        domain: Domain | None = None,
        **options: Any,
    ) -> None:
        if "lr" in options:
            raise TypeError("LastIterate takes no lr: the weights set the rates")
        self._params, self._domain = checked_params(params), domain
        self._copied: Copied | None = None
        self._rates, self._weights = rates_from_weights(weights), np.array(weights, np.float64)
        lead = [param.copy(order="K") for param in self._params]
        self.optimizer = optimizer(lead, self._weights, domain=domain, **options)
        """Its `params` are ψ."""
        self._limits = domain.limits(self._params) if domain else []
        inside = [param.copy() for param in self._params]
        self._confine(inside)
        for index, (param, nearest) in enumerate(zip(self._params, inside, strict=True)):
            if norm(widened(param) - widened(nearest)) > _ROUNDINGS * float(
                np.finfo(param.dtype).eps
            ) * norm(param):
                raise ValueError(f"params[{index}] starts outside the domain")

    @property
    def params(self) -> list[Array]:
        with suppress(ValueError):  # As in `Optimizer.params`.
            self._settle()
        return list(self._params)

    @property
    @locked
    def run(self) -> Run:
        """What `record=True` has kept, for `bounds.last_implicit`."""
        rates = self._rates[: self.optimizer.steps].copy()
        return replace(self.optimizer.run, rates=rates, weights=self._weights.copy())

    def step(self, grads: Arrays) -> None:
        """Update the parameters. A step is whole or absent, whatever refuses or interrupts it."""
        self._settle()
        self.optimizer._exclusively(self._step, as_list("grads", grads))

    @locked
    def state_dict(self) -> dict[str, Any]:
        """The optimizer's state, and ψ."""
        leads = {key: lead.copy() for key, lead in self._leads().items()}
        return self.optimizer.state_dict() | leads

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Resume from `state_dict()`. If this refuses the state, it has modified nothing."""
        leads = self._leads()
        if missing := set(leads) - set(state):
            raise ValueError(f"the state lacks {sorted(missing)}, which LastIterate keeps")
        saved = {key: checked_state(key, state[key], lead) for key, lead in leads.items()}
        rest = {key: state[key] for key in state if key not in leads}

        def adopt() -> None:
            self.optimizer.load_state_dict(rest)
            for key, lead in leads.items():
                lead[...] = saved[key]

        self.optimizer._exclusively(adopt)

    def __copy__(self) -> Self:
        """The same parameters, with a ψ, a state and a record of its own."""
        self._settle()
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), optimizer=deepcopy(self.optimizer))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        return vars(self) | {"_copied": buffers_of(self._params)}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved, _copied=Copied(saved.get("_copied", [])))

    @property
    def _lock(self) -> Any:
        return self.optimizer._lock

    def _settle(self) -> None:
        if self._copied is not None:
            self.optimizer._exclusively(self._move_into, self._copied)

    def _move_into(self, copied: Copied) -> None:
        if self._copied is copied:  # Another thread may have come first.
            copied.move_in(self._params)
            self._copied = None

    @np.errstate(all="ignore")  # Whatever the user has set, nothing may raise once ψ has moved.
    def _step(self, grads: list[Any]) -> None:
        optimizer = self.optimizer
        require_writeable(self._params)
        if (t := optimizer.steps) >= len(self._weights):
            raise ValueError(
                f"weights holds {len(self._weights)} numbers, so there is no step {t + 1}"
            )
        before = [lead.copy(order="K") for lead in optimizer.params]
        optimizer.step(grads)
        share = float(self._rates[t] / self._weights[t])
        for param, lead, old in zip(self._params, optimizer.params, before, strict=True):
            theta = widened(param)
            theta += share * (widened(lead) - widened(old))
            write_back(theta, param)
        self._confine(self._params)  # Only rounding can have taken θ outside.

    def _leads(self) -> dict[str, Array]:
        return {f"lead.{index}": lead for index, lead in enumerate(self.optimizer.params)}

    def _confine(self, points: list[Array]) -> None:
        if self._domain is not None:
            self._domain.confine(points, self._limits, None)

"""Runs one of the library's optimizers beside its reference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import majorant as mj
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import NotApplicable
from majorant_verify.laws.optim.storage import Storage
from majorant_verify.oracles import matrices
from majorant_verify.rules import RULES
from majorant_verify.rules.recurrences import Reference
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import Array, Rounded, stack

OPTIMIZERS: dict[str, Any] = {
    "sgd": mj.SGD,
    "adagrad": mj.AdaGrad,
    "rmsprop": mj.RMSProp,
    "adam": mj.Adam,
    "adamw": mj.AdamW,
    "amsgrad": mj.AMSGrad,
}

IN_RANGE = "the run stays within the range of the dtype"

# Beyond this the energy, a sum of squares, could overflow float64.
_LARGEST_THETA = 1e150


class Step(NamedTuple):
    """One step. Later arithmetic on these values is in float64."""

    rate: Rounded
    before: Rounded
    after: Rounded
    """What the library did, with the error that it is allowed."""
    expected: Rounded
    direction: Rounded
    H: Rounded


class Trajectory:
    """Each reference step starts from the library's own θ_t, so errors in θ do not add up.

    `rates` are repeated if the run outlasts them. The library gets a single rate as a number, as
    many rates as `steps` as an array, and any other number of them as a function.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        optimizer: str,
        options: dict[str, Any],
        start: Array,
        rates: Rounded,
        steps: int,
        tensors: Sequence[dict[str, Any]] = (),
        **switches: bool,
    ) -> None:
        self._arithmetic, self._dtype = arithmetic, start.dtype
        self._rates = rates.computed_in(start.dtype).stored()
        self.theta = arithmetic.given(start)
        self.steps: list[Step] = []
        self.storage = Storage(start, tensors)
        zero = arithmetic.given(np.zeros(len(start)), start.dtype)
        self._reference = Reference(RULES[optimizer], options, zero)
        if arithmetic.uses_library:
            params, lr = self.storage.params(start), _as_lr(rates.floats, steps)
            switches = {"track": True} | switches
            self._subject = on_backend(OPTIMIZERS[optimizer])(params, lr, **options, **switches)

    def step(self, grad: Array) -> Step | None:
        """Return None, and end the run, if the step would leave the range of the dtype."""
        arithmetic, rate = self._arithmetic, self._rates[len(self.steps) % len(self._rates)]
        theta, g = self.theta.computed_in(self._dtype), arithmetic.given(grad, self._dtype)
        update = self._reference.step(theta, g, rate)
        if not (update.theta.bounded and abs(update.theta.floats).max() < _LARGEST_THETA):
            return None

        def take_step() -> Array:
            self._subject.step(self.storage.grads(grad))
            return self.storage.furthest_from(update.theta.floats)

        after = arithmetic.observe(f"θ after step {len(self.steps) + 1}", take_step, update.theta)
        rate, *reference = (part.computed_in(np.float64) for part in (rate, *update))
        self.steps.append(Step(rate, self.theta, after, *reference))
        self.theta = after.exact()
        return self.steps[-1]

    def negate(self) -> None:
        """Change θ between steps, as a caller who projects or reloads it would."""
        self.theta = -self.theta
        self.storage.params(self.theta.floats)

    def stacked(self) -> Step:
        """All steps so far, with time as the first axis."""
        return Step(*(stack(parts) for parts in zip(*self.steps, strict=True)))

    def variation(self) -> tuple[Rounded, Rounded]:
        """Λ_T as the library tracked it, and from its definition."""
        H = stack([step.H for step in self.steps]).computed_in(self._dtype)
        expected = matrices.positive_variation(H, diagonal=True)
        return self._arithmetic.observe("Λ_T", lambda: self._subject.variation, expected), expected

    def energy(self) -> tuple[Rounded, Rounded]:
        """Σ η_t² q_t as the library tracked it, and from its definition."""
        run = self.stacked()
        scaled = run.direction.computed_in(self._dtype) / run.H.computed_in(self._dtype)
        terms = (run.rate[:, None] * run.direction) * (run.rate[:, None] * scaled)
        total = (terms * self.storage.copies).sum()
        # The library adds every copy of a column separately.
        expected = total.widened(self.storage.copies.sum() * total.unit * total.floats)
        observed = self._arithmetic.observe("the energy", lambda: self._subject.energy, expected)
        return observed, expected


def _as_lr(rates: Array, steps: int) -> Any:
    if len(rates) == 1:
        return float(rates[0])
    return rates if len(rates) == steps else lambda t: rates[(t - 1) % len(rates)]


def follow(
    arithmetic: Arithmetic,
    optimizer: str,
    options: dict[str, Any],
    start: Array,
    gradients: Array,
    rates: Array,
) -> Trajectory:
    """Take every step of a case of `cases.optimizer_runs` that stays in range."""
    run = Trajectory(arithmetic, optimizer, options, start, arithmetic.given(rates), len(gradients))
    for grad in gradients:
        if run.step(grad) is None:
            break
    if not run.steps:
        raise NotApplicable(IN_RANGE)
    return run

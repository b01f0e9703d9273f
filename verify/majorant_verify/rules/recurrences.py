"""The parts that elementwise rules are made of."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from majorant_verify.rules.rule import Rule, Update
from majorant_verify.tolerance import Rounded, limits, stack


class Recurrences:
    """The state of a rule that is `in_bulk`. If `t` is a column, each row of g is one step.

    `foreign` is the dtype of the parameters of somebody else's code. The bounds then also cover
    state that is kept in that dtype, and averages that are written as interpolations.
    """

    def __init__(
        self, zero: Rounded, variant: Collection[str], foreign: np.dtype[Any] | None = None
    ) -> None:
        self.t: Any = 0
        self.arrays: dict[str, Rounded] = {}
        self.variant, self.zero, self._foreign = variant, zero, foreign

    def carry(
        self, key: str, advance: Callable[[Rounded, Rounded], Rounded], inputs: Rounded
    ) -> Rounded:
        """Advance an array of state by one input, or by each row of them. Return what it became."""
        states, by_rows = [self.arrays.get(key, self.zero)], np.ndim(self.t) > 0
        for row in (inputs[t] for t in range(len(inputs))) if by_rows else [inputs]:
            states.append(advance(states[-1], row))
        self.arrays[key] = states[-1]
        return stack(states[1:]) if by_rows else states[-1]

    def average(self, key: str, decay: Rounded, terms: Rounded) -> Rounded:
        """s ← decay·s + term, where a term holds the factor 1 − decay already."""
        # s + (1 − β)(x − s) rounds (1 − β)s twice, which βs + (1 − β)x does not.
        unit = 0.0 if self._foreign is None else limits(self._foreign).unit
        lost = 2 * unit * (1 - decay.floats)

        def advance(average: Rounded, term: Rounded) -> Rounded:
            result = self.kept(decay * average + term)
            return result.widened(lost * abs(average.floats)) if lost else result

        return self.carry(key, advance, terms)

    def start(self, key: str, initial: Rounded) -> None:
        if "initial-accumulator" in self.variant:
            self.arrays.setdefault(key, self.kept(self.zero + initial))

    def root(self, v: Rounded, eps: Rounded) -> Rounded:
        return self.kept(v + eps).sqrt() if "eps-inside-root" in self.variant else v.sqrt() + eps

    def descend(
        self,
        theta: Rounded,
        g: Rounded,
        lr: Rounded,
        weight_decay: Rounded,
        precondition: Callable[[Rounded], tuple[Rounded, Rounded]],
        decoupled: bool = False,
    ) -> Update:
        """θ − lr·d/H, where `precondition` gives d and H for the gradient with its decay."""
        lr, late = self.kept(lr), "decay-after-step" in self.variant
        if not late and (decoupled or "decay-decoupled" in self.variant):
            theta = self.kept((1 - lr * weight_decay) * theta)
        elif not late and weight_decay.floats:
            g = self.kept(g + self.kept(weight_decay * theta))
        direction, H = precondition(g)
        if "max-after" in self.variant:
            H = self.carry("peak", Rounded.maximum, H)
        move = self.kept(lr * self.kept(self.kept(direction) / self.kept(H)))
        if self._foreign is not None:  # ηd may be formed first, and underflow.
            move = move.widened((limits(self._foreign).underflow + move.underflow) / H.floats)
        theta = self.kept(theta - move)
        return Update(self.kept((1 - lr * weight_decay) * theta) if late else theta, direction, H)

    def kept(self, value: Rounded) -> Rounded:
        """As it may be after somebody else's code has stored it."""
        if self._foreign is None or self._foreign == value.dtype:
            return value
        return value.computed_in(self._foreign).stored().computed_in(value.dtype)


class Reference:
    """An `in_bulk` rule, step by step. `options` may have the library's `betas` and `monotone`."""

    def __init__(
        self, rule: Rule, options: dict[str, Any], zero: Rounded, variant: Collection[str] = ()
    ) -> None:
        # The library's AMSGrad takes its maximum after the bias correction.
        ours = ["max-after"] if options.get("monotone") or rule.standard else []
        self.state, self._rule = Recurrences(zero, variant or ours), rule
        given = options | dict(zip(("beta1", "beta2"), options.get("betas", ()), strict=False))
        self._hyper = {
            name: Rounded.of(given.get(name, default), zero.precise, zero.dtype).stored()
            for name, default in rule.arguments.items()
            if name != "lr"
        }

    def step(self, theta: Rounded, g: Rounded, lr: Rounded) -> Update:
        self.state.t += 1
        update = self._rule.step(theta, g, self.state, lr=lr, **self._hyper)
        assert isinstance(update, Update)
        return update

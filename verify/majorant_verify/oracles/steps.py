"""The update rules of the diagonal optimizers, and their named variants."""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from majorant_verify.tolerance import Rounded, limits, stack


class Update(NamedTuple):
    theta: Rounded
    direction: Rounded
    H: Rounded


class Reference:
    """The state of one optimizer, for `options` with the library's names and nothing left out.

    `variant` holds the names of the departures from torch's rule. AMSGrad is `max-after` unless
    it says `max-before`, and `initial-accumulator` needs an option `initial`.

    `foreign` is the dtype of the parameters of somebody else's code. The bounds then also cover
    state that is kept in that dtype, and averages that are written as interpolations.
    """

    def __init__(
        self,
        name: str,
        options: dict[str, Any],
        zero: Rounded,
        variant: Collection[str] = (),
        foreign: np.dtype[Any] | None = None,
    ) -> None:
        self._name, self._t, self._zero, self._foreign = name, 0, zero, foreign
        self._variant = set(variant)
        if (name == "amsgrad" and "max-before" not in variant) or options.get("monotone"):
            self._variant.add("max-after")
        if name == "adamw" and "decay-after-step" not in variant:
            self._variant.add("decay-decoupled")
        numbers = {key: value for key, value in options.items() if key != "monotone"}
        # A subject may hold a hyperparameter in its own dtype, and 1/(1 − β) magnifies that.
        self._h = {k: Rounded.of(v, zero.precise, zero.dtype).stored() for k, v in numbers.items()}
        if "betas" in self._h:
            self._h["beta1"], self._h["beta2"] = self._h["betas"][0], self._h["betas"][1]
        self._state = dict.fromkeys(("m", "v", "peak"), zero)
        if "initial-accumulator" in variant:
            self._state["v"] = self._kept(zero + self._h["initial"])

    def step(self, theta: Rounded, g: Rounded, lr: Rounded) -> Update:
        self._t, self._by_rows = self._t + 1, False
        return self._update(theta, g, lr, self._t)

    def steps(self, theta: Rounded, g: Rounded, lr: Rounded) -> Update:
        """Many steps at once, with time as the first axis. Each starts from its own row of θ."""
        first, self._t, self._by_rows = self._t + 1, self._t + len(g), True
        return self._update(theta, g, lr, np.arange(first, self._t + 1)[:, None])

    def _update(self, theta: Rounded, g: Rounded, lr: Rounded, t: Any) -> Update:
        h, variant, lr = self._h, self._variant, self._kept(lr)
        if "decay-decoupled" in variant:
            theta = self._kept((1 - lr * h["weight_decay"]) * theta)
        elif h["weight_decay"].floats and "decay-after-step" not in variant:
            g = self._kept(g + self._kept(h["weight_decay"] * theta))

        if self._name == "sgd":
            direction = self._carry("m", lambda b, x: self._kept(h["momentum"] * b + x), g)
            H = Rounded(0 * g.value + 1, 0.0, g.dtype)
        elif self._name == "adagrad":
            direction, H = g, self._root(self._carry("v", lambda v, x: self._kept(v + x), g * g))
        elif self._name == "rmsprop":
            direction, H = g, self._root(self._average("v", h["alpha"], (1 - h["alpha"]) * g * g))
        else:
            beta1, beta2 = h["beta1"], h["beta2"]
            direction = self._average("m", beta1, (1 - beta1) * g) / (1 - beta1**t)
            v = self._average("v", beta2, (1 - beta2) * g * g)
            if "max-before" in variant:
                v = self._carry("peak", Rounded.maximum, v)
            if "eps-before-correction" in variant:
                H = self._root(v) / (1 - beta2**t).sqrt()
            else:
                H = self._root(v / (1 - beta2**t))

        if "max-after" in variant:
            H = self._carry("peak", Rounded.maximum, H)
        move = self._kept(lr * self._kept(self._kept(direction) / self._kept(H)))
        if self._foreign is not None:
            # ηd may be formed first, and underflow.
            move = move.widened(self._kept(self._zero.stored()).error / H.floats)
        theta = self._kept(theta - move)
        if "decay-after-step" in variant:
            theta = self._kept((1 - lr * h["weight_decay"]) * theta)
        return Update(theta, direction, H)

    def _root(self, v: Rounded) -> Rounded:
        if "eps-inside-root" in self._variant:
            return self._kept(v + self._h["eps"]).sqrt()
        return v.sqrt() + self._h["eps"]

    def _average(self, key: str, decay: Rounded, terms: Rounded) -> Rounded:
        # s + (1 − β)(x − s) rounds (1 − β)s twice, which βs + (1 − β)x does not.
        unit = 0.0 if self._foreign is None else limits(self._foreign).unit
        lost = 2 * unit * (1 - decay.floats)

        def advance(average: Rounded, term: Rounded) -> Rounded:
            result = self._kept(decay * average + term)
            return result.widened(lost * abs(average.floats)) if lost else result

        return self._carry(key, advance, terms)

    def _carry(
        self, key: str, advance: Callable[[Rounded, Rounded], Rounded], inputs: Rounded
    ) -> Rounded:
        """Advance a piece of state by one input, or by each row of them. Return what it became."""
        states = [self._state[key]]
        for row in (inputs[t] for t in range(len(inputs))) if self._by_rows else [inputs]:
            states.append(advance(states[-1], row))
        self._state[key] = states[-1]
        return stack(states[1:]) if self._by_rows else states[-1]

    def _kept(self, value: Rounded) -> Rounded:
        if self._foreign is None or self._foreign == value.dtype:
            return value
        return value.computed_in(self._foreign).stored().computed_in(value.dtype)

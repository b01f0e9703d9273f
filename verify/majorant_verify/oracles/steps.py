"""The update rules of the diagonal optimizers."""

from typing import Any, NamedTuple

from majorant_verify.tolerance import Rounded


class Update(NamedTuple):
    theta: Rounded
    direction: Rounded
    H: Rounded


class Reference:
    """The state of one optimizer, for `options` with the library's names and nothing left out."""

    def __init__(self, name: str, options: dict[str, Any], zero: Rounded) -> None:
        self._name, self._t = name, 0
        self._m = self._v = self._H = zero
        self._monotone = name == "amsgrad" or options.get("monotone", False)
        numbers = {key: value for key, value in options.items() if key != "monotone"}
        # A subject may hold a hyperparameter in its own dtype, and 1/(1 − β) magnifies that.
        self._h = {k: Rounded.of(v, zero.precise, zero.dtype).stored() for k, v in numbers.items()}
        if "betas" in self._h:
            self._h["beta1"], self._h["beta2"] = self._h["betas"][0], self._h["betas"][1]

    def step(self, theta: Rounded, g: Rounded, lr: Rounded) -> Update:
        h, self._t = self._h, self._t + 1
        if self._name == "adamw":
            theta = (1 - lr * h["weight_decay"]) * theta
        elif h["weight_decay"].floats:
            g = g + h["weight_decay"] * theta

        if self._name == "sgd":
            self._m = h["momentum"] * self._m + g
            direction, H = self._m, Rounded(0 * g.value + 1, 0.0, g.dtype)
        elif self._name == "adagrad":
            self._v = self._v + g * g
            direction, H = g, self._v.sqrt() + h["eps"]
        elif self._name == "rmsprop":
            self._v = h["alpha"] * self._v + (1 - h["alpha"]) * g * g
            direction, H = g, self._v.sqrt() + h["eps"]
        else:
            beta1, beta2 = h["beta1"], h["beta2"]
            self._m = beta1 * self._m + (1 - beta1) * g
            self._v = beta2 * self._v + (1 - beta2) * g * g
            direction = self._m / (1 - beta1**self._t)
            H = (self._v / (1 - beta2**self._t)).sqrt() + h["eps"]

        if self._monotone:
            H = self._H = H.maximum(self._H)
        return Update(theta - lr * (direction / H), direction, H)

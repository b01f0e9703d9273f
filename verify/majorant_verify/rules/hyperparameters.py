"""The hyperparameters that many rules share, which are drawn over their whole ranges.

Any other argument of a rule is drawn around its default.
"""

from typing import Literal, NamedTuple

Hyper = dict[str, float]
"""Hyperparameters under the names of `SHARED`, and others as `keyword` or `keyword[index]`."""


class Shared(NamedTuple):
    usual: float
    range: Literal["rate", "decay", "epsilon", "penalty"]
    """In turn [0, 10], [0, 0.9999], [1e-12, 1] and [0, 1]."""
    alias: str = ""
    """Its name in optax or Keras, where that is not torch's."""


SHARED = {
    "lr": Shared(1e-3, "rate", "learning_rate"),
    "beta1": Shared(0.9, "decay", "b1"),
    "beta2": Shared(0.999, "decay", "b2"),
    "alpha": Shared(0.99, "decay"),
    "momentum": Shared(0.0, "decay"),
    "eps": Shared(1e-8, "epsilon", "epsilon"),
    "weight_decay": Shared(0.0, "penalty"),
}
USUAL: Hyper = {name: shared.usual for name, shared in SHARED.items()}

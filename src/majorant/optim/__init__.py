"""Optimizers that update arrays in place."""

from majorant.optim.base import Optimizer
from majorant.optim.last_iterate import LastIterate
from majorant.optim.presets import (
    SGD,
    AdaGrad,
    Adam,
    AdamW,
    AMSGrad,
    FullAdaGrad,
    FullRMSProp,
    RMSProp,
    Shampoo,
)

__all__ = [
    "SGD",
    "AMSGrad",
    "AdaGrad",
    "Adam",
    "AdamW",
    "FullAdaGrad",
    "FullRMSProp",
    "LastIterate",
    "Optimizer",
    "RMSProp",
    "Shampoo",
]

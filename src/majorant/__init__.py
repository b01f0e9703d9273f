"""Preconditioned optimizers, the monotone envelope, schedules, MM and a truncated-hinge SVM."""

from importlib import import_module
from typing import TYPE_CHECKING

from majorant import bounds, mm, schedules
from majorant.domains import Ball, Box
from majorant.monotone import EnvelopeStream, VariationStream, envelope, positive_variation
from majorant.optim import (
    SGD,
    AdaGrad,
    Adam,
    AdamW,
    AMSGrad,
    FullAdaGrad,
    FullRMSProp,
    LastIterate,
    RMSProp,
    Shampoo,
)

if TYPE_CHECKING:
    from majorant import svm
else:

    def __getattr__(name: str) -> object:
        # scikit-learn takes longer to import than everything else together.
        if name == "svm":
            return import_module("majorant.svm")
        raise AttributeError(f"module 'majorant' has no attribute {name!r}")


__all__ = [
    "SGD",
    "AMSGrad",
    "AdaGrad",
    "Adam",
    "AdamW",
    "Ball",
    "Box",
    "EnvelopeStream",
    "FullAdaGrad",
    "FullRMSProp",
    "LastIterate",
    "RMSProp",
    "Shampoo",
    "VariationStream",
    "bounds",
    "envelope",
    "mm",
    "positive_variation",
    "schedules",
    "svm",
]

"""Optimizers that update NumPy arrays in place."""

from majorant.optim.diagonal import DiagonalOptimizer
from majorant.optim.presets import SGD, AdaGrad, Adam, AdamW, AMSGrad, RMSProp

__all__ = ["SGD", "AMSGrad", "AdaGrad", "Adam", "AdamW", "DiagonalOptimizer", "RMSProp"]

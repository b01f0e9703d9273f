"""Hypothesis strategies for optimization code.

They build their values and never filter, reach the hard cases on purpose, and shrink to small
integers. Each size argument is a number or a strategy for one.
"""

from majorant_strategies.data import LabelledData, labelled_data
from majorant_strategies.gradients import gradient_streams
from majorant_strategies.losses import LOSS_KINDS, FiniteSum, convex_losses
from majorant_strategies.matrices import orthogonal_matrices, psd_matrices, psd_sequences
from majorant_strategies.numbers import real_arrays, scales
from majorant_strategies.schedules import rate_schedules, weight_sequences

__all__ = [
    "LOSS_KINDS",
    "FiniteSum",
    "LabelledData",
    "convex_losses",
    "gradient_streams",
    "labelled_data",
    "orthogonal_matrices",
    "psd_matrices",
    "psd_sequences",
    "rate_schedules",
    "real_arrays",
    "scales",
    "weight_sequences",
]

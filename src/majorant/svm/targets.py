"""Labels and weights, turned into the signs and costs of binary problems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from majorant import _checks
from majorant._arrays import beside, on_device, to_host
from majorant._checks import Array
from majorant.svm.loss import TIE
from majorant.svm.problem import Solution

type ClassWeight = Mapping[Any, float] | str | None

_COST_RANGE = (1e-50, 1e50)


@dataclass(frozen=True)
class Targets:
    classes: Array
    codes: Array
    """The index of each row's class. It means nothing for a row without cost."""
    costs: Array

    @cached_property
    def signs(self) -> list[Array]:
        """Two classes make one problem, for the second. With more, each is set against the rest."""
        positives = [1] if len(self.classes) == 2 else range(len(self.classes))
        return [np.where(self.codes == code, 1.0, -1.0) for code in positives]

    def scores(self, at: Sequence[Solution]) -> Array:
        return np.stack([y * (1 - each.residuals) for y, each in zip(self.signs, at, strict=True)])

    def misclassified(self, at: Sequence[Solution]) -> Array:
        """The rows whose own class is clearly behind another."""
        if len(at) == 1:
            return at[0].residuals > 1 + TIE
        scores = self.scores(at)
        own = np.where(np.stack(self.signs) > 0, scores, 0).sum(axis=0)
        return scores.max(axis=0) > own + TIE  # type: ignore[no-any-return]

    def beside(self, like: object) -> "Targets":
        return Targets(self.classes, beside(like, self.codes), beside(like, self.costs))


def read_targets(
    y: Array, C: float, sample_weight: ArrayLike | None, class_weight: ClassWeight
) -> Targets:
    """A class without any weight is left out, just as if its rows were."""
    classes = np.unique(y)
    codes, classes = np.searchsorted(classes, y), to_host(classes)
    weights = sample_weights(sample_weight, len(y), like=y)
    totals = class_totals(codes, weights, len(classes))
    factors = class_weights(class_weight, classes, totals)
    present = (totals > 0) & (factors > 0)
    if present.sum() < 2:
        found = "only one class" if present.any() else "no class"
        raise ValueError(f"y has {found} with a weight above zero; two are needed")
    costs = scaled_costs(C, weights * beside(y, factors)[codes])
    return Targets(classes[present], beside(y, np.maximum(np.cumsum(present) - 1, 0))[codes], costs)


def class_totals(codes: Array, weights: Array, classes: int) -> Array:
    if not on_device(codes):
        return np.bincount(codes, weights)
    # There `bincount` adds in no fixed order, and a fit would not repeat.
    return to_host(np.stack([np.where(codes == k, weights, 0).sum() for k in range(classes)]))  # type: ignore[no-any-return]


def sample_weights(weights: ArrayLike | None, rows: int, like: object = None) -> Array:
    given = 1.0 if weights is None else weights
    array = _checks.real_array("sample_weight", given).astype(np.float64)
    if array.shape not in [(), (rows,)]:
        raise ValueError(f"sample_weight must have shape ({rows},), got {array.shape}")
    _checks.require("sample_weight", array, array >= 0, "non-negative")
    return np.broadcast_to(beside(like, array), (rows,))


def class_weights(option: ClassWeight, classes: Array, totals: Array) -> Array:
    """`totals` holds the sample weight of each class."""
    if option is None:
        return np.ones(len(classes))
    if isinstance(option, Mapping):
        labels = classes.tolist()
        unknown = [key for key in option if key not in labels]
        # A fold of a cross-validation may lack a class, so an unknown key alone is no mistake.
        if unknown and any(label not in option for label in labels):
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}")
        named = ((f"class_weight[{label!r}]", option.get(label, 1.0)) for label in labels)
        return np.array([_checks.number(name, value, at_least=0) for name, value in named])
    if not isinstance(option, str) or option != "balanced":
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, got {option!r}")
    shares = np.count_nonzero(totals) * totals
    return np.asarray(np.divide(totals.sum(), shares, out=np.zeros(len(totals)), where=totals > 0))


def scaled_costs(C: float, weights: Array) -> Array:
    costs = _checks.number("C", C, above=0) * weights
    if weights.any() and not _COST_RANGE[0] <= float(costs.max()) <= _COST_RANGE[1]:
        raise ValueError(f"C times the largest weight must be within {_COST_RANGE}")
    return costs


def refuse_masked(**arrays: object) -> None:
    """NumPy's conversions drop a mask, and the values under it would be used."""
    for name, array in arrays.items():
        if hasattr(array, "mask") and np.ma.is_masked(array):
            raise ValueError(f"{name} has masked entries; fill them, or leave out their rows")


def finite_scores(scores: Array) -> Array:
    """A NaN would win, and so may a sum that has overflowed on its way."""
    if not (finite := np.isfinite(scores).all(axis=1)).all():
        row = int(np.flatnonzero(~finite)[0])
        raise ValueError(f"the score of X[{row}] is not finite; its features are too large")
    return scores


def winners(scores: Array) -> Array:
    """The index of the predicted class for each row of scores."""
    return (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)

"""The numbers that `record=True` keeps of each step, and the checks of a loaded state."""

from array import array
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from majorant import _checks
from majorant._arrays import beside
from majorant._checks import Array
from majorant._metric import transposed
from majorant._spectral import largest_eigenvalue
from majorant.optim.roots import Root

RULES = ("SGD", "AdaGrad", "RMSProp", "Adam", "AdamW", "FullAdaGrad", "FullRMSProp", "Shampoo")
"""A state names its rule by the index here, so the order is part of the format."""

# Far above what rounding has done to the dense state of any release.
_SLACK = 1e-4

_SIGNED = ("momentum.", "basis.", "lead.", "root_envelope.")


class Log:
    """η_t and q_t. With momentum, also p_t and what the step adds to Λ_T(K)."""

    KEYS = ("record.rates", "record.q", "record.p", "record.rises")

    def __init__(self, momentum: bool) -> None:
        self.keys = self.KEYS if momentum else self.KEYS[:2]
        self._numbers = array("d")

    @property
    def extend(self) -> Callable[[tuple[float, ...]], None]:
        """Takes the numbers of one step. It is not Python code, so it can be called `at_once`."""
        return self._numbers.extend

    @property
    def last_rate(self) -> float:
        return self._numbers[-len(self.keys)]

    def arrays(self) -> dict[str, Array]:
        columns = np.array(self._numbers).reshape(-1, len(self.keys)).T.copy()
        return dict(zip(self.keys, columns, strict=True))

    def loaded(self, state: Mapping[str, Any], steps: int) -> "Log":
        like = np.broadcast_to(0.0, steps)
        columns = [checked_state(key, state[key], like) for key in self.keys]
        log = Log(self.keys == self.KEYS)
        log._numbers.frombytes(np.column_stack(columns).tobytes())
        return log


def require_rule(saved: Any, rule: str) -> None:
    index = _checks.count("rule", np.asarray(saved).item(), at_least=0)
    if index != RULES.index(rule):
        theirs = RULES[index] if index < len(RULES) else f"an unknown rule, number {index}"
        raise ValueError(f"the state is of {theirs}, but this optimizer is {rule}")


def require_orthonormal(key: str, bases: Array) -> None:
    with np.errstate(all="ignore"):
        errors = bases @ transposed(bases) - beside(bases, np.eye(bases.shape[-1]))
    if not abs(errors).max() <= _SLACK:
        raise ValueError(f"{key} must have orthonormal rows, since they are eigenvectors")


def require_envelope(key: str, envelopes: Array, root: Root) -> None:
    _checks.require_symmetric(key, envelopes)
    with np.errstate(all="ignore"):
        slack = _SLACK * abs(envelopes).max(axis=(1, 2)) + np.finfo(np.float64).tiny
        excess = root.matrices() - envelopes
        above = (abs(excess) < 1e300).all() and (largest_eigenvalue(excess) <= slack).all()
    if not above:
        raise ValueError(f"{key} must be at least the root that it is the envelope of")


def checked_state(key: str, values: Any, like: Array) -> Array:
    saved = _checks.real_array(key, values, anywhere=True)
    if saved.shape != like.shape or saved.dtype != like.dtype:
        raise ValueError(
            f"{key} is {saved.dtype} of shape {saved.shape}, "
            f"but this optimizer keeps {like.dtype} of shape {like.shape}"
        )
    if not any(name in key for name in _SIGNED):
        _checks.require(key, saved, saved >= 0, "non-negative")
    return beside(like, saved)

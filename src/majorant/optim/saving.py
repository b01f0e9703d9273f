"""The numbers that `record=True` keeps of each step, and the checks of a loaded state."""

from array import array
from collections.abc import Mapping
from typing import Any

import numpy as np

from majorant import _checks
from majorant._arrays import beside
from majorant._checks import Array

_SIGNED = ("momentum.", "basis.", "lead.", "root_envelope.")


class Log:
    """η_t and q_t. With momentum, also p_t and what the step adds to Λ_T(K)."""

    KEYS = ("record.rates", "record.q", "record.p", "record.rises")

    def __init__(self, momentum: bool) -> None:
        self.keys = self.KEYS if momentum else self.KEYS[:2]
        self._numbers = array("d")

    def append(self, *numbers: float) -> None:
        self._numbers.extend(numbers)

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

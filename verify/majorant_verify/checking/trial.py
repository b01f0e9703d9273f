"""One run of a subject, as plain numbers."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from majorant_verify import casefile
from majorant_verify.law import Case
from majorant_verify.rules.hyperparameters import USUAL, Hyper
from majorant_verify.subjects.views import LAYOUTS
from majorant_verify.tolerance import Array

DTYPES = ("float64", "float32", "float16", "bfloat16")
DEFAULT_DTYPES = DTYPES[:2]
DECAYS = ("beta1", "beta2", "alpha")


def make_known(dtypes: Collection[str]) -> None:
    """NumPy knows bfloat16 once ml_dtypes is imported, which takes most of a second."""
    if "bfloat16" in dtypes:
        import_module("ml_dtypes")


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    first: int = 0
    """The column that its first element copies. The next elements copy the next columns."""
    param: str = "c"
    grad: str = "c"

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Trial:
    """A few columns of numbers, which repeat along tensors of any size."""

    dtype: str
    hyper: Hyper
    tensors: tuple[Tensor, ...]
    start: Array
    gradients: Array
    steps: int
    head: int = 0
    """The rows of `gradients` after this many repeat, until there have been `steps`."""
    rates: Array | None = None
    """A schedule that repeats, in place of a constant `lr`."""
    reuse: bool = False
    """Whether each gradient overwrites the last one, in place of being a new array."""
    pause: int = 0
    """The number of steps before the state is saved, for a check that does that."""

    @property
    def elements(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    @property
    def half(self) -> bool:
        return np.dtype(self.dtype).itemsize == 2

    @property
    def rows(self) -> Array:
        """The row of `gradients` for each step."""
        t, head = np.arange(self.steps), min(self.head, len(self.gradients) - 1)
        return np.where(t < head, t, head + (t - head) % (len(self.gradients) - head))

    @property
    def key(self) -> bytes:
        return casefile.digest(self.case())

    def but(self, **changes: Any) -> "Trial":
        return replace(self, **changes)

    def reshaped(self, change: Callable[[tuple[int, ...]], tuple[int, ...]]) -> "Trial":
        return self.but(tensors=tuple(t._replace(shape=change(t.shape)) for t in self.tensors))

    def case(self) -> Case:
        tensors = [t._asdict() | {"shape": list(t.shape)} for t in self.tensors]
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"tensors": tensors}

    @classmethod
    def from_case(cls, case: Case) -> "Trial":
        """Raises `ValueError`, `TypeError` or `KeyError` if the case is malformed."""
        tensors = tuple(Tensor(**(t | {"shape": tuple(t["shape"])})) for t in case["tensors"])
        converted: Case = {"tensors": tensors, "hyper": dict(case["hyper"])}
        trial = cls(**(case | converted))
        counts = [trial.steps - 1, trial.head, trial.pause]
        counts += [number for t in tensors for number in (t.first, *t.shape)]
        arrays = [(trial.start, 1), (trial.gradients, 2), (trial.rates, 1)]
        for what, valid in [
            ("dtype", trial.dtype in DTYPES),
            ("counts", all(type(count) is int and count >= 0 for count in counts)),
            ("tensors", tensors and all({t.param, t.grad} <= set(LAYOUTS) for t in tensors)),
            ("hyper", all(map(math.isfinite, trial.hyper.values()))),
            ("arrays", all(_is_array(*pair) for pair in arrays[: 2 + (trial.rates is not None)])),
        ]:
            if not valid:
                raise ValueError(f"it has invalid {what}")
        make_known([trial.dtype])
        if trial.gradients.shape[1] != len(trial.start):
            raise ValueError("its start and its gradients differ in width")
        return trial


def _is_array(value: object, ndim: int) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == ndim and value.size > 0


def representable(values: Any, dtype: str) -> Array:
    """Float64 values that the dtype holds exactly, with no negative zero."""
    return np.asarray(values, np.float64).astype(dtype).astype(np.float64) + 0.0


def without_empty(trial: Trial) -> Trial:
    return trial.but(tensors=tuple(t for t in trial.tensors if t.size) or (Tensor((2, 2)),))


def contiguous(trial: Trial) -> Trial:
    return trial.but(tensors=tuple(Tensor(t.shape, t.first) for t in trial.tensors))


def _as_matrix(shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 2, 2)[:2] if len(shape) < 2 else (shape[0], math.prod(shape[1:]))


def _without_zeros(trial: Trial, names: tuple[str, ...]) -> Trial:
    return trial.but(hyper=trial.hyper | {k: USUAL[k] for k in names if trial.hyper.get(k) == 0})


def _without_zero_rates(trial: Trial) -> Trial:
    rates = trial.rates if trial.rates is None else np.where(trial.rates, trial.rates, USUAL["lr"])
    return _without_zeros(trial, ("lr",)).but(rates=rates)


# The kinds of input that a subject may refuse, each with the nearest trial that lacks it.
KINDS: dict[str, Callable[[Trial], Trial]] = {
    "empty": without_empty,
    "0-d": lambda trial: trial.reshaped(lambda shape: shape or (2,)),
    "length-one": lambda trial: trial.reshaped(lambda shape: tuple(n + (n == 1) for n in shape)),
    "non-matrix": lambda trial: trial.reshaped(_as_matrix),
    "non-contiguous": contiguous,
    "zero-lr": _without_zero_rates,
    "zero-decay": lambda trial: _without_zeros(trial, DECAYS),
}

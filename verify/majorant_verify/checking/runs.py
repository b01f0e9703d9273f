"""Runs a subject through a trial, and records what its parameters did."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from majorant_verify.arithmetic import MalformedResult
from majorant_verify.checking.trial import Tensor, Trial
from majorant_verify.law import Undecided
from majorant_verify.subjects.subject import Subject
from majorant_verify.subjects.views import View, tiled
from majorant_verify.tolerance import Array
from majorant_verify.workers.journal import watched

Result = TypeVar("Result")

WIDEST = {"float64": 140, "float32": 16, "bfloat16": 16, "float16": 2}
"""Gradients within 10^±this have squares and sums that are normal numbers of the dtype."""

_READ_WHOLE, _END = 2**23, 2**14
_FEW = 64


class SubjectError(MalformedResult):
    """The subject raised an exception, after `steps` whole steps."""

    def __init__(self, error: BaseException, steps: int, building: bool = False) -> None:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        super().__init__(f"{type(error).__name__}: {error} ({place})")
        self.steps, self.building = steps, building


@dataclass(frozen=True)
class Trace:
    """The history of some elements, with time as the first axis and θ_1 as the first row."""

    theta: Array
    places: Array
    """For each element: the number of its tensor, its row-major index, and its column."""

    @property
    def columns(self) -> Array:
        return self.places[:, 2]

    def __len__(self) -> int:
        return len(self.theta) - 1

    def only(self, elements: Any, steps: int | None = None) -> "Trace":
        theta = self.theta[: None if steps is None else steps + 1, elements]
        return Trace(theta.astype(np.float64), self.places[elements])

    def homes(self) -> Array:
        """For each element, the first one that copies the same column."""
        first = np.zeros(self.columns.max(initial=0) + 1, int)
        first[self.columns[::-1]] = np.arange(len(self.columns))[::-1]
        return first[self.columns]

    def witnesses(self) -> "Trace":
        """A few elements that stand for all: each column's first copy, and its extreme ones."""
        if len(self.places) <= _FEW:
            return self.only(slice(None))
        homes = self.homes()
        chosen = [np.flatnonzero(homes == np.arange(len(homes)))]
        odd = np.flatnonzero(np.any([row != row[homes] for row in self.theta], axis=0))
        for home in np.unique(homes[odd]):
            copies = odd[homes[odd] == home]
            values = self.theta[:, copies].astype(np.float64)
            chosen += [copies[values.argmin(axis=1)], copies[values.argmax(axis=1)]]
        return self.only(np.unique(np.concatenate(chosen)))


class Driver:
    """A run ends early once a parameter is not finite, or so large that its square may not be."""

    def __init__(self, subject: Subject, trial: Trial, keep_grads: bool = False) -> None:
        self._subject, self._trial, self._library = subject, trial, subject.library
        self._rows, self._gradients = trial.rows, trial.gradients.astype(trial.dtype)
        self._keep_grads, self._limit = keep_grads, 10.0 ** (WIDEST[trial.dtype] + 1)
        width = len(trial.start)
        self._orders = [(np.arange(width) + t.first) % width for t in trial.tensors]
        self._history: list[Array] = []
        self._grads: list[list[View]] = []
        self._build(self._spread(trial.start.astype(trial.dtype)))
        self._record()

    @property
    def taken(self) -> int:
        return max(len(self._history) - 1, 0)

    @property
    def resumable(self) -> bool:
        return self._stepper.resumable

    @property
    def over(self) -> bool:
        largest = float(abs(self._history[-1]).max(initial=0))
        return self.taken >= self._trial.steps or (self.taken > 0 and not largest <= self._limit)

    def step(self) -> None:
        values = self._spread(self._gradients[self._rows[self.taken]])
        if self._trial.reuse and self._grads and self._library.mutable:
            for view, tensor_values in zip(self._grads[-1], values, strict=True):
                self._library.write(view.array, tensor_values)
        else:
            if not self._keep_grads:
                self._grads.clear()
            self._grads.append(self._views(values, "grad"))
        self._call(self._stepper.step, [view.array for view in self._grads[-1]])
        self._record()

    def finish(self, distinct: bool = False) -> Trace:
        """`distinct` leaves out each element that did exactly what the last copy before it did."""
        while not self.over:
            self.step()
        width, kept, places, done = len(self._trial.start), [], [], 0
        for number, tensor in enumerate(self._trial.tensors):
            for part in _read(tensor):
                span = range(*part.indices(tensor.size))
                new = np.full(len(span), not distinct)
                new[:width] = True
                for row in self._history if distinct and len(span) > width else ():
                    values = row[done : done + len(span)]
                    new[width:] |= values[width:] != values[:-width]
                index = np.flatnonzero(new) + span.start
                kept.append(new)
                places.append([np.full_like(index, number), index, (index + tensor.first) % width])
                done += len(span)
        chosen = np.flatnonzero(np.concatenate(kept))
        return Trace(np.array([row[chosen] for row in self._history]), np.hstack(places).T)

    def resume(self) -> tuple[Any, Any]:
        """Go on with a new optimizer and new arrays. Return the state as saved, and as loaded."""
        saved, handed = self._call(self._stepper.save), self._call(self._stepper.save)
        self._build([self._library.read(param).copy() for param in self._stepper.params])
        self._call(self._stepper.load, handed)
        return saved, self._call(self._stepper.save)

    def stray_writes(self) -> int:
        """How many elements have changed next to a parameter or a gradient."""
        return sum(view.spoilt() for views in (self._params, *self._grads) for view in views)

    def changed_gradients(self) -> int:
        """How many elements have changed in the gradients of all steps, if they were kept."""
        return sum(
            int(np.count_nonzero(self._library.read(view.array) != values))
            for row, views in zip(self._rows, self._grads, strict=False)
            for view, values in zip(views, self._spread(self._gradients[row]), strict=True)
        )

    def _build(self, values: list[Array]) -> None:
        self._params, trial = self._views(values, "param"), self._trial
        arrays = [view.array for view in self._params]
        self._stepper = self._call(self._subject.start, arrays, trial.hyper, trial.rates)

    def _spread(self, columns: Array) -> list[Array]:
        pairs = zip(self._orders, self._trial.tensors, strict=True)
        return [tiled(columns[order], tensor.shape) for order, tensor in pairs]

    def _views(self, values: list[Array], role: str) -> list[View]:
        pairs = zip(values, self._trial.tensors, strict=True)
        return [View(self._library, array, getattr(tensor, role)) for array, tensor in pairs]

    def _record(self) -> None:
        self._history.append(self._call(self._values))

    def _values(self) -> Array:
        parts = []
        for tensor, param in zip(self._trial.tensors, self._stepper.params, strict=True):
            values = self._library.read(param)
            if values.shape != tensor.shape or values.dtype != self._gradients.dtype:
                raise MalformedResult(f"a parameter became {values.dtype} of shape {values.shape}")
            parts += [values.reshape(-1)[part] for part in _read(tensor)]
        return np.concatenate(parts)

    def _call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        try:
            with watched(self._trial, self.taken):
                return function(*arguments)
        except (Exception, SystemExit) as error:
            if isinstance(error, MemoryError) and self._trial.elements > _READ_WHOLE:
                raise Undecided(f"out of memory: {error}") from error
            raise SubjectError(error, self.taken, building=not self._history) from error


def traced(subject: Subject, trial: Trial) -> Trace:
    return Driver(subject, trial).finish()


def witnessed(subject: Subject, trial: Trial) -> Trace:
    """The trace of a few elements that stand for all."""
    return Driver(subject, trial).finish(distinct=True).witnesses()


def _read(tensor: Tensor) -> tuple[slice, ...]:
    """The parts of a tensor that are read: all of it, or both ends of a huge one."""
    return (slice(None),) if tensor.size <= _READ_WHOLE else (slice(_END), slice(-_END, None))

"""The check that `bench` adds: every element of the tensors that it times, in the code it times.

A huge tensor is filled and searched where it lives, so that only a few elements reach the host.
"""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

import numpy as np

from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.checking.definition import Check, Claims
from majorant_verify.checking.draws import Draws
from majorant_verify.checking.reference import follows
from majorant_verify.checking.runs import SubjectError, Trace
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.trial import Trial, representable
from majorant_verify.law import NotApplicable, Undecided
from majorant_verify.rules.hyperparameters import Hyper
from majorant_verify.subjects.numpy import Factory, Library, Stepper
from majorant_verify.subjects.optax import is_transformation
from majorant_verify.subjects.subject import Subject
from majorant_verify.subjects.views import View, tiled
from majorant_verify.tolerance import Array

Shape = tuple[int, ...]

_HUGE = 2**22
"""A tensor with more elements is never whole on the host."""
_STEPS = 3


class CompiledStepper(Stepper):
    """An optax step as training runs it: one jitted call, which reuses the arrays it replaces."""

    def __init__(self, compiled: dict[str, Any], *arguments: Any) -> None:
        self._compiled = compiled
        super().__init__(*arguments)

    def _started(self, make: Factory, keywords: dict[str, Any]) -> Any:
        jax, apply = import_module("jax"), import_module("optax").apply_updates
        transformation: Any = make if is_transformation(make) else make(**keywords)

        def advance(grads: Any, state: Any, params: Any) -> tuple[Any, Any]:
            updates, state = transformation.update(grads, state, params)
            return apply(params, updates), state

        # Compiling for a long list takes seconds, so the timing uses what the check compiled.
        init, self.advance = self._compiled.setdefault(
            repr(keywords), (jax.jit(transformation.init), jax.jit(advance, donate_argnums=(1, 2)))
        )
        try:
            self.state = init(self.params)
            self.advance.trace(self.params, self.state, self.params)
        except jax.errors.JAXTypeError:  # It branches on its values, so it can only run eagerly.
            self.state, self.advance = transformation.init(self.params), advance
        return transformation

    def step(self, grads: list[Any]) -> None:
        self.params, self.state = self.advance(grads, self.state, self.params)


@lru_cache(maxsize=8)
def as_timed(subject: Subject) -> Subject:
    if subject.library.name != "optax":
        return subject
    twin, library = copy.copy(subject), copy.copy(subject.library)
    library.stepper = partial(CompiledStepper, {})  # type: ignore[assignment]
    twin.library = library
    return twin


def filled(library: Library, values: Array, shape: Shape) -> Any:
    """A contiguous array of the library, in which the values repeat."""
    size = math.prod(shape)
    if size <= _HUGE:
        return View(library, tiled(values, shape), "c").array
    length = _row_length(size, len(values))
    row = View(library, tiled(values, (1, length)), "c").array
    ones = View(library, np.ones((-(-size // length), 1), values.dtype), "c").array
    return (ones * row).reshape(-1)[:size].reshape(shape)


def _row_length(size: int, width: int) -> int:
    """Whole copies of the columns, for a matrix square enough to keep a GPU busy on either axis."""
    return width * max(math.isqrt(size) // width, 1)


def _extremes(library: Library, flat: Any, width: int) -> Array:
    """Indices among which are those of each column's least and greatest copy, and of any NaN."""
    if (size := flat.shape[0]) < width:
        return np.arange(size)
    length = _row_length(size, width)
    covered = size - size % length
    matrix = flat[:covered].reshape(-1, length)
    rows = [library.read(matrix.argmin(0)), library.read(matrix.argmax(0))]
    found = [row.astype(np.int64) * length + np.arange(length) for row in rows]
    return np.concatenate([*found, np.arange(covered, size)])


def _searched(subject: Subject, trial: Trial) -> Trace:
    """What `witnessed` would give if it read the whole of a huge tensor."""
    library, width = subject.library, len(trial.start)
    history: list[list[Any]] = []

    def spread(columns: Array) -> list[Any]:
        values = columns.astype(trial.dtype)
        return [filled(library, np.roll(values, -t.first), t.shape) for t in trial.tensors]

    def record() -> None:
        history.append([])
        for tensor, param in zip(trial.tensors, stepper.params, strict=True):
            dtype = str(param.dtype).removeprefix("torch.")
            if tuple(param.shape) != tensor.shape or dtype != trial.dtype:
                raise MalformedResult(f"a parameter became {dtype} of shape {tuple(param.shape)}")
            plain = param.detach() if library.name == "torch" else param
            huge = tensor.size > _HUGE
            history[-1].append((plain * 1 if huge else library.read(plain).copy()).reshape(-1))

    try:
        stepper = subject.start(spread(trial.start), trial.hyper)
        record()
        for row in trial.rows:
            stepper.step(spread(trial.gradients[row]))
            record()
    except (Exception, SystemExit) as error:
        # torch and JAX each have a RuntimeError of their own for this.
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            raise Undecided(f"out of memory: {error}") from error
        raise SubjectError(error, max(len(history) - 1, 0)) from error
    theta, places = [], []
    for number, (tensor, *flats) in enumerate(zip(trial.tensors, *history, strict=True)):
        home = library if tensor.size > _HUGE else Library()
        index = np.unique(np.concatenate([_extremes(home, flat, width) for flat in flats]))
        theta.append([home.read(flat[index]) for flat in flats])
        places.append([np.full_like(index, number), index, (index + tensor.first) % width])
    return Trace(np.hstack(theta), np.hstack(places).T).witnesses()


def _steps(setting: Setting, trial: Trial, arithmetic: Arithmetic) -> Claims:
    if setting.spec is None:
        raise NotApplicable("it needs a spec")
    subject, huge = as_timed(setting.subject), any(t.size > _HUGE for t in trial.tensors)
    if huge and not setting.elementwise:
        raise NotApplicable("the tensors are too large for a spec that is not elementwise")
    trace = (_searched if huge else setting.spec.trace)(subject, trial)
    yield follows(subject, setting.spec, trial, trace, arithmetic)


def _trial(draws: Draws, shapes: Sequence[Shape], hyper: Hyper) -> Trial:
    trial = draws.tame(shapes, _STEPS)
    # Some columns start near zero, where even half precision shows a small step.
    scales = np.where(np.arange(len(trial.start)) % 2, 2.0**-10, 1)
    return trial.but(hyper=hyper, start=representable(trial.start * scales, trial.dtype))


def at_sizes(lists: Sequence[Sequence[Shape]], hypers: Sequence[Hyper]) -> Check:
    """The check for these lists of tensors, each with every one of these hyperparameters."""
    cases = [(shapes, hyper) for shapes in lists for hyper in hypers]
    return replace(
        CHECK, draw=lambda _, draws, index: _trial(draws, *cases[index]), count=lambda _: len(cases)
    )


# `check` never asks for it. It is in the catalogue so that its counterexamples replay.
CHECK = Check(
    "timed",
    "Steps equal the spec in every element of the tensors that are timed.",
    _steps,
    lambda _, draws, __: _trial(draws, draws.shapes(), draws.tame_hyper()),
    lambda _: 1,
    asked=lambda _: False,
)

"""Makes a failing trial smaller: fewer steps, tensors and elements, then simpler numbers."""

import math
import time
from collections.abc import Callable, Iterator

import numpy as np

from majorant_verify.checking.definition import Attempt
from majorant_verify.checking.trial import Tensor, Trial, representable
from majorant_verify.rules.hyperparameters import USUAL

_WRITTEN_OUT = 80
"""A run of up to this many steps gets a row of gradients for each."""
_SIMPLIFIED = 24
"""Numbers are simplified one at a time when there are at most this many."""
_SIMPLEST = {"lr": [1.0], "eps": [1.0], "weight_decay": [0.0, 1.0]}

Move = Callable[[Attempt], Iterator[Trial]]


def shrunk(
    found: Attempt, attempt: Callable[[Trial], Attempt], tunable: bool, seconds: float
) -> Attempt:
    """The result fails in the same way: with the same exception, or with none."""
    assert found.mismatch is not None
    exception, deadline = found.mismatch.failure.exception, time.process_time() + seconds
    tried = {found.trial.key}

    def improved(move: Move) -> Attempt | None:
        for trial in move(found):
            if time.process_time() > deadline:
                break
            if (key := trial.key) not in tried:
                tried.add(key)
                result = attempt(trial)
                if result.mismatch and result.mismatch.failure.exception == exception:
                    return result
        return None

    moves = [_earlier_end, _one_element, _fewer_tensors, _fewer_columns, _smaller_shapes]
    moves += [_plainer, _fewer_steps, *([_simpler_hyper] if tunable else []), _simpler_numbers]
    while True:
        before = found
        for move in moves:
            while result := improved(move):
                found = result
        if found is before:
            return found


def _earlier_end(found: Attempt) -> Iterator[Trial]:
    trial, step = found.trial, found.mismatch and found.mismatch.step
    if step and step < trial.steps:
        yield trial.but(steps=step)
    if trial.steps <= _WRITTEN_OUT or trial.steps < len(trial.gradients):
        rates = trial.rates if trial.rates is None else np.resize(trial.rates, trial.steps)
        yield trial.but(gradients=trial.gradients[trial.rows], head=0, rates=rates)


def _one_element(found: Attempt) -> Iterator[Trial]:
    if found.mismatch and found.mismatch.column is not None and found.trial.elements > 1:
        yield _with_columns(found.trial, [found.mismatch.column]).but(tensors=(Tensor((1,)),))


def _fewer_tensors(found: Attempt) -> Iterator[Trial]:
    tensors = found.trial.tensors
    for kept in _subsets(len(tensors)):
        yield found.trial.but(tensors=tuple(tensors[i] for i in kept))
    if len(tensors) > 2 and len(set(tensors)) > 1:
        yield found.trial.but(tensors=(Tensor((1,)),) * len(tensors))


def _fewer_columns(found: Attempt) -> Iterator[Trial]:
    trial, width = found.trial, len(found.trial.start)
    column = (found.mismatch.column or 0) if found.mismatch else 0
    others = [other for other in range(width) if other != column][:_SIMPLIFIED]
    choices = [[c] for c in (column, *others)] if width > 1 else []
    choices += [pair for c in others for pair in ([column, c], [c, column])] if width > 2 else []
    for columns in [*choices, *_subsets(width)]:
        yield _with_columns(trial, columns)


def _with_columns(trial: Trial, columns: list[int]) -> Trial:
    tensors = tuple(t._replace(first=i % len(columns)) for i, t in enumerate(trial.tensors))
    numbers = {"start": trial.start[columns], "gradients": trial.gradients[:, columns]}
    return trial.but(tensors=tensors, **numbers)


def _smaller_shapes(found: Attempt) -> Iterator[Trial]:
    trial = found.trial
    for number, tensor in enumerate(trial.tensors[:_SIMPLIFIED]):
        shape, size = tensor.shape, tensor.size
        shapes: list[tuple[int, ...]] = [(1,), (2,), (2, 2), (size,)]
        if len(shape) > 1:
            shapes += [shape[:axis] + shape[axis + 1 :] for axis in range(len(shape))]
        for axis, length in enumerate(shape):
            shapes += [(*shape[:axis], n, *shape[axis + 1 :]) for n in _shorter(length)]
        for smaller in shapes:
            if (math.prod(smaller), len(smaller)) < (size, len(shape)):
                # With two columns, which of them comes first may matter.
                for first in dict.fromkeys([tensor.first, 0, 1 % len(trial.start)]):
                    yield _with_tensor(trial, number, tensor._replace(shape=smaller, first=first))


def _shorter(length: int) -> list[int]:
    power = 2 ** max(length.bit_length() - 1, 0)
    lengths = [1, 2, power // 2, power // 2 + 1, length // 2, power, power + 1]
    lengths += [length - (length >> shift) for shift in range(2, length.bit_length())]
    return [n for n in lengths if 0 < n < length]


def _with_tensor(trial: Trial, number: int, tensor: Tensor) -> Trial:
    return trial.but(tensors=(*trial.tensors[:number], tensor, *trial.tensors[number + 1 :]))


def _plainer(found: Attempt) -> Iterator[Trial]:
    trial = found.trial
    yield trial.but(reuse=False)
    yield trial.but(rates=None)
    for number, tensor in enumerate(trial.tensors[:_SIMPLIFIED]):
        for plainer in (tensor._replace(param="c"), tensor._replace(grad="c")):
            yield _with_tensor(trial, number, plainer)


def _fewer_steps(found: Attempt) -> Iterator[Trial]:
    trial, rows = found.trial, len(found.trial.gradients)
    if rows != trial.steps:
        for steps in (1, 2, 3, 8, trial.steps // 2):
            if steps < trial.steps:
                yield trial.but(steps=steps, pause=min(trial.pause, steps - 1))
        if trial.gradients.size > 1:
            yield trial.but(gradients=np.ones((1, len(trial.start))), head=0)
    for kept in _subsets(rows):
        gone = np.delete(np.arange(rows), kept)
        changes = {"gradients": trial.gradients[kept], "head": min(trial.head, len(kept) - 1)}
        if rows == trial.steps:
            rates = trial.rates if trial.rates is None else np.resize(trial.rates, rows)[kept]
            pause = trial.pause - int((gone < trial.pause).sum())
            changes |= {"steps": len(kept), "rates": rates, "pause": pause}
        yield trial.but(**changes)


def _subsets(length: int) -> Iterator[list[int]]:
    """The indices without a half, then without a quarter, and so on, but not in endless ways."""
    blocks = 2
    while length > blocks // 2:
        pieces = np.array_split(np.arange(length), min(blocks, length))[::-1]
        for piece in pieces if blocks <= 16 else pieces[:1]:
            yield np.delete(np.arange(length), piece).tolist()
        blocks *= 2


def _simpler_hyper(found: Attempt) -> Iterator[Trial]:
    trial = found.trial
    for name, value in trial.hyper.items():
        if name not in USUAL:
            # Its range is unknown, so it only loses digits.
            if isinstance(value, float) and (short := float(f"{value:.1e}")) != 1:
                yield trial.but(hyper=trial.hyper | {name: short})
            continue
        first = _SIMPLEST.get(name, [0.0, 0.5, 0.9])
        for simpler in _before(value, [*first, USUAL[name], *_roundings(value)]):
            if name in _SIMPLEST or simpler < 1:
                yield trial.but(hyper=trial.hyper | {name: simpler})


def _simpler_numbers(found: Attempt) -> Iterator[Trial]:
    trial = found.trial
    yield trial.but(start=np.zeros_like(trial.start))
    for name in ("gradients", "start", "rates"):
        if (values := getattr(trial, name)) is None:
            continue
        yield trial.but(**{name: np.sign(values)})
        for index in np.ndindex(values.shape) if values.size <= _SIMPLIFIED else ():
            value, dtype = values[index], "float32" if name == "rates" else trial.dtype
            choices = representable([0, 1, np.sign(value), *_roundings(value)], dtype).tolist()
            for simpler in _before(value, choices):
                changed = values.copy()
                changed[index] = simpler
                yield trial.but(**{name: changed})


def _roundings(value: float) -> list[float]:
    """To a power of ten, to one digit, and to two."""
    if not value:
        return []
    power = math.copysign(float(f"1e{round(math.log10(abs(value)))}"), value)
    return [power, float(f"{value:.0e}"), float(f"{value:.1e}")]


def _before(value: float, choices: list[float]) -> list[float]:
    return choices[: choices.index(value)] if value in choices else choices

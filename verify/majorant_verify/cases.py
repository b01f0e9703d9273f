"""Strategies and real-data cases that several laws share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy.special import expit

import majorant_strategies as ms
from majorant_verify.law import Case
from majorant_verify.realdata import Dataset
from majorant_verify.tolerance import Array
from majorant_verify.trajectory import OPTIMIZERS

DTYPES = st.sampled_from([np.float64, np.float32])

_DECAYS = st.sampled_from([0.0, 0.5, 0.9, 0.99, 0.999, 0.9999]) | st.floats(0, 0.9999)
_EPSILONS = st.integers(0, 12).map(lambda k: 10.0**-k) | st.floats(1e-12, 1)
_PENALTIES = st.sampled_from([0.0, 1.0, 0.01]) | st.floats(0, 1)

_ADAM = ("betas", "eps", "weight_decay")
_OPTIONS = {
    "sgd": ("momentum", "weight_decay"),
    "adagrad": ("eps", "weight_decay"),
    "rmsprop": ("alpha", "eps", "weight_decay", "monotone"),
    "adam": (*_ADAM, "monotone"),
    "adamw": (*_ADAM, "monotone"),
    "amsgrad": _ADAM,
}
_USUAL = {"momentum": 0.9, "alpha": 0.99, "betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0}

_REAL_STEPS, _REAL_BATCH, _REAL_ENTRIES = 300, 32, 10**6


@st.composite
def methods(
    draw: st.DrawFn,
    names: Sequence[str] = tuple(OPTIMIZERS),
    *,
    plain: bool = False,
    decoupled_decay: bool = True,
    monotone: bool = False,
) -> Case:
    """An `optimizer` and all its `options`. A `plain` one has no momentum and no weight decay."""
    name, zero = draw(st.sampled_from(names)), st.just(0.0)
    momentum = zero if plain else _DECAYS
    no_decay = plain or (name == "adamw" and not decoupled_decay)
    strategies: dict[str, st.SearchStrategy[Any]] = {
        "momentum": momentum,
        "alpha": _DECAYS,
        "betas": st.tuples(momentum, _DECAYS).map(list),
        "eps": _EPSILONS,
        "weight_decay": zero if no_decay else zero | _PENALTIES,
        "monotone": st.just(True) if monotone else st.booleans(),
    }
    return {"optimizer": name, "options": {key: draw(strategies[key]) for key in _OPTIONS[name]}}


@st.composite
def optimizer_runs(
    draw: st.DrawFn, method: st.SearchStrategy[Case], max_exponent: int | None = None
) -> Case:
    """A method with its `start`, `gradients` and `rates`. `max_exponent` applies to float64."""
    case, dtype = draw(method), draw(DTYPES)
    widest = max_exponent if dtype is np.float64 else None
    gradients = draw(ms.gradient_streams(dtype=dtype, max_exponent=widest))
    steps, d = gradients.shape
    # From zero, a step is seen to its last digit however small it is.
    start = draw(ms.real_arrays(d, dtype=dtype)) if draw(st.booleans()) else np.zeros(d, dtype)
    rates = draw(ms.rate_schedules(draw(st.sampled_from([1, steps, 3]))))
    return case | {"start": start, "gradients": gradients, "rates": rates}


@st.composite
def sequences(draw: st.DrawFn, /, diagonal: bool | None = None, **arguments: Any) -> Case:
    """`H` and whether it is `diagonal`. The arguments are those of `psd_sequences`."""
    if diagonal is None:
        diagonal = draw(st.sampled_from([False, False, True]))
    H = draw(ms.psd_sequences(diagonal=diagonal, dtype=draw(DTYPES), **arguments))
    return {"H": H, "diagonal": diagonal}


@st.composite
def large_sequences(draw: st.DrawFn) -> Case:
    """`sequences`, with a number of `copies` for `enlarged` that crosses the library's blocks."""
    case = draw(sequences())
    size = draw(st.sampled_from([50_000, 140_000] if case["diagonal"] else [12, 40, 210]))
    return case | {"copies": size // case["H"].shape[-1]}


def enlarged(H: Array, diagonal: bool, copies: int) -> Array:
    """Block-diagonal terms of that many copies. Their Λ_T, and each block's envelope, are H's."""
    if copies == 1:
        return H
    return np.tile(H, copies) if diagonal else np.kron(np.eye(copies, dtype=H.dtype), H)


def real_runs(data: Dataset) -> Iterator[Case]:
    """The gradients that each optimizer meets in mini-batch logistic regression on the data."""
    rows, d = data.X.shape
    steps = max(min(_REAL_STEPS, _REAL_ENTRIES // d, rows), 3)
    batches = np.random.default_rng(0).integers(rows, size=(steps, _REAL_BATCH))
    rates = 0.01 / np.sqrt(np.arange(1.0, steps + 1))
    for name, keys in _OPTIONS.items():
        options = {key: _USUAL[key] for key in keys if key in _USUAL}
        for dtype in (np.float64, np.float32):
            theta, gradients = np.zeros(d, dtype), np.empty((steps, d), dtype)
            optimizer = OPTIMIZERS[name](theta, rates, **options)
            for batch, gradient in zip(batches, gradients, strict=True):
                X, y = data.X[batch], data.y[batch]
                gradient[:] = X.T @ (-y * expit(-y * (X @ theta))) / _REAL_BATCH
                optimizer.step(gradient)
            run = {"start": np.zeros(d, dtype), "gradients": gradients, "rates": rates}
            yield {"optimizer": name, "options": options} | run

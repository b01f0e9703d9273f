"""Strategies and real-data cases that several laws share."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st
from scipy.special import expit

import majorant as mj
import majorant_strategies as ms
from majorant_strategies.reuse import among, composite, reused
from majorant_verify.law import Case, Dataset
from majorant_verify.tolerance import Array

DTYPES = st.sampled_from([np.float64, np.float32])

SHRINKAGES = st.sampled_from([1.0, 1.0, 2.0**-6])
"""Short steps stay on one linear piece of a loss, where the bounds are nearest equality."""

CUBED_EXPONENT = 60
"""R²Λ_T is of the third power in the gradients, and has to fit in float64."""

OPTIMIZERS: dict[str, Any] = {
    "sgd": mj.SGD,
    "adagrad": mj.AdaGrad,
    "rmsprop": mj.RMSProp,
    "adam": mj.Adam,
    "adamw": mj.AdamW,
    "amsgrad": mj.AMSGrad,
    "full-adagrad": mj.FullAdaGrad,
    "full-rmsprop": mj.FullRMSProp,
    "shampoo": mj.Shampoo,
}
EVERY_OPTIMIZER = tuple(OPTIMIZERS)
DIAGONAL, DENSE = EVERY_OPTIMIZER[:6], EVERY_OPTIMIZER[6:]

DECAYS = st.sampled_from([0.0, 0.5, 0.9, 0.99, 0.999, 0.9999]) | st.floats(0, 0.9999)
EPSILONS = st.integers(0, 12).map(lambda k: 10.0**-k) | st.floats(1e-12, 1)
_FACTORS = st.sampled_from([1.0, 2.0, 0.0]) | st.floats(2.0**-10, 100)
_BETAS, _PLAIN_BETAS = st.lists(DECAYS, min_size=2, max_size=2), DECAYS.map(lambda b: [0.0, b])
_PENALTIES = st.just(0.0) | st.sampled_from([0.0, 1.0, 0.01]) | st.floats(0, 1)

_ADAM = ("betas", "eps", "weight_decay")
_OPTIONS = {
    "sgd": ("momentum", "weight_decay"),
    "adagrad": ("eps", "weight_decay"),
    "rmsprop": ("alpha", "eps", "weight_decay", "monotone"),
    "adam": (*_ADAM, "monotone"),
    "adamw": (*_ADAM, "monotone"),
    "amsgrad": _ADAM,
    "full-adagrad": ("eps", "weight_decay"),
    "full-rmsprop": ("alpha", "eps", "weight_decay", "monotone"),
    "shampoo": ("eps", "weight_decay", "columns"),
}
_USUAL = {"momentum": 0.9, "alpha": 0.99, "betas": [0.9, 0.999], "eps": 1e-8, "weight_decay": 0.0}

_REAL_STEPS, _REAL_BATCH, _REAL_ENTRIES = 300, 32, 10**6
_REAL_DENSE_FEATURES = 8


@composite
def extended(draw: st.DrawFn, cases: st.SearchStrategy[Case], /, **more: Any) -> Case:
    """With more arguments, each a value or a strategy for one."""
    return draw(cases) | _drawn(draw, more)


@composite
def with_options(draw: st.DrawFn, cases: st.SearchStrategy[Case], /, **more: Any) -> Case:
    """`extended`, for the case's `options`."""
    case = draw(cases)
    return case | {"options": case["options"] | _drawn(draw, more)}


def _drawn(draw: st.DrawFn, values: Case) -> Case:
    return {k: draw(v) if isinstance(v, st.SearchStrategy) else v for k, v in values.items()}


@composite
def methods(
    draw: st.DrawFn,
    names: Sequence[str] = DIAGONAL,
    *,
    plain: bool = False,
    weight_decay: bool = True,
    decoupled_decay: bool = True,
    monotone: bool = False,
    columns: bool = True,
) -> Case:
    """An `optimizer` and all its `options`. A `plain` one has no momentum and no weight decay."""
    name = draw(among(*names))
    no_decay = plain or not weight_decay or (name == "adamw" and not decoupled_decay)
    choices = {
        "momentum": 0.0 if plain else DECAYS,
        "alpha": DECAYS,
        "betas": _PLAIN_BETAS if plain else _BETAS,
        "eps": EPSILONS,
        "weight_decay": 0.0 if no_decay else _PENALTIES,
        "monotone": monotone or st.booleans(),
        "columns": among(2, 1),
    }
    options = {key: choices[key] for key in _OPTIONS[name] if columns or key != "columns"}
    return {"optimizer": name, "options": _drawn(draw, options)}


@composite
def optimizer_runs(
    draw: st.DrawFn, method: st.SearchStrategy[Case], max_exponent: int | None = None
) -> Case:
    """A method with its `start`, `gradients` and `rates`. `max_exponent` applies to float64."""
    case, dtype = draw(method), draw(DTYPES)
    widest = max_exponent if dtype is np.float64 else None
    gradients = draw(ms.gradient_streams(dtype=dtype, max_exponent=widest))
    steps, d = gradients.shape
    start = draw(or_zero(d, dtype))
    rates = draw(ms.rate_schedules(draw(among(1, steps, 3))))
    return case | {"start": start, "gradients": gradients, "rates": rates}


@composite
def sequences(draw: st.DrawFn, /, diagonal: bool | None = None, **arguments: Any) -> Case:
    """`H` and whether it is `diagonal`. The arguments are those of `psd_sequences`."""
    if diagonal is None:
        diagonal = draw(among(False, False, True))
    H = draw(ms.psd_sequences(diagonal=diagonal, dtype=draw(DTYPES), **arguments))
    return {"H": H, "diagonal": diagonal}


@composite
def _optimizer_sequences(draw: st.DrawFn, monotone: bool) -> Case:
    """The H_t that one of the library's optimizers goes through."""
    method = draw(methods(EVERY_OPTIMIZER, plain=True, monotone=monotone))
    name, options, dtype = method["optimizer"], method["options"], draw(DTYPES)
    gradients = draw(ms.gradient_streams(dtype=dtype, max_exponent=8))
    shape = (-1, math.gcd(gradients.shape[1], options.pop("columns", 1)))
    optimizer = OPTIMIZERS[name](0 * gradients[0].reshape(shape), 0.0, **options)
    terms = []
    for gradient in gradients:
        optimizer.step(gradient.reshape(shape))
        H = optimizer.preconditioners()[0]
        terms.append((H + H.T) / 2 if name in DENSE else H.ravel())
    return {"H": np.array(terms, dtype), "diagonal": name not in DENSE}


@composite
def any_sequences(draw: st.DrawFn, monotone: bool = False) -> Case:
    """`sequences`, of which about a third are an optimizer's own."""
    own = draw(among(False, False, True))
    return draw(_optimizer_sequences(monotone) if own else sequences(monotone=monotone))


@composite
def with_rotation(draw: st.DrawFn, sequences: st.SearchStrategy[Case]) -> Case:
    """Adds an orthogonal `Q` and a `factor` c ≥ 0."""
    case = draw(sequences)
    factor = draw(_FACTORS)
    return case | {"Q": draw(ms.orthogonal_matrices(case["H"].shape[-1])), "factor": factor}


@composite
def given_runs(draw: st.DrawFn, monotone: bool = False, projected: bool = False) -> Case:
    """`optimizer_runs`, with any H_t ≻ 0 for the method."""
    # The oracle's projection onto a box tries all of its 3^d faces.
    dim = st.integers(1, 4 if projected else 5)
    case = draw(sequences(dim=dim, definite=True, monotone=monotone))
    steps, d = case["H"].shape[:2]
    size = 10.0 ** np.round(np.log10(case["H"].max()))
    gradients = draw(ms.gradient_streams(d, steps, max_exponent=6)) * size
    start, rates = draw(ms.real_arrays(d)), draw(ms.rate_schedules(steps))
    return case | {"start": start, "gradients": gradients, "rates": rates}


@composite
def domains(draw: st.DrawFn, d: int, dtype: Any) -> Case:
    """A box, which may be flat, or a ball."""
    center = draw(or_zero(d))
    size = draw(among(1.0, 0.125, 8.0, 2.0**-6))
    if draw(st.booleans()):
        return {"center": center, "radius": size}
    reach = size * abs(1 + draw(ms.real_arrays(d)))
    return {"lower": (center - reach).astype(dtype), "upper": (center + reach).astype(dtype)}


@composite
def or_zero(draw: st.DrawFn, d: int, dtype: Any = np.float64) -> Array:
    """From zero, a step is seen to its last digit however small it is."""
    return draw(ms.real_arrays(d, dtype=dtype)) if draw(st.booleans()) else np.zeros(d, dtype)


@composite
def small_arrays(draw: st.DrawFn, *shape: int, largest: int = 4) -> Array:
    """Integers, for a counterexample that can be checked by hand."""
    entry = st.integers(-largest, largest)
    return np.array([draw(entry) for _ in range(math.prod(shape))], float).reshape(shape)


@reused
def small_sequences(d: int, steps: int, definite: bool = False) -> st.SearchStrategy[Array]:
    factors = small_arrays(steps, d, d, largest=2)
    return factors.map(lambda A: A @ A.mT + np.eye(d) if definite else A @ A.mT)


@composite
def large_sequences(draw: st.DrawFn) -> Case:
    """`sequences`, with a number of `copies` that crosses the library's blocks."""
    case = draw(sequences())
    size = draw(st.sampled_from([50_000, 140_000] if case["diagonal"] else [12, 40, 210]))
    return case | {"copies": size // case["H"].shape[-1]}


@composite
def padded_sequences(draw: st.DrawFn) -> Case:
    """Large terms with few eigenvalues that are not zero, or with many."""
    case = draw(sequences(diagonal=False, dim=st.integers(2, 4)))
    return case | {"copies": 100 // case["H"].shape[-1], "padded": draw(st.booleans())}


def _batches(X: Any, y: Array) -> list[tuple[Any, Any, Array]]:
    """The rows of each mini-batch, their transpose and their labels."""
    steps = max(min(_REAL_STEPS, _REAL_ENTRIES // X.shape[1], len(y)), 3)
    X = X.toarray() if X.shape[0] * X.shape[1] <= _REAL_ENTRIES else X
    chosen = np.random.default_rng(0).integers(len(y), size=(steps, _REAL_BATCH))
    return [(rows := X[batch], rows.T, y[batch]) for batch in chosen]


def real_runs(data: Dataset) -> Iterator[Case]:
    """The gradients that each optimizer meets in mini-batch logistic regression on the data."""
    # A dense run has to stay small enough to be confirmed in mpmath.
    fullest = np.argsort(-np.bincount(data.X.indices), kind="stable")[:_REAL_DENSE_FEATURES]
    narrow, whole = (_batches(X, data.y) for X in (data.X[:, fullest], data.X))
    for name, keys in _OPTIONS.items():
        batches = narrow if name in DENSE else whole
        steps, d = len(batches), batches[0][0].shape[1]
        rates = 0.01 / np.sqrt(np.arange(1.0, steps + 1))
        options = {key: _USUAL[key] for key in keys if key in _USUAL}
        for dtype in (np.float64, np.float32):
            theta, gradients = np.zeros(d, dtype), np.empty((steps, d), dtype)
            optimizer = OPTIMIZERS[name](theta, rates, **options)
            for (X, transpose, y), gradient in zip(batches, gradients, strict=True):
                gradient[:] = transpose @ (-y * expit(-y * (X @ theta))) / _REAL_BATCH
                optimizer.step(gradient)
            run = {"start": np.zeros(d, dtype), "gradients": gradients, "rates": rates}
            yield {"optimizer": name, "options": options} | run

"""Every step of `StreamingSVC`, against its rule."""

import math
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law, none_of
from majorant_verify.laws.svm.fits import as_dense, costs_of, library_options, predictions
from majorant_verify.laws.svm.problems import DELTAS, class_cases
from majorant_verify.oracles.streaming import OnAKink, StreamingReference
from majorant_verify.oracles.svm import one_against_rest
from majorant_verify.rules import RULES
from majorant_verify.rules.recurrences import Reference
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import Array


@st.composite
def _cases(draw: st.DrawFn, fit_first: bool) -> Case:
    case = draw(class_cases(st.integers(3, 10), balanced=fit_first))
    scale, offset = draw(st.sampled_from([(1.0, 0.0)] * 3 + [(1e-80, 0.0), (1e-3, 100.0)]))
    case["X"] = as_dense(case["X"]) * scale + offset if offset else case["X"] * scale
    case["options"] |= {
        "delta": draw(DELTAS),
        "optimizer": draw(st.sampled_from(["adagrad", "adam", "amsgrad"])),
        "lr": draw(st.sampled_from([None, 0.7, 0.03])),
        "batch_size": draw(st.sampled_from([3, 2, 32, 5] if fit_first else [3, 2, 32, 1])),
        "warmup": draw(st.integers(0, 2)),
        "epochs": draw(st.sampled_from([None, None, 1, 2])),
        "fit_intercept": draw(st.sampled_from([True, True, True, False])),
        "random_state": draw(st.integers(0, 9)),
    }
    balanced = case["options"].get("class_weight") == "balanced"
    chunks = [] if balanced else draw(st.lists(st.integers(1, 8), min_size=1, max_size=3))
    return case | {"fit_first": fit_first, "chunks": chunks}


@law(
    "svm.streaming",
    "After each call of `fit` or `partial_fit`, on dense or sparse rows, `StreamingSVC` holds the "
    "average of the iterates that its rule gives. A refused call changes nothing.",
    Search(_cases(fit_first=False), share=0.25),
    Search(_cases(fit_first=True), share=0.15),
    hypotheses="No margin is within rounding of 1 or of the threshold for outliers, and no step "
    "divides by a gradient that is mere rounding.",
    about="code",
)
def streaming(
    arithmetic: Arithmetic,
    X: Any,
    y: Array,
    sample_weight: Array,
    options: dict[str, Any],
    fit_first: bool,
    chunks: list[int],
) -> Sides:
    """Each of the `chunks` is a number of rows for `partial_fit`. The rows go round."""
    classes, costs = np.unique(y), costs_of(arithmetic, y, sample_weight, options)
    if len(classes) < 2 or (fit_first and len(np.unique(y[costs.floats > 0])) < len(classes)):
        raise NotApplicable("there are two classes, and for `fit` each has weight")
    signs, dense = one_against_rest(y, classes), as_dense(X)
    optimizer = partial(Reference, RULES[options["optimizer"]])
    reference = StreamingReference(len(signs), X.shape[1], options, costs.precise, optimizer)
    model = on_backend(mj.svm.StreamingSVC)(**library_options(y, options))

    def followed(call: str, rows: Array, passes: int) -> Sides:
        try:
            reference.learn(dense[rows], signs[:, rows], costs[rows], passes)
        except OnAKink:
            raise NotApplicable("no margin is within rounding of a kink") from None
        if not reference.average.bounded:
            raise NotApplicable("no step divides by a gradient that is mere rounding")
        found = arithmetic.given(np.column_stack([model.coef_, model.intercept_]))
        yield Comparison(f"(w, b) after {call} = reference", found, "=", reference.average)
        yield none_of("n_iter_ − the steps", model.n_iter_ - reference.steps)

    if fit_first:
        batches = math.ceil(np.count_nonzero(costs.floats) / options["batch_size"])
        epochs = options["epochs"] or max(5, math.ceil(10 * options["warmup"] / batches))
        model.fit(X, y, sample_weight)
        yield from followed("fit", np.arange(len(y)), epochs)
    for call, end in enumerate(np.cumsum(chunks, dtype=int)):
        rows = np.arange(end - chunks[call], end) % len(y)
        with suppress(ValueError):
            model.partial_fit(X[rows], y[rows] + classes[-1] - classes[0] + 1, classes)
        model.partial_fit(X[rows], y[rows], None if call % 2 else classes, sample_weight[rows])
        yield from followed(f"partial_fit {call + 1}", rows, 1)
    yield from predictions(arithmetic, model, X, classes, arithmetic.given(dense), model.coef_)

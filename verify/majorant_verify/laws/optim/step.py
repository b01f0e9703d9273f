"""Every step of every optimizer, against its definition."""

from itertools import cycle, islice
from typing import Any

import numpy as np
from hypothesis import strategies as st

from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Search, Sides, law, none_of
from majorant_verify.laws.optim.tensors import Tensors
from majorant_verify.laws.optim.trajectory import SQUARABLE, Trajectory
from majorant_verify.subjects.views import LAYOUTS
from majorant_verify.tolerance import Array

_SMALL_SHAPES = st.lists(st.integers(0, 5), max_size=3) | st.tuples(st.integers(1, 70)).map(list)
# Vector tails, and the edges between the parts of threads.
_LARGE_SHAPES = st.builds(
    lambda power, beside, rows: [rows, 2**power // rows + beside],
    st.integers(7, 18),
    st.integers(-1, 1),
    st.integers(1, 3),
)


def _tensors(shapes: st.SearchStrategy[list[int]]) -> st.SearchStrategy[dict[str, Any]]:
    layouts = st.sampled_from(LAYOUTS)
    return st.fixed_dictionaries({"shape": shapes, "param": layouts, "grad": layouts})


@composite
def _cases(
    draw: st.DrawFn, tensors: st.SearchStrategy[list[dict[str, Any]]], long: bool = False
) -> Case:
    case = draw(cases.optimizer_runs(cases.methods()))
    steps = len(case["gradients"]) + (draw(among(300, 2100)) if long else 0)
    switches = {name: draw(st.booleans()) for name in ("track", "check_finite", "negating")}
    return case | {"steps": steps, "tensors": draw(tensors)} | switches


def _with_lasting_correction(case: Case) -> Case:
    """Make a long run one where a stalled step counter has to show."""
    options = {"betas": [0.9, 0.9999], "eps": 1e-8, "weight_decay": 0.0}
    gradients = np.where(case["gradients"] == 0, 1, case["gradients"])
    changes = {"optimizer": "adam", "options": options, "rates": case["rates"] + 1, "steps": 4200}
    return case | changes | {"gradients": gradients}


@law(
    "step.reference",
    "Every step of every optimizer equals its rule evaluated in mpmath, and so do the tracked "
    "Λ_T and energy. A step writes to nothing but its parameters and state.",
    Search(_cases(st.lists(_tensors(_SMALL_SHAPES), max_size=4)), share=1.5),
    Search(_cases(st.lists(_tensors(_LARGE_SHAPES | _SMALL_SHAPES), min_size=1, max_size=3)), 0.2),
    Search(_cases(st.lists(_tensors(_SMALL_SHAPES), min_size=40, max_size=120)), share=0.02),
    Search(_cases(st.just([]), long=True), share=0.012),
    Search(_cases(st.just([])).map(_with_lasting_correction), share=0.002),
    about="code",
    precise=True,
)
def reference(
    arithmetic: Arithmetic,
    start: Array,
    gradients: Array,
    rates: Array,
    steps: int,
    tensors: list[dict[str, Any]],
    track: bool,
    check_finite: bool,
    negating: bool = False,
    **method: Any,
) -> Sides:
    """The gradients repeat until there have been `steps`. `negating` flips θ after each."""
    # The library gets a single rate as a number, one for each step as an array, or a function.
    forms = {steps: rates, 1: float(rates[0])}
    lr = forms.get(len(rates), lambda t: rates[(t - 1) % len(rates)])
    spread, eta = Tensors.spread(start, tensors), arithmetic.given(rates)
    switches: dict[str, Any] = {"lr": lr, "track": track, "check_finite": check_finite}
    run = Trajectory(arithmetic, start, eta, method, tensors=spread, largest=SQUARABLE, **switches)
    for step in run.along(islice(cycle(gradients), steps)):
        yield step.compared()
        if negating:
            run.move_to(-run.theta)
    yield none_of("elements written outside the parameters", spread.stray_writes())
    if track:
        yield from arithmetic.checked("the tracked Λ_T", run.library_variation, run.variation)
        yield from arithmetic.checked("the tracked energy", lambda: run.subject.energy, run.energy)

"""Every step of every optimizer, against its definition."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.optim.trajectory import IN_RANGE, Trajectory
from majorant_verify.subjects.views import LAYOUTS
from majorant_verify.tolerance import RESOLVED, Array, allowance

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


@st.composite
def _cases(
    draw: st.DrawFn, tensors: st.SearchStrategy[list[dict[str, Any]]], long: bool = False
) -> Case:
    case = draw(cases.optimizer_runs(cases.methods()))
    steps = len(case["gradients"]) + (draw(st.sampled_from([300, 2100])) if long else 0)
    switches = {"track": draw(st.booleans()), "check_finite": draw(st.booleans())}
    switches["negating"] = draw(st.booleans())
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
    optimizer: str,
    options: dict[str, Any],
    start: Array,
    gradients: Array,
    rates: Array,
    steps: int,
    tensors: list[dict[str, Any]],
    track: bool,
    check_finite: bool,
    negating: bool = False,
) -> Sides:
    """The gradients repeat until there have been `steps`. `negating` flips θ after each."""
    switches = {"track": track, "check_finite": check_finite}
    lr = arithmetic.given(rates)
    run = Trajectory(arithmetic, optimizer, options, start, lr, steps, tensors, **switches)
    for t in range(steps):
        if (step := run.step(gradients[t % len(gradients)])) is None:
            break
        observed, move = step.after.exact(), abs(step.expected.floats - step.before.floats)
        moved = bool(np.any(move > RESOLVED * allowance(observed, step.expected)))
        yield Comparison(f"θ after step {t + 1} = reference", observed, "=", step.expected, moved)
        if negating:
            run.negate()
    if not run.steps:
        raise NotApplicable(IN_RANGE)

    stray, none = arithmetic.given(run.storage.stray_writes()), arithmetic.given(0)
    yield Comparison("elements written outside the parameters = 0", stray, "=", none, False)
    if track:
        for name, (tracked, defined) in [("Λ_T", run.variation()), ("energy", run.energy())]:
            yield Comparison(f"tracked {name} = reference", tracked.exact(), "=", defined, False)

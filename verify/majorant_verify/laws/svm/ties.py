"""The claim that ties refute."""

from fractions import Fraction
from functools import lru_cache
from typing import Any

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.svm.fits import fit, restated
from majorant_verify.laws.svm.problems import tie_cases
from majorant_verify.oracles.svm_exact import ExactSvm


@law(
    "false.local-minimum-with-ties",
    "Every fixed point of MM-SVM is a local minimum of F.",
    Search(tie_cases(("mm",))),
)
def local_minimum_with_ties(arithmetic: Arithmetic, **case: Any) -> Sides:
    """The oracle runs the stages in rational arithmetic, and looks downhill from where they end."""
    svm = restated(arithmetic, **case)
    stages, *values = _exact_run(ExactSvm.of(case["X"][:, 0], svm.y, svm.costs.floats, svm.delta))
    there, nearby = (arithmetic.given(f.numerator) / f.denominator for f in values)
    if arithmetic.uses_library:
        # The library would go on to move the tied rows, which the paper's method does not.
        options = case["options"] | {"max_stages": stages}
        model = fit(arithmetic, **case | {"options": options}).model
        there = arithmetic.given(model.objective_).widened(model.tol * there.floats)
    yield Comparison("F at the fixed point ≤ F a short way from it", there, "≤", nearby)


@lru_cache(maxsize=1)  # A failing case is evaluated four times in a row.
def _exact_run(svm: ExactSvm) -> tuple[int, Fraction, Fraction]:
    """The number of stages, F at the fixed point, and F downhill from it if there is a way down."""
    stages = list(svm.stages())
    # Such a row may go to either side, and the library need not follow the oracle from there.
    if any(row.margin(z) == svm.delta for _, z in stages[:-1] for row in svm.rows):
        raise NotApplicable("no margin equals δ before the last stage")
    end = stages[-1][1]
    return len(stages), svm.objective(end), svm.objective(svm.downhill(end))

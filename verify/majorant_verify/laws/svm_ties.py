"""The claim that ties refute."""

from fractions import Fraction
from itertools import compress
from typing import Any

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.fits import fit, restated
from majorant_verify.law import Comparison, NotApplicable, Search, Sides, law
from majorant_verify.oracles.svm_exact import ExactSvm
from majorant_verify.svmcases import tie_cases
from majorant_verify.tolerance import Rounded


@law(
    "false.local-minimum-with-ties",
    "Every fixed point of MM-SVM is a local minimum of F.",
    Search(tie_cases(("mm",))),
)
def local_minimum_with_ties(arithmetic: Arithmetic, **case: Any) -> Sides:
    """The oracle runs the stages in rational arithmetic, and looks downhill from where they end."""
    svm = restated(arithmetic, **case)
    exact = ExactSvm.of(case["X"][:, 0], svm.y, svm.costs.floats, svm.delta)
    stages = list(exact.stages())
    for dropped, z in stages:
        # The paper takes such a row back at once, and the library leaves it out at first.
        if any(row.margin(z) == exact.delta for row in compress(exact.rows, dropped)):
            raise NotApplicable("no outlier comes back to exactly δ")
    end = stages[-1][1]
    there, nearby = (_given(arithmetic, exact.objective(z)) for z in (end, exact.downhill(end)))
    if arithmetic.uses_library:
        run = fit(arithmetic, **case)
        found = run.stages[: len(stages)][-1]
        slack = run.model.tol * found.value.floats
        there = arithmetic.given(run.model.history_[: len(stages)][-1]).widened(slack)
    yield Comparison("F at the fixed point ≤ F along any short way from it", there, "≤", nearby)


def _given(arithmetic: Arithmetic, value: Fraction) -> Rounded:
    return arithmetic.given(value.numerator) / value.denominator

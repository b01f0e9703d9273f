"""The real loss gap of each run, beside the bounds of `majorant.bounds`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import majorant as mj
from majorant_verify.auditing.estimates import Estimate, estimate
from majorant_verify.auditing.problem import Regression
from majorant_verify.auditing.training import Course
from majorant_verify.tolerance import Array

_STRETCHES = 60


class Theorem(NamedTuple):
    law: str
    function: str
    trace: bool = False

    @property
    def last(self) -> bool:
        return self.law.startswith("last.")


THEOREMS = [
    Theorem(law, function, trace)
    for law, function in [
        ("average.expected", "average"),
        ("last.implicit", "last_implicit"),
        ("last.explicit", "last_explicit"),
    ]
    for trace in (False, True)
] + [Theorem("regret.momentum", "momentum")]


class Gaps(NamedTuple):
    """L(θ_t) − L(θ*) in one run. Each stretch of steps is stood for by one of them, at random."""

    steps: Array
    """The middle of each stretch."""
    curve: Array
    mean: float
    """An unbiased estimate of the mean over all steps."""
    last: float


class Bound(NamedTuple):
    law: str
    size: str
    """The measure of the preconditioners that it uses."""
    iterate: str
    """`mean` for the mean gap over all steps, `last` for the gap at θ_T."""
    verdict: str
    gap: Estimate
    bound: Estimate | None = None
    reason: str = ""
    """The hypothesis that fails, if the verdict is `not-applicable`."""

    @property
    def name(self) -> str:
        return f"{self.law} with {self.size}"


def gaps_of(problem: Regression, course: Course, random: np.random.Generator) -> Gaps:
    steps = len(course.gradients)
    spacings = np.geomspace(1, steps, _STRETCHES), np.linspace(0, steps, _STRETCHES)
    edges = np.unique(np.concatenate(spacings).round().astype(int))
    picks = np.append(random.integers(edges[:-1], edges[1:]), steps - 1)
    gaps = problem.losses(course.theta[picks]) - problem.least_loss
    mean = float(gaps[:-1] @ np.diff(edges) / steps)
    return Gaps((edges[:-1] + edges[1:] + 1) / 2, gaps[:-1], mean, float(gaps[-1]))


def radius(points: Array, optimum: Array) -> float:
    return float(np.linalg.norm(points - optimum, axis=1).max())


def promised(run: mj.bounds.Run, course: Course, optimum: Array) -> list[float | str]:
    """For each of `THEOREMS`, its bound on this run's gap, or why there is none."""
    theta, early = course.theta[:-1], np.asarray(run.rates)[:-1]
    stretch = mj.schedules.weights_from_rates(early)[:-1] / early
    lead = np.cumsum(np.vstack([theta[:1], stretch[:, None] * np.diff(theta, axis=0)]), axis=0)
    radii = {False: radius(theta, optimum), True: radius(lead, optimum)}

    def bound(theorem: Theorem) -> float | str:
        R = radii[theorem.last]
        try:
            if theorem.function == "momentum":
                # By convexity the regret bounds the sum of the expected gaps.
                return float(mj.bounds.momentum(run, R)) / len(theta)
            return float(getattr(mj.bounds, theorem.function)(run, R, trace=theorem.trace))
        except ValueError as refusal:
            return _hypothesis(run, theorem, refusal)

    return [bound(theorem) for theorem in THEOREMS]


def compared(gaps: Sequence[Gaps], promises: Sequence[Sequence[float | str]]) -> list[Bound]:
    """The theorems bound means over runs, so a bound is violated only beyond the interval."""
    bounds = []
    for theorem, values in zip(THEOREMS, zip(*promises, strict=True), strict=True):
        real = np.array([run.last if theorem.last else run.mean for run in gaps])
        size = "tr(H_T)" if theorem.trace else "Λ_T"
        names = theorem.law, size, "last" if theorem.last else "mean"
        if reasons := [value for value in values if isinstance(value, str)]:
            bounds.append(Bound(*names, "not-applicable", estimate(real), reason=reasons[0]))
        else:
            verdict = "violated" if estimate(real - np.array(values)).low > 0 else "holds"
            bounds.append(Bound(*names, verdict, estimate(real), estimate(np.array(values))))
    return bounds


def _hypothesis(run: mj.bounds.Run, theorem: Theorem, refusal: ValueError) -> str:
    """The library's refusal, without its advice to a caller."""
    if isinstance(refusal, mj.bounds.NotCovered):
        return f"it does not cover {refusal.what}"
    if theorem.trace and run.trace is None:
        return "it needs an H_t that never falls"
    if theorem.function == "momentum" and run.momentum is None:
        return "it is for methods with momentum"
    return str(refusal)

"""`audit`."""

import math
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

import majorant as mj
from majorant_verify import InputError
from majorant_verify.auditing import comparing, measuring
from majorant_verify.auditing.defaults import BATCH, FEATURES, MATRIX_FEATURES, RUNS, STEPS
from majorant_verify.auditing.growth import FEWEST_STEPS
from majorant_verify.auditing.history import History
from majorant_verify.auditing.problem import Regression
from majorant_verify.auditing.results import Audit, Losses, Plan, Schedule
from majorant_verify.auditing.training import Course, Stopped, Training
from majorant_verify.checking.setting import Setting
from majorant_verify.law import NotApplicable
from majorant_verify.reporting.folders import AUDIT, claims_out
from majorant_verify.rules.hyperparameters import USUAL, Hyper
from majorant_verify.subjects.subject import Subject
from majorant_verify.tolerance import Array
from majorant_verify.verifying.realdata import default_dataset, read_libsvm

# A run holds about a dozen float64 arrays of steps × features.
_MOST_NUMBERS = 2**25


@claims_out(AUDIT)
def audit(
    subject: Any,
    data: str | PathLike[str] | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    lr: float | None = None,
    steps: int = STEPS,
    runs: int = RUNS,
    batch: int = BATCH,
    features: int | None = None,
    library: str | None = None,
    device: str | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
) -> Audit:
    """Run an optimizer on a convex problem, and set its loss beside what the theory promises.

    `subject`, `options`, `library` and `device` are as in `check`. `data` is a LIBSVM file, by
    default scikit-learn's breast cancer data.

    Keywords:
        lr: the constant rate; by default the subject's own, or 0.001 if it has none.
        steps, runs, batch: the length and the number of independent runs, and the rows in a step.
        features: keep at most this many; by default 512, or 64 for a rule that is not elementwise.
        seed: repeats an earlier audit.
        out: a folder for `audit.json`, `audit.html` and `schedule.txt`. By default, none.
    """
    seed = secrets.randbelow(2**32) if seed is None else seed
    counts = [("seed", seed, 0), ("steps", steps, FEWEST_STEPS), ("runs", runs, 2)]
    counts += [("batch", batch, 1), ("features", FEATURES if features is None else features, 1)]
    for name, value, least in counts:
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, got {value!r}")
    given = dict(options or {}) | ({} if lr is None else {"lr": lr})
    setting = Setting(Subject(subject, given, library, device))
    rate = _rate(setting.subject)
    dataset = default_dataset() if data is None else read_libsvm(Path(data))

    with setting.running("float64"):
        if features is None:
            narrow = dataset.X.shape[1] <= MATRIX_FEATURES
            features = FEATURES if narrow or setting.elementwise else MATRIX_FEATURES
        problem = Regression(dataset, int(features))
        for name, count in [("steps", steps), ("batch", batch)]:
            if count > (most := _MOST_NUMBERS // len(problem.start)):
                raise InputError(
                    f"{name} can be at most {most:,} with {problem.shape[1]:,} features, to fit "
                    "in memory; lower it, or keep fewer features"
                )
        plan = Plan(problem, rate, int(steps), int(runs), int(batch), int(seed))
        result = _Auditor(setting, plan).result()
    if out is not None:
        result.save(out)
    return result


def _rate(subject: Subject) -> float | None:
    """None if it cannot be set and was not stated."""
    if "lr" not in subject.fixed:
        if not subject.takes("lr", wanted=True):
            held = subject.held.get("lr") if subject.built else None
            return held if isinstance(held, float) and held else None
        default = subject.default("lr")
        return float(default) if isinstance(default, Real) and default else USUAL["lr"]
    rate = subject.fixed["lr"]
    if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise InputError(f"lr must be a positive number, got {rate!r}")
    return float(rate)


@dataclass
class _Auditor:
    setting: Setting
    plan: Plan

    def result(self) -> Audit:
        subject = self.setting.subject
        report = Audit(subject.name, dict(subject.options), subject.library.packages, self.plan)
        decays = [subject.fixed.get(name, subject.default(name)) for name in ("beta2", "alpha")]
        report.decay = next((decay for decay in decays if isinstance(decay, float)), 0.0)
        try:
            self._fill(report)
        except Stopped as stop:
            report.failure = str(stop)
        return report

    def _fill(self, report: Audit) -> None:
        problem, subject = self.plan.problem, self.setting.subject
        gaps, histories, promises, distances = [], [], [], []
        for index in range(self.plan.runs):
            course, measured = self._recorded(index) or (self._trained(index), None)
            gaps.append(self._gaps(index, course))
            if report.unmeasured:
                continue
            try:
                history, run = measured or self._recovered(index, course)
            except NotApplicable as reason:
                report.unmeasured = str(reason)
                continue
            histories.append(history)
            promises.append(comparing.promised(run, course, problem.optimum))
            R = comparing.radius(course.theta[:-1], problem.optimum)
            distances.append(R * R * history.variation[-1])

        report.losses = Losses.of(gaps)
        if report.unmeasured:
            return
        report.history = History(*map(np.array, zip(*histories, strict=True)))
        if self._optimum_is_outside():
            promises = [["it needs the optimum to lie in the domain"] * len(comparing.THEOREMS)]
        report.bounds = comparing.compared(gaps, promises)
        rates = mj.schedules.refine(report.history.q.mean(axis=0), float(np.mean(distances)))
        report.schedule = self._tried(rates)
        if subject.core is mj.Shampoo:
            report.notes.append("Shampoo records tr(H_T) in place of Λ_T, which it bounds.")
        if self.plan.rate is None:
            report.notes.append("Its rate is unknown, so η = 1 and H_t includes the rate.")

    def _recorded(self, index: int) -> tuple[Course, measuring.Measured] | None:
        subject = self.setting.subject
        if not measuring.keeps_record(subject):
            return None
        recording = Subject(subject.make, subject.options | {"record": True}, subject.library.name)
        training = self._training(recording, index)
        return training.course, measuring.recorded(training)

    def _recovered(self, index: int, course: Course) -> measuring.Measured:
        if index == 0:
            measuring.require_recoverable(self.setting, self._hyper)
        return measuring.recovered(self.setting, course, self.plan.rate or 1.0)

    def _trained(self, index: int, rates: Array | None = None) -> Course:
        return self._training(self.setting.subject, index, rates).finish()

    def _gaps(self, index: int, course: Course) -> comparing.Gaps:
        return comparing.gaps_of(self.plan.problem, course, self._random(index, "losses"))

    def _tried(self, rates: Array) -> Schedule:
        """The same batches again, at the proposed rates."""
        if self.setting.subject.built or self.plan.rate is None:
            return Schedule(rates, untried="its rate cannot be set")
        try:
            gaps = [self._gaps(run, self._trained(run, rates)) for run in range(self.plan.runs)]
        except Stopped as stop:
            return Schedule(rates, untried=f"with a schedule for its rate {stop}")
        return Schedule(rates, Losses.of(gaps))

    def _optimum_is_outside(self) -> bool:
        domain, optimum = self.setting.subject.setting("domain"), self.plan.problem.optimum
        if not isinstance(domain, mj.Box | mj.Ball):
            return False
        inside = [optimum[:, None].copy()]
        domain.confine(inside, domain.limits(inside), None)
        return not np.array_equal(inside[0][:, 0], optimum)

    @property
    def _hyper(self) -> Hyper:
        return {} if self.plan.rate is None else {"lr": self.plan.rate}

    def _training(self, subject: Subject, index: int, rates: Array | None = None) -> Training:
        plan = self.plan
        batches = plan.problem.batches(self._random(index, "batches"), plan.batch)
        return Training(subject, self._hyper, plan.problem, batches, plan.steps, rates)

    def _random(self, index: int, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, index, *purpose.encode()])

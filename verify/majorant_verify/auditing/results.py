"""What an audit or a monitor found, as numbers, as text and as files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from majorant_verify.auditing.comparing import Bound, Gaps
from majorant_verify.auditing.estimates import Estimate, estimate
from majorant_verify.auditing.growth import CAVEAT, Growth, growth_of
from majorant_verify.auditing.history import History
from majorant_verify.auditing.problem import PENALTY, Regression
from majorant_verify.reporting.folders import AUDIT, claimed, write_together, writing
from majorant_verify.reporting.report import versions
from majorant_verify.tolerance import Array

FORMAT = 1

_PACKAGES = ("majorant", "numpy", "scipy")
_SAVED_STEPS = 200
_MEMORIES, _LEAST_FALL = 8, 1e-4
_CONVERGES = ". If that lasts, the theory promises convergence at suitable rates"
_CONSEQUENCES = {
    "flat": _CONVERGES,
    "sublinear": _CONVERGES,
    "linear": ", so the theory does not promise convergence at any rate",
    "unclear": "; take more steps",
}


class Plan(NamedTuple):
    problem: Regression
    rate: float | None
    steps: int
    runs: int
    batch: int
    seed: int

    def __str__(self) -> str:
        rate = "its own rate" if self.rate is None else f"lr {self.rate:g}"
        sizes = [
            f"{kept:,} {name}" if kept == whole else f"{kept:,} of {whole:,} {name}"
            for kept, whole, name in zip(
                self.problem.shape, self.problem.full_shape, ("rows", "features"), strict=True
            )
        ]
        return (
            f"Logistic regression on {self.problem.name}, {' × '.join(sizes)}; least loss "
            f"{self.problem.least_loss:.6g}, known to {self.problem.accuracy:.1g}. {self.runs} "
            f"runs of {self.steps:,} steps at {rate}, batches of {self.batch}, seed {self.seed}."
        )


class Losses(NamedTuple):
    """The gap L(θ_t) − L(θ*), averaged over the runs."""

    steps: Array
    curve: Array
    mean: Estimate
    last: Estimate

    @classmethod
    def of(cls, runs: Sequence[Gaps]) -> "Losses":
        steps, curves, means, lasts = map(np.array, zip(*runs, strict=True))
        return cls(steps[0], curves.mean(axis=0), estimate(means), estimate(lasts))


class Schedule(NamedTuple):
    rates: Array
    losses: Losses | None = None
    """Of the same runs at these rates."""
    untried: str = ""


@dataclass
class Audit:
    """A `Monitor` has no `plan`, and so no losses and no bounds."""

    subject: str
    options: dict[str, Any]
    packages: tuple[str, ...]
    plan: Plan | None = None
    failure: str = ""
    """How the subject raised or diverged."""
    unmeasured: str = ""
    """Why H_t could not be recovered."""
    history: History | None = None
    losses: Losses | None = None
    bounds: list[Bound] = field(default_factory=list)
    schedule: Schedule | None = None
    notes: list[str] = field(default_factory=list)
    decay: float = 0.0
    """The β₂ or α of its second moment, if that is known."""

    @property
    def forgets(self) -> bool:
        """Whether tr(H_t) still falls in the second half of a run."""
        if self.history is None:
            return False
        late = self.history.trace[:, self.history.trace.shape[1] // 2 :]
        return bool((late < (1 - _LEAST_FALL) * np.maximum.accumulate(late, axis=1)).any())

    @property
    def growth(self) -> Growth | None:
        if self.history is None:
            return None
        growth, steps = growth_of(self.history.variation), self.history.q.shape[1]
        # Until a moving average has forgotten its start, Λ_T grows more slowly than it will.
        unsettled = self.forgets and steps * (1 - self.decay) < _MEMORIES
        return growth._replace(kind="unclear") if unsettled and growth.kind != "linear" else growth

    @property
    def ok(self) -> bool:
        """Whether H_t was measured and no bound was violated. Linear growth is no failure."""
        return self.history is not None and not self._violated()

    @property
    def answer(self) -> str:
        if self.failure:
            return f"No answer: {self.failure}."
        if (growth := self.growth) is None:
            return f"No answer, since H_t cannot be recovered: {self.unmeasured}."
        if violated := self._violated():
            return f"The loss exceeds the bound of {violated[0].name}, which should not happen."
        if self.forgets and growth.kind in ("flat", "sublinear"):
            return f"{growth.meaning} so far, but H_t still falls, so that may not last."
        if not self.bounds:
            return f"{growth.meaning}."
        if not any(bound.bound for bound in self.bounds):
            return f"{growth.meaning}, but no bound on the loss applies."
        return f"{growth.meaning}{_CONSEQUENCES[growth.kind]}."

    def figures(self) -> dict[str, str]:
        """The main numbers, each under its label."""
        found = {}
        if self.history and (growth := self.growth):
            found["Λ_T"] = str(estimate(self.history.variation[:, -1]))
            found["tr(H_T)"] = str(estimate(self.history.trace[:, -1]))
            found["growth exponent, T/10 to T"] = f"{growth.exponent:.3f}"
            if growth.late_exponent:
                found["exponent of the late rises"] = f"{growth.late_exponent:.3f}"
        if self.losses:
            found["loss gap at the start"] = f"{self.losses.curve[0]:.3g}"
            found["loss gap at the end"] = str(self.losses.last)
        if self.schedule and self.schedule.losses:
            found["with the refined schedule"] = str(self.schedule.losses.last)
        return found

    def remarks(self) -> list[str]:
        remarks = list(self.notes)
        if self.losses and self.losses.last.low > self.losses.curve[0]:
            remarks.append("The loss ends above its start; the rate may be too large.")
        if self.schedule and self.schedule.untried:
            remarks.append(f"The refined schedule has no result: {self.schedule.untried}.")
        if self.history:
            remarks.append(CAVEAT)
        if self.plan and self.losses:
            remarks.append(f"± is a 95% interval from {self.plan.runs} independent runs.")
        return remarks

    def __str__(self) -> str:
        lines = [f"Audit of {self.title}", *([str(self.plan)] if self.plan else [])]
        lines += [f"  {label:<31}{value}" for label, value in self.figures().items()]
        for row in self.bounds:
            result = row.reason or f"{row.iterate} gap {row.gap.value:.3g}"
            bound = f", bound {row.bound.value:.3g}" if row.bound else ""
            lines.append(f"  {row.name:<31}{row.verdict}: {result}{bound}")
        return "\n".join([*lines, self.answer, *self.remarks()])

    @property
    def title(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self.options.items())
        return f"{self.subject} ({options})" if options else self.subject

    def versions(self) -> dict[str, str]:
        return versions(_PACKAGES + self.packages)

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write `audit.json`, `audit.html` and `schedule.txt`, and return the path of the page."""
        folder = Path(folder)
        # Matplotlib is slow to load, and only the page needs it.
        page = import_module("majorant_verify.auditing.page").page(self)
        document = json.dumps(_plain(self._document()), indent=1, ensure_ascii=False)
        texts = {"audit.json": document + "\n", "audit.html": page}
        if self.schedule:
            texts["schedule.txt"] = "".join(f"{rate!r}\n" for rate in self.schedule.rates.tolist())
        with claimed(folder, AUDIT), writing(folder):
            write_together(folder, texts)
        return folder / "audit.html"

    def _violated(self) -> list[Bound]:
        return [bound for bound in self.bounds if bound.verdict == "violated"]

    def _document(self) -> dict[str, Any]:
        plan, schedule = self.plan, self.schedule
        return {
            "format": FORMAT,
            "ok": self.ok,
            "answer": self.answer,
            "remarks": self.remarks(),
            "subject": self.subject,
            "options": {key: repr(value) for key, value in self.options.items()},
            "versions": self.versions(),
            "plan": plan and plan._asdict() | {"problem": _described(plan.problem)},
            "failure": self.failure or None,
            "unmeasured": self.unmeasured or None,
            "growth": self.growth,
            "bounds": self.bounds,
            "losses": self.losses,
            "schedule": schedule and schedule._asdict() | {"rates": "schedule.txt"},
            "history": self.history and _thinned(self.history),
        }


def spread_steps(steps: int) -> Array:
    """Some of 1..`steps`, evenly spread on a logarithmic axis."""
    return np.unique(np.geomspace(1, steps, _SAVED_STEPS).round().astype(int))


def _thinned(history: History) -> dict[str, Array]:
    steps = spread_steps(history.q.shape[1])
    return {"steps": steps} | {name: x[:, steps - 1] for name, x in history._asdict().items()}


def _described(problem: Regression) -> dict[str, Any]:
    names = ("name", "shape", "full_shape", "least_loss", "accuracy")
    return {name: getattr(problem, name) for name in names} | {"penalty": PENALTY}


def _plain(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value

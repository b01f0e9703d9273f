"""What a check found, and the report of all checks."""

import shlex
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from majorant_verify.checking.checks import preconditioner
from majorant_verify.checking.claims import Mismatch, working_dtype
from majorant_verify.checking.trial import Trial
from majorant_verify.reporting import display
from majorant_verify.reporting.report import Evidence, Report
from majorant_verify.reporting.text import printable
from majorant_verify.results import Counterexample, Result, Verdict

_ANSWERS = {Verdict.HOLDS: True, Verdict.REFUTED: False, Verdict.VIOLATED: False}
_SHOWN_TENSORS = 4


@dataclass(repr=False)
class Finding:
    check: str
    statement: str
    trial: Trial
    mismatch: Mismatch
    source: str
    """The text of the standalone script."""
    advice: str = ""
    counterexample: Path | None = None
    script: Path | None = None
    naming: tuple[str, ...] = ()
    """The arguments with which a replay must name what the file alone may not run."""

    @property
    def steps(self) -> int:
        return self.trial.steps

    @property
    def elements(self) -> int:
        return self.trial.elements

    def __repr__(self) -> str:
        return f"<Finding {self.check}: {self.mismatch.failure.label}>"

    def __str__(self) -> str:
        return display.indented(f"{self.statement}\n{self._described()}")

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(Counterexample(self.trial.case(), self.mismatch.failure), self._described())

    def _described(self) -> str:
        trial, found = self.trial, self.mismatch
        tensors = [
            f"{t.shape}" + f" {t.param} with a {t.grad} gradient" * (t[2:] != ("c", "c"))
            for t in trial.tensors[:_SHOWN_TENSORS]
        ] + [f"… {len(trial.tensors)} in all"] * (len(trial.tensors) > _SHOWN_TENSORS)
        shown: dict[str, Any] = {
            name: getattr(trial, name).astype(working_dtype(trial.dtype))
            for name in ("start", "gradients")
        }
        shown |= {} if trial.rates is None else {"rates": trial.rates}
        shown |= {"steps": trial.steps} if trial.steps != len(trial.gradients) else {}
        shown |= {"steps before saving": trial.pause} if self.check == "resume" else {}
        hyper = ", ".join(f"{name}={value:.15g}" for name, value in trial.hyper.items())
        lines = [f"Input: {trial.dtype}, shapes {', '.join(tensors)}. {hyper}"]
        for name, value in shown.items():
            lines.append(f"  {name} = {display.shown(value, len(name) + 5, dtype=False)}")
        lines += ["  Each gradient overwrites the array of the last one."] * trial.reuse
        if found.column is not None and found.form != "moved":
            lines.append(
                f"At step {found.step}, in element {found.element} of tensor {found.tensor}:"
            )
        lines += display.sides(found.failure) + ([self.advice] if self.advice else [])
        if self.counterexample and self.script:
            command = shlex.join(["majorant", "replay", str(self.counterexample), *self.naming])
            lines.append(f"Replay: {command}")
            lines.append(f"Script: {self.script}")
        return "\n".join(lines)


@dataclass(repr=False, kw_only=True)
class CheckReport(Report):
    command: str = "check"
    library: str
    spec: str | None
    settings: str = ""
    matches: str | None = None
    """The known rule and variant that short runs agree with, if any."""
    findings: list[Finding] = field(default_factory=list)
    """Every counterexample, be it a failure or a fact about the method."""

    @property
    def failures(self) -> list[Finding]:
        return [f for f in self.findings if self.verdicts[f.check] is Verdict.VIOLATED]

    @property
    def positive(self) -> bool | None:
        """Whether the recovered H_t was positive. None if it could not be recovered."""
        return self._answer("positive")

    @property
    def monotone(self) -> bool | None:
        return self._answer("monotone") if self.positive is not False else None

    @property
    def bounds(self) -> list[str]:
        """The ids of the laws whose hypotheses on H_t were seen to hold."""
        groups = preconditioner.bounds(self.positive, self.monotone).values()
        return [law for laws in groups for law in laws]

    def document(self) -> dict[str, Any]:
        answers = ("matches", "positive", "monotone", "bounds")
        return super().document() | {name: getattr(self, name) for name in answers}

    def shown_facts(self) -> dict[str, Any]:
        return {"seed": self.seed, "settings": self.settings, **self.versions}

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return "\n".join([self.heading(), *map(self.row, self.results), self.conclusion()])

    def title(self) -> str:
        against = f"against {self.spec}" if self.spec else "with no spec"
        return f"{self.subject} ({self.library}) {against}"

    def heading(self) -> str:
        return printable(f"{self.title()}. Seed {self.seed}.\n{self.settings}")

    def remarks(self) -> list[str]:
        return [*self.warnings, *self._rule(), *self._theorems()]

    @staticmethod
    def row(result: Result) -> str:
        count = f"{result.cases} case{'s' * (result.cases != 1)}"
        count += f", {result.undecided} of them undecided" if result.undecided else ""
        detail = count if result.found or not result.reason else result.reason
        return printable(f"  {result.id:<13} {result.verdict:<15} {detail}")

    def conclusion(self) -> str:
        lines, seen = [], dict[tuple[bytes, str], str]()
        for finding in self.findings:
            failed = finding in self.failures
            first = seen.setdefault(
                (finding.trial.key, finding.mismatch.failure.label), finding.check
            )
            title = (
                "violated"
                if failed
                else "refuted. The spec does not promise it, so it is no failure"
            )
            lines.append(f"\n{finding.check}: {title}")
            lines.append(str(finding) if first == finding.check else f"  As in {first}.")
        lines += ["", *self.remarks()]
        lines += display.closing(self)
        return printable("\n".join(lines))

    def _answer(self, check: str) -> bool | None:
        raised = any(f.check == check and f.mismatch.form is None for f in self.findings)
        # The direction is that of a rule, so it is unknown once any run has left that rule.
        moved = any(finding.mismatch.form == "move" for finding in self.findings)
        left = moved and self.matches in (None, self.spec)
        left |= any(result.id == check and result.not_applicable for result in self.results)
        return None if raised or left else _ANSWERS.get(self.verdicts.get(check, Verdict.SKIPPED))

    def _rule(self) -> list[str]:
        if self.spec is None and self.complete:
            return [f"It matches {self.matches or 'no known rule'}."]
        if self.matches not in (None, self.spec):
            return [f"It does not follow {self.spec}, and matches {self.matches}."]
        return []

    def _theorems(self) -> list[str]:
        if self.positive is None:
            return []
        if not self.positive:
            return ["H_t is not positive, so none of the bounds applies."]
        answer = {True: " and monotone", False: " and not monotone", None: ""}[self.monotone]
        groups = preconditioner.bounds(self.positive, self.monotone).items()
        return [f"H_t is positive{answer}. These bounds apply:"] + [
            f"  {condition}: {', '.join(laws)}" for condition, laws in groups
        ]

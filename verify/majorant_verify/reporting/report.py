"""The results of a run, and `report.json`."""

import json
import platform
from dataclasses import dataclass, field, fields
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from majorant_verify.judge import Failure
from majorant_verify.law import Case, Law
from majorant_verify.reporting.folders import write_together

FORMAT = 1

_PACKAGES = ("majorant", "numpy", "scipy", "numba", "hypothesis", "mpmath", "cvxpy", "scikit-learn")


class Verdict(StrEnum):
    HOLDS = "holds"
    VIOLATED = "violated"
    REFUTED = "refuted"
    UNDECIDED = "undecided"
    NOT_APPLICABLE = "not-applicable"
    SKIPPED = "skipped"

    @staticmethod
    def of_failure(law: Law, failure: Failure) -> "Verdict":
        """A false claim is refuted only by a case that the oracles confirm."""
        return Verdict.REFUTED if law.false and failure.cause == "statement" else Verdict.VIOLATED


@dataclass(frozen=True)
class Counterexample:
    case: Case
    failure: Failure


@dataclass
class LawResult:
    id: str
    verdict: Verdict
    reason: str = ""
    cases: int = 0
    real_cases: int = 0
    nontrivial: int = 0
    undecided: int = 0
    not_applicable: int = 0
    cleared: int = 0
    tightness: float | None = None
    tolerance_used: float = 0.0
    digest: str = ""
    seconds: float = 0.0
    counterexample: str | None = None
    """The path of the saved `found`, relative to the report."""
    found: Counterexample | None = None

    @property
    def passed(self) -> bool:
        return self.verdict in (Verdict.HOLDS, Verdict.REFUTED)

    def record(self) -> dict[str, Any]:
        """Its entry in `report.json`."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "found"}


@dataclass
class Report:
    seed: int
    profile: str
    data: str
    allow_skip: list[str]
    laws: list[LawResult] = field(default_factory=list)
    complete: bool = False
    backend: str = "numpy"
    minutes: float | None = None

    @property
    def failed(self) -> list[LawResult]:
        return [law for law in self.laws if not (law.passed or self.may_skip(law))]

    @property
    def ok(self) -> bool:
        return self.complete and not self.failed and any(law.passed for law in self.laws)

    def document(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "complete": self.complete,
            "seed": self.seed,
            "profile": self.profile,
            "minutes": self.minutes,
            "backend": self.backend,
            "data": self.data,
            "versions": versions(),
            "laws": [law.record() for law in self.laws],
        }

    def may_skip(self, law: LawResult) -> bool:
        allowed = any(fnmatchcase(law.id, pattern) for pattern in self.allow_skip)
        return law.verdict is Verdict.SKIPPED and allowed


def report_text(document: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT} | document, indent=2, ensure_ascii=False) + "\n"


def write_atomically(path: Path, text: str) -> None:
    write_together(path.parent, {path.name: text})


@cache
def versions(packages: tuple[str, ...] = _PACKAGES) -> dict[str, str]:
    found = {name: d.version for name in packages for d in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}

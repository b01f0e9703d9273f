"""The results of a run, and `report.json`."""

import json
import platform
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from majorant_verify.reporting.folders import write_together
from majorant_verify.results import Result, Verdict

FORMAT = 1

_PACKAGES = ("majorant", "numpy", "scipy", "numba", "hypothesis", "mpmath", "cvxpy", "scikit-learn")


@dataclass
class Report:
    seed: int
    profile: str
    data: str
    allow_skip: list[str]
    laws: list[Result] = field(default_factory=list)
    complete: bool = False
    backend: str = "numpy"
    minutes: float | None = None

    @property
    def failed(self) -> list[Result]:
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

    def may_skip(self, law: Result) -> bool:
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

"""The result of a run of `verify` or `check`."""

import json
import platform
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from majorant_verify.reporting import folders
from majorant_verify.results import Counterexample, Result, Verdict

FORMAT = 1

_PACKAGES = ("majorant", "numpy", "scipy", "numba", "hypothesis", "mpmath", "cvxpy", "scikit-learn")


@dataclass
class Evidence:
    """A counterexample, described."""

    found: Counterexample
    text: str
    """Its numbers, and how to replay it."""

    @cached_property
    def plots(self) -> list[str]:
        # Matplotlib takes long to import, and many runs have nothing to draw.
        return list(import_module("majorant_verify.reporting.pages.evidence").plots(self.found))


@dataclass
class Entry:
    """A law or a check, and what is known of it so far."""

    id: str
    statement: str
    hypotheses: str = ""
    excusable: Verdict | None = None
    """The verdict with which it would not pass, and yet not fail the run."""
    result: Result | None = None
    finished: bool = False
    evidence: Evidence | None = None

    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result and self.finished else "unfinished"

    @property
    def excused(self) -> bool:
        return self.verdict == self.excusable

    @property
    def failed(self) -> bool:
        return bool(self.finished and self.result and not (self.result.passed or self.excused))


@dataclass(repr=False, kw_only=True)
class Report:
    subject: str
    seed: int
    entries: list[Entry] = field(default_factory=list)
    command: str = "verify"
    rerun: str = ""
    """The command line that repeats it."""
    facts: dict[str, Any] = field(default_factory=dict)
    """The settings, as `report.json` has them."""
    packages: tuple[str, ...] = _PACKAGES
    warnings: list[str] = field(default_factory=list)
    printed: bytearray = field(default_factory=bytearray)
    complete: bool = False
    folder: Path | None = None

    @property
    def results(self) -> list[Result]:
        return [entry.result for entry in self.entries if entry.result and entry.finished]

    @property
    def verdicts(self) -> dict[str, Verdict]:
        return {result.id: result.verdict for result in self.results}

    @property
    def ok(self) -> bool:
        """Nothing failed or was left open, and something passed."""
        failed = any(entry.failed for entry in self.entries)
        return self.complete and not failed and any(result.passed for result in self.results)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def log(self) -> str:
        """The end of what the code under test has printed."""
        return self.printed.decode(errors="replace")

    @property
    def versions(self) -> dict[str, str]:
        return versions(self.packages)

    @property
    def headline(self) -> str:
        return "PASSED" if self.ok else "FAILED" if self.complete else "INCOMPLETE"

    @property
    def counts(self) -> str:
        counts = Counter(entry.verdict for entry in self.entries)
        return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())

    @property
    def caveat(self) -> str:
        """Why it did not pass, if the entries alone do not say so."""
        if not self.complete:
            return "The run was interrupted, or is still going. These are its results so far."
        explained = self.ok or any(entry.failed for entry in self.entries)
        return "" if explained else "Nothing was put to the test."

    def title(self) -> str:
        return self.subject

    def remarks(self) -> list[str]:
        return list(self.warnings)

    def shown_facts(self) -> dict[str, Any]:
        given = {name: value for name, value in self.facts.items() if value is not None}
        return {"seed": self.seed, **given, **self.versions}

    def document(self) -> dict[str, Any]:
        """`report.json`."""
        unfinished = [
            {"id": entry.id, "cases": entry.result.cases if entry.result else 0}
            for entry in self.entries
            if not entry.finished
        ]
        document = {"ok": self.ok, "complete": self.complete, "seed": self.seed, **self.facts}
        document |= {"versions": self.versions, "laws": [r.record() for r in self.results]}
        return document | {"command": self.rerun, "unfinished": unfinished}


def report_text(document: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT} | document, indent=2, ensure_ascii=False) + "\n"


def write_atomically(path: Path, text: str) -> None:
    folders.write_together(path.parent, {path.name: text})


@cache
def versions(packages: tuple[str, ...]) -> dict[str, str]:
    found = {name: d.version for name in packages for d in metadata.distributions(name=name)}
    return {"python": platform.python_version(), **found}

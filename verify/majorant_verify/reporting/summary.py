"""A run of `verify` or `check` as the page and the JUnit file show it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module

from majorant_verify.results import Counterexample, Result


@dataclass
class Evidence:
    """A counterexample, described."""

    found: Counterexample
    text: str
    """Its numbers, and how to replay it."""

    @cached_property
    def plots(self) -> list[str]:
        # Matplotlib takes long to import, and many runs have nothing to draw.
        drawn: list[str] = import_module("majorant_verify.reporting.pages.evidence").plots(
            self.found
        )
        return drawn


@dataclass(frozen=True)
class Entry:
    """A law or a check."""

    id: str
    statement: str
    result: Result | None
    """None until it has something to say."""
    hypotheses: str = ""
    finished: bool = True
    excused: bool = False
    """It did not pass, and does not fail the run."""
    evidence: Evidence | None = None

    @property
    def failed(self) -> bool:
        return bool(self.finished and self.result and not (self.result.passed or self.excused))

    @property
    def verdict(self) -> str:
        return self.result.verdict if self.result and self.finished else "unfinished"


@dataclass(frozen=True)
class Summary:
    command: str
    """`verify` or `check`."""
    subject: str
    ok: bool
    complete: bool
    entries: list[Entry]
    facts: dict[str, object]
    """The seed, the settings and the versions."""
    rerun: str
    notes: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        return "PASSED" if self.ok else "FAILED" if self.complete else "INCOMPLETE"

    @property
    def counts(self) -> str:
        return counted(entry.verdict for entry in self.entries)

    @property
    def caveat(self) -> str:
        """Why it did not pass, if the entries alone do not say so."""
        if not self.complete:
            return "The run was interrupted, or is still going. These are its results so far."
        if self.ok or any(entry.failed for entry in self.entries):
            return ""
        return "Nothing was put to the test."


def counted(verdicts: Iterable[str]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).items())

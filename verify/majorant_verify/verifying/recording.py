"""Keeps the folder of a `majorant verify` run up to date."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from majorant_verify import casefile
from majorant_verify.law import Law
from majorant_verify.reporting import display
from majorant_verify.reporting.folders import writing
from majorant_verify.reporting.publish import publish
from majorant_verify.reporting.report import Report, versions
from majorant_verify.reporting.summary import Entry, Evidence, Summary
from majorant_verify.results import Result

_SECONDS_BETWEEN_COUNTS = 5


class Topic(NamedTuple):
    """What a run is to decide: a law, or a check that is not in the registry."""

    id: str
    statement: str
    hypotheses: str = ""

    @classmethod
    def of(cls, law: Law) -> "Topic":
        return cls(law.id, display.claim(law), law.hypotheses)


class Recording:
    """A law with a counterexample counts as finished, while its other batches still run."""

    def __init__(self, report: Report, topics: Sequence[Topic], folder: Path, rerun: str) -> None:
        self.report, self._topics, self._folder, self._rerun = report, topics, folder, rerun
        self._latest: dict[str, Result] = {}
        self._evidence: dict[str, Evidence] = {}
        self.finished: set[str] = set()
        self.save()

    def add(self, result: Result, final: bool = True, evidence: Evidence | None = None) -> None:
        if result.found:
            result, evidence = self._keep_counterexample(result)
        self._latest[result.id] = result
        self._evidence |= {result.id: evidence} if evidence else {}
        self.finished |= {result.id} if final else set()
        if final or evidence or time.monotonic() > self._saved + _SECONDS_BETWEEN_COUNTS:
            self.save()

    def save(self) -> None:
        report = self.report
        entries = self.entries()
        report.laws = [entry.result for entry in entries if entry.result and entry.finished]
        settings = {"seed": report.seed, "profile": report.profile, "minutes": report.minutes}
        settings |= {"backend": report.backend, "data": report.data}
        facts = {name: value for name, value in settings.items() if value is not None} | versions()
        subject = f"profile {report.profile}"
        subject += f", {report.minutes:g} min" if report.minutes else ""
        summary = Summary(
            "verify", subject, report.ok, report.complete, entries, facts, self._rerun
        )
        publish(self._folder, report.document(), summary)
        self._saved = time.monotonic()

    def entries(self) -> list[Entry]:
        return [self._entry(topic) for topic in self._topics]

    def _entry(self, topic: Topic) -> Entry:
        result, evidence = self._latest.get(topic.id), self._evidence.get(topic.id)
        finished = topic.id in self.finished or evidence is not None
        excused = bool(result and self.report.may_skip(result))
        return Entry(
            topic.id, topic.statement, result, topic.hypotheses, finished, excused, evidence
        )

    def _keep_counterexample(self, result: Result) -> tuple[Result, Evidence]:
        found, evidence = result.found, self._evidence.get(result.id)
        assert found is not None
        # Named by its content, so that a later run into this folder overwrites no case.
        name = f"counterexamples/{result.id}-{casefile.digest(found.case).hex()[:8]}.json"
        if evidence is None or evidence.found is not found:
            with writing(self._folder):
                casefile.save(self._folder / name, result.id, found)
            evidence = Evidence(
                found, display.described(found.case, found.failure, self._folder / name)
            )
        return replace(result, counterexample=name), evidence

"""Keeps the folder of a `majorant verify` run up to date."""

import time
from dataclasses import replace

from majorant_verify import casefile
from majorant_verify.reporting import display
from majorant_verify.reporting.folders import writing
from majorant_verify.reporting.publish import publish
from majorant_verify.reporting.report import Evidence, Report
from majorant_verify.results import Result

_SECONDS_BETWEEN_COUNTS = 5


class Recording:
    """A law with a counterexample counts as finished, while its other batches still run."""

    def __init__(self, report: Report) -> None:
        self._report, self._entries = report, {entry.id: entry for entry in report.entries}
        self._save()

    def add(self, result: Result, final: bool = True) -> None:
        entry, folder = self._entries[result.id], self._report.folder
        if (found := result.found) and folder:
            # Named by its content, so that a later run into this folder overwrites no case.
            name = f"counterexamples/{result.id}-{casefile.digest(found.case).hex()[:8]}.json"
            result = replace(result, counterexample=name)
            if entry.evidence is None or entry.evidence.found is not found:
                with writing(folder):
                    casefile.save(folder / name, result.id, found)
                text = display.described(found.case, found.failure, folder / name)
                entry.evidence = Evidence(found, text)
        entry.result, entry.finished = result, final or found is not None
        if entry.finished or time.monotonic() > self._saved + _SECONDS_BETWEEN_COUNTS:
            self._save()

    def _save(self) -> None:
        publish(self._report)
        self._saved = time.monotonic()

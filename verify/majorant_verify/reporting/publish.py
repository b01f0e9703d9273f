"""Writes the three files of a run."""

from pathlib import Path
from typing import Any

from majorant_verify.reporting import junit, pages
from majorant_verify.reporting.folders import write_together, writing
from majorant_verify.reporting.report import report_text
from majorant_verify.reporting.summary import Summary


def publish(folder: Path, document: dict[str, Any], summary: Summary) -> None:
    """Each file is whole at any moment, and is marked incomplete until the run's last call."""
    unfinished = [
        {"id": entry.id, "cases": entry.result.cases if entry.result else 0}
        for entry in summary.entries
        if not entry.finished
    ]
    texts = {
        "report.html": pages.render("report.html", run=summary),
        "junit.xml": junit.document(summary),
        "report.json": report_text(document | {"command": summary.rerun, "unfinished": unfinished}),
    }
    with writing(folder):
        write_together(folder, texts)

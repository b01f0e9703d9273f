"""Writes the three files of a run."""

from pathlib import Path
from typing import Any

from majorant_verify import junit, pages
from majorant_verify.report import save_report, write_atomically, writing
from majorant_verify.summary import Summary


def publish(folder: Path, document: dict[str, Any], summary: Summary) -> None:
    """Each file is whole at any moment, and is marked incomplete until the run's last call."""
    unfinished = [
        {"id": entry.id, "cases": entry.result.cases if entry.result else 0}
        for entry in summary.entries
        if not entry.finished
    ]
    with writing(folder):
        write_atomically(folder / "junit.xml", junit.document(summary))
        save_report(folder, document | {"command": summary.rerun, "unfinished": unfinished})
        write_atomically(folder / "report.html", pages.render("report.html", run=summary))

"""Writes the files of a run."""

from majorant_verify.reporting import junit, pages
from majorant_verify.reporting.folders import LOG, write_together, writing
from majorant_verify.reporting.report import Report, report_text


def publish(report: Report) -> None:
    """Each file is whole at any moment, and is marked incomplete until the run's last call."""
    if report.folder is None:
        return
    texts = {LOG.name: f"{LOG.mark.decode()}\n{report.log}"} if report.printed else {}
    texts["report.html"] = pages.render("report.html", run=report)
    texts["junit.xml"] = junit.document(report)
    texts["report.json"] = report_text(report.document())
    with writing(report.folder):
        write_together(report.folder, texts)

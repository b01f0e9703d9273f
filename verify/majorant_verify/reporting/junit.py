"""A run as JUnit XML, which has a failure or an error whenever the run did not pass."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from majorant_verify.reporting.report import Entry, Report
from majorant_verify.reporting.text import printable


def document(report: Report) -> str:
    root, name = Element("testsuites"), f"majorant.{report.command}"
    suite = _child(root, "testsuite", name=name)
    properties = _child(suite, "properties")
    known = {"subject": report.title(), "complete": report.complete, "command": report.rerun}
    for key, value in (known | report.shown_facts()).items():
        _child(properties, "property", name=key, value=value)
    for entry in report.entries:
        seconds = entry.result.seconds if entry.result else 0
        _fill(
            _child(suite, "testcase", classname=name, name=entry.id, time=f"{seconds:.3f}"), entry
        )
    if report.caveat:
        run = _child(suite, "testcase", classname=name, name="run", time=0)
        _child(run, "error", type=report.headline.lower(), message=report.caveat)
    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    for attribute, path in totals.items():
        for element in (root, suite):
            element.set(attribute, str(len(suite.findall(path))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    suite.set("time", f"{sum(e.result.seconds for e in report.entries if e.result):.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _fill(case: Element, entry: Entry) -> None:
    result, text = entry.result, entry.evidence.text if entry.evidence else entry.statement
    if result is None or not entry.finished:
        _child(case, "error", type=entry.verdict, message="The run ended before this had finished.")
        return
    message = f"{result.verdict}: {result.reason or f'{result.cases} cases'}"
    if entry.failed:
        _child(case, "failure", text, type=result.verdict, message=message)
    elif entry.excused:
        _child(case, "skipped", message=message)
    else:
        _child(case, "system-out", f"{message}\n{text}")


def _child(parent: Element, tag: str, text: str = "", **attributes: object) -> Element:
    """ElementTree would write control characters, which no XML parser reads."""
    child = SubElement(parent, tag, {k: printable(str(v)) for k, v in attributes.items()})
    child.text = printable(text) or None
    return child

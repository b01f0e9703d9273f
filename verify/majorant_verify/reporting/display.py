"""What the command prints."""

import shlex
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from scipy import sparse

from majorant_verify.law import Case, Dataset, Law
from majorant_verify.reporting.folders import LOG
from majorant_verify.reporting.report import Report
from majorant_verify.reporting.text import printable
from majorant_verify.results import CAUSES, Failure, Result, Verdict

_COLOURS = {Verdict.HOLDS: "green", Verdict.REFUTED: "green"}
_COLOURS |= {Verdict.SKIPPED: "yellow", Verdict.NOT_APPLICABLE: "yellow"}
_LONGEST_ARRAY = 200


def new_console(stderr: bool = False) -> Console:
    # Statements and messages are full of brackets and colons, which have to stay text.
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def show_laws(console: Console, laws: Iterable[Law]) -> None:
    table = Table(box=box.SIMPLE_HEAD, leading=1, pad_edge=False)
    table.add_column("law", no_wrap=True)
    table.add_column("statement")
    for law in laws:
        table.add_row(law.id, assuming(claim(law), law.hypotheses))
    console.print(table)


def show_failure(
    console: Console, law: Law, case: Case, failure: Failure, verdict: Verdict, file: Path
) -> None:
    statement = assuming(claim(law), law.hypotheses)
    _show_evidence(console, law.id, verdict, statement, described(case, failure, file))


def _show_evidence(console: Console, id: str, verdict: Verdict, statement: str, text: str) -> None:
    console.print(f"\n{id}: {verdict}", style=f"bold {_COLOURS.get(verdict, 'red')}")
    console.print(indented(f"{statement}\n{text}"), soft_wrap=True)


def show_start(console: Console, report: Report, data: Dataset) -> None:
    console.print(f"Seed {report.seed}, {report.title()}, backend {report.facts['backend']}.")
    rows, features = data.X.shape
    console.print(printable(f"Real data: {data.name}, {rows} rows × {features} features."))


def show_summary(console: Console, report: Report) -> None:
    for entry in report.entries:
        if entry.result and entry.evidence:
            statement = assuming(entry.statement, entry.hypotheses)
            _show_evidence(console, entry.id, entry.result.verdict, statement, entry.evidence.text)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("law", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    for heading in ("cases", "real", "undec.", "tightness", "time"):
        table.add_column(heading, justify="right", no_wrap=True)
    for law in report.results:
        counts = [str(n or "") for n in (law.real_cases, law.undecided)]
        tightness = "" if law.tightness is None else f"{law.tightness:.3f}"
        row = (law.id, law.verdict, str(law.cases), *counts, tightness, f"{law.seconds:.0f}s")
        table.add_row(*row, style=colour(law))
    console.print(table)
    for law in report.results:
        if not law.passed:
            console.print(printable(f"{law.id} is {law.verdict}: {law.reason}"), soft_wrap=True)
    verdict, *rest = closing(report)
    console.print(verdict, style="bold green" if report.ok else "bold red", soft_wrap=True)
    console.print(printable("\n".join(rest)), soft_wrap=True)


def closing(report: Report) -> list[str]:
    """The last lines of `verify` and of `check`."""
    headline = report.headline if report.complete else "INTERRUPTED"
    lines = [f"{headline}: {report.counts}. Seed {report.seed}."]
    if folder := report.folder:
        lines += [f"Report: {folder / 'report.json'}", f"Page: {folder / 'report.html'}"]
    if report.printed:
        lines.append(f"Log: {folder / LOG.name if folder else 'report.log'}")
    return [*lines, "Testing is evidence, not proof."] if report.ok else lines


def described(case: Case, failure: Failure, file: Path) -> str:
    lines = [
        "Input:",
        *(f"  {name} = {shown(value, len(name) + 5)}" for name, value in case.items()),
    ]
    lines += sides(failure)
    lines += [CAUSES[failure.cause], f"Replay: majorant replay {shlex.quote(str(file))}"]
    return "\n".join(lines)


def indented(text: str) -> str:
    return textwrap.indent(printable(text), "  ")


def colour(result: Result) -> str | None:
    return None if result.passed else _COLOURS.get(result.verdict, "red")


def sides(failure: Failure) -> list[str]:
    if failure.relation is None:
        return [failure.label]
    return [
        f"Expected {failure.label}, but",
        f"  left  = {failure.left!r}",
        f"  right = {failure.right!r}   (rounding allows {failure.tolerance:.2g})",
    ]


def claim(law: Law) -> str:
    return f"False claim: {law.statement}" if law.false else law.statement


def assuming(statement: str, hypotheses: str) -> str:
    return f"{statement} Assumes: {hypotheses}" if hypotheses else statement


def shown(value: Any, indent: int, dtype: bool = True) -> str:
    if isinstance(value, sparse.csr_array):
        if np.prod(value.shape) > _LONGEST_ARRAY:
            return f"a sparse matrix of shape {value.shape}"
        value = value.toarray()
    if not isinstance(value, np.ndarray):
        return repr(value)
    text = np.array2string(
        value,
        separator=", ",
        prefix=" " * indent,
        threshold=_LONGEST_ARRAY,
        formatter={"float_kind": lambda x: str(x).removesuffix(".0")},
    ).replace("\n\n", "\n")
    return f"{text}  (float32)" if dtype and value.dtype == np.float32 else text

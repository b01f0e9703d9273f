"""What the command prints."""

import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from scipy import sparse

from majorant_verify.judge import CAUSES, Failure
from majorant_verify.law import Case, Law
from majorant_verify.report import LawResult, Report, Verdict
from majorant_verify.text import printable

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
        table.add_row(law.id, _full_statement(law))
    console.print(table)


def show_failure(
    console: Console, law: Law, case: Case, failure: Failure, verdict: Verdict, file: Path
) -> None:
    console.print(f"\n{law.id}: {verdict}", style=f"bold {_COLOURS.get(verdict, 'red')}")
    lines = [_full_statement(law), "Input:"]
    lines += [f"  {name} = {shown(value, len(name) + 7)}" for name, value in case.items()]
    lines += sides(failure)
    lines += [CAUSES[failure.cause], f"Replay: majorant replay {shlex.quote(str(file))}"]
    for line in lines:
        console.print(printable(f"  {line}"), soft_wrap=True)


def show_summary(console: Console, report: Report, folder: Path) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("law", no_wrap=True)
    table.add_column("verdict", no_wrap=True)
    for heading in ("cases", "real", "undec.", "tightness", "time"):
        table.add_column(heading, justify="right", no_wrap=True)
    for law in report.laws:
        counts = [str(n or "") for n in (law.real_cases, law.undecided)]
        tightness = "" if law.tightness is None else f"{law.tightness:.3f}"
        row = (law.id, law.verdict, str(law.cases), *counts, tightness, f"{law.seconds:.0f}s")
        table.add_row(*row, style=colour(law))
    console.print(table)
    for law in report.laws:
        if not law.passed:
            console.print(f"{law.id} is {law.verdict}: {law.reason}", soft_wrap=True)
    tally = Counter(law.verdict for law in report.laws)
    counted = ", ".join(f"{count} {verdict}" for verdict, count in tally.items())
    headline = "PASSED" if report.ok else "FAILED" if report.complete else "INTERRUPTED"
    console.print(
        f"{headline}: {counted or 'no law finished'}. Seed {report.seed}.",
        style="bold green" if report.ok else "bold red",
    )
    console.print(f"Report: {folder / 'report.json'}", soft_wrap=True)
    if report.ok:
        console.print("Testing is evidence, not proof.")


def colour(result: LawResult) -> str | None:
    return None if result.passed else _COLOURS.get(result.verdict, "red")


def sides(failure: Failure) -> list[str]:
    if failure.relation is None:
        return [failure.label]
    return [
        f"Expected {failure.label}, but",
        f"  left  = {failure.left!r}",
        f"  right = {failure.right!r}   (rounding allows {failure.tolerance:.2g})",
    ]


def _full_statement(law: Law) -> str:
    claim = f"False claim: {law.statement}" if law.false else law.statement
    return f"{claim} Assumes: {law.hypotheses}" if law.hypotheses else claim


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

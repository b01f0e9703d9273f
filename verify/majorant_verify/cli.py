"""The `majorant` command. It exits with 0 for a pass, 1 for a failure, 2 for a wrong call."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from majorant_verify import casefile, display, runner
from majorant_verify.errors import InputError
from majorant_verify.judge import judge
from majorant_verify.law import Law, all_laws
from majorant_verify.realdata import Dataset, default_dataset, read_libsvm
from majorant_verify.report import Report, Verdict
from majorant_verify.search import PROFILES

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_INTERRUPTED = 130


class ProfileName(StrEnum):
    quick = "quick"
    release = "release"
    deep = "deep"


@app.callback()
def main() -> None:
    """Check optimization theorems against real code."""
    # Redirected output on Windows has an encoding that lacks the symbols of the statements.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


@app.command()
def verify(
    law: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Check only these laws.")
    ] = None,
    profile: Annotated[ProfileName, typer.Option(help="How many cases.")] = ProfileName.release,
    seed: Annotated[int | None, typer.Option(min=0, help="Repeat an earlier run.")] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes.", show_default="one per core")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Real data in LIBSVM format.")
    ] = None,
    allow_skip: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="These laws may be skipped.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write.", show_default="reports/runs/SEED"),
    ] = None,
) -> None:
    """Search for violations of the laws, and for refutations of the false claims."""
    console = display.new_console()
    seed = secrets.randbelow(2**32) if seed is None else seed
    folder = out or Path("reports", "runs", str(seed))
    with _input_errors():
        selected = _matching("--law", law or ["*"])
        _matching("--allow-skip", allow_skip or [])
        dataset = read_libsvm(data) if data else default_dataset()
        report = Report(seed, profile, dataset.name, allow_skip or [])
        _save(report, folder)
        rows, features = dataset.X.shape
        console.print(f"Seed {seed}, profile {profile}.")
        console.print(f"Real data: {dataset.name}, {rows} rows × {features} features.")
        with suppress(KeyboardInterrupt):
            _run(console, selected, report, dataset, jobs or os.cpu_count() or 1, folder)
            report.complete = True
        _save(report, folder)

    for result in report.laws:
        if result.found and result.counterexample:
            found, file = result.found, folder / result.counterexample
            known = all_laws()[result.id]
            display.show_failure(console, known, found.case, found.failure, result.verdict, file)
    display.show_summary(console, report, folder)
    raise typer.Exit(0 if report.ok else 1 if report.complete else _INTERRUPTED)


@app.command()
def laws() -> None:
    """List every law with its statement."""
    display.show_laws(display.new_console(), all_laws().values())


@app.command()
def replay(file: Annotated[Path, typer.Argument(help="A counterexample file.")]) -> None:
    """Evaluate a saved counterexample against the code as it is now."""
    console = display.new_console()
    with _input_errors():
        law_id, case = casefile.load(file)
        if (law := all_laws().get(law_id)) is None:
            raise InputError(f"{file} is for {law_id!r}, which `majorant laws` does not list")
        outcome = judge(law, case)
        if outcome.failure and outcome.failure.cause == "harness":
            raise InputError(f"{file} does not hold a case of {law_id}: {outcome.failure.label}")
    if outcome.failure:
        verdict = Verdict.of_failure(law, outcome.failure)
        display.show_failure(console, law, case, outcome.failure, verdict, file)
        raise typer.Exit(0 if verdict is Verdict.REFUTED else 1)
    console.print(f"{law.id}: {outcome.status} on this case. {outcome.reason}".strip())
    raise typer.Exit(0 if outcome.status == "holds" and not law.false else 1)


def _run(
    console: Console, selected: list[Law], report: Report, data: Dataset, jobs: int, folder: Path
) -> None:
    profile, order = PROFILES[report.profile], [law.id for law in selected]
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        bars = {
            law.id: progress.add_task(law.id, total=profile.total(law), visible=False)
            for law in selected
        }

        def on_progress(law_id: str, cases: int) -> None:
            progress.update(bars[law_id], completed=cases, visible=cases > 0)

        for result in runner.run(selected, profile, report.seed, data, jobs, on_progress):
            progress.remove_task(bars[result.id])
            report.laws.append(result)
            report.laws.sort(key=lambda law: order.index(law.id))
            _save(report, folder)
            console.print(f"[{len(report.laws)}/{len(order)}] {result.id}: {result.verdict}")


def _save(report: Report, folder: Path) -> None:
    try:
        for result in report.laws:
            if result.found and not result.counterexample:
                # Named by its content, so that a later run into this folder overwrites no case.
                name = f"{result.id}-{casefile.digest(result.found.case).hex()[:8]}.json"
                casefile.save(folder / "counterexamples" / name, result.id, result.found)
                result.counterexample = f"counterexamples/{name}"
        report.save(folder)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; see --out") from None


def _matching(option: str, patterns: list[str]) -> list[Law]:
    known = all_laws()
    for pattern in patterns:
        if not any(fnmatchcase(law_id, pattern) for law_id in known):
            raise InputError(f"{option} {pattern!r} matches no law; `majorant laws` lists them")
    return [law for law in known.values() if any(fnmatchcase(law.id, p) for p in patterns)]


@contextmanager
def _input_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        display.new_console(stderr=True).print(f"error: {error}", soft_wrap=True)
        raise typer.Exit(2) from None

"""`majorant verify` and `majorant laws`."""

import os
import secrets
from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from majorant_verify import backend, casefile, display, runner
from majorant_verify.checking.api import prepared
from majorant_verify.commands.common import INTERRUPTED, Backend, BackendName, Seed, input_errors
from majorant_verify.errors import InputError
from majorant_verify.law import Law, all_laws
from majorant_verify.realdata import Dataset, default_dataset, read_libsvm
from majorant_verify.report import LawResult, Report, writing
from majorant_verify.search import PROFILES


class ProfileName(StrEnum):
    quick = "quick"
    release = "release"
    deep = "deep"


def verify(
    law: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Check only these laws.")
    ] = None,
    profile: Annotated[ProfileName, typer.Option(help="How many cases.")] = ProfileName.release,
    seed: Seed = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes.", show_default="one per core")
    ] = None,
    backend_name: Backend = BackendName.numpy,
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
    with input_errors():
        selected = _matching("--law", law or ["*"])
        _matching("--allow-skip", allow_skip or [])
        backend.use(backend_name)
        dataset = read_libsvm(data) if data else default_dataset()
        report = Report(seed, profile, dataset.name, allow_skip or [], backend=backend_name)
        _save(report, folder)
        rows, features = dataset.X.shape
        console.print(f"Seed {seed}, profile {profile}, backend {backend_name}.")
        console.print(f"Real data: {dataset.name}, {rows} rows × {features} features.")
        with suppress(KeyboardInterrupt):
            _run(console, selected, report, dataset, jobs or os.cpu_count() or 1, folder)
            if backend_name is BackendName.cupy and not law:
                report.laws.append(_past_32_bits(seed, folder))
            report.complete = True
        _save(report, folder)

    for result in report.laws:
        if result.found and result.counterexample:
            found, file = result.found, folder / result.counterexample
            known = all_laws()[result.id]
            display.show_failure(console, known, found.case, found.failure, result.verdict, file)
    display.show_summary(console, report, folder)
    raise typer.Exit(0 if report.ok else 1 if report.complete else INTERRUPTED)


def laws() -> None:
    """List every law with its statement."""
    display.show_laws(display.new_console(), all_laws().values())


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


def _past_32_bits(seed: int, folder: Path) -> LawResult:
    """One tracked Adam run on a tensor of more than 2³¹ elements. Its findings have a folder."""
    options: dict[str, Any] = {"options": {"track": True}, "large": True, "checks": "large"}
    checker, checks = prepared(
        "majorant:Adam", "adam", library="cupy", seed=seed, out=folder / "large", **options
    )
    (result,) = checker.run(checks)
    saved_as = result.counterexample and f"large/{result.counterexample}"
    return replace(result, id="check.large", counterexample=saved_as, found=None)


def _save(report: Report, folder: Path) -> None:
    with writing(folder):
        for result in report.laws:
            if result.found and not result.counterexample:
                # Named by its content, so that a later run into this folder overwrites no case.
                name = f"{result.id}-{casefile.digest(result.found.case).hex()[:8]}.json"
                casefile.save(folder / "counterexamples" / name, result.id, result.found)
                result.counterexample = f"counterexamples/{name}"
        report.save(folder)


def _matching(option: str, patterns: list[str]) -> list[Law]:
    known = all_laws()
    for pattern in patterns:
        if not any(fnmatchcase(law_id, pattern) for law_id in known):
            raise InputError(f"{option} {pattern!r} matches no law; `majorant laws` lists them")
    return [law for law in known.values() if any(fnmatchcase(law.id, p) for p in patterns)]

"""The `majorant` command. It exits with 0 for a pass, 1 for a failure, 2 for a wrong call."""

import ast
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from majorant_verify import backend, casefile, display, runner
from majorant_verify.checking import saved
from majorant_verify.checking.api import prepared
from majorant_verify.checking.checker import replayed
from majorant_verify.checking.specs import RULES
from majorant_verify.checking.trial import DEFAULT_DTYPES, KINDS
from majorant_verify.errors import InputError
from majorant_verify.judge import judge
from majorant_verify.law import Law, all_laws
from majorant_verify.realdata import Dataset, default_dataset, read_libsvm
from majorant_verify.report import LawResult, Report, Verdict, writing
from majorant_verify.search import PROFILES

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_INTERRUPTED = 130

_Seed = Annotated[int | None, typer.Option(min=0, help="Repeat an earlier run.")]
_Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="An argument of the optimizer."),
]


class ProfileName(StrEnum):
    quick = "quick"
    release = "release"
    deep = "deep"


class BackendName(StrEnum):
    numpy = "numpy"
    cupy = "cupy"


_Backend = Annotated[BackendName, typer.Option("--backend", help="Where the library runs.")]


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
    seed: _Seed = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes.", show_default="one per core")
    ] = None,
    backend_name: _Backend = BackendName.numpy,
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
    raise typer.Exit(0 if report.ok else 1 if report.complete else _INTERRUPTED)


@app.command()
def laws() -> None:
    """List every law with its statement."""
    display.show_laws(display.new_console(), all_laws().values())


@app.command()
def check(
    subject: Annotated[
        str, typer.Argument(metavar="MODULE:NAME", help="The optimizer, such as torch.optim:Adam.")
    ],
    spec: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"{', '.join(RULES)}, or MODULE:NAME of a reference."),
    ] = None,
    variant: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A departure from torch's rule.")
    ] = None,
    assignments: _Assignments = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Check these dtypes.", show_default="float64, float32"),
    ] = None,
    refuses: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help=f"It may raise on: {', '.join(KINDS)}.")
    ] = None,
    large: Annotated[bool, typer.Option("--large", help="Go past 2³¹ elements.")] = False,
    schedules: Annotated[bool, typer.Option("--schedules", help="Vary the rate.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="Run only these checks.")
    ] = None,
    library: Annotated[
        str | None, typer.Option(metavar="NAME", help="numpy, cupy, torch or optax.")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="A torch device.")] = None,
    seed: _Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write.", show_default="under .majorant"),
    ] = None,
) -> None:
    """Check an optimizer of NumPy, CuPy, torch or optax."""
    console = display.new_console()
    _import_from_here()
    with _input_errors():
        checker, checks = prepared(
            subject,
            spec,
            variant=variant,
            options=_options(assignments),
            dtypes=dtype or DEFAULT_DTYPES,
            refuses=refuses or (),
            large=large,
            schedules=schedules,
            checks=only,
            library=library,
            device=device,
            seed=seed,
            out=out,
        )
        report = checker.report
        console.print(report.heading(), soft_wrap=True)
        with suppress(KeyboardInterrupt):
            for result in checker.run(checks):
                console.print(report.row(result), style=display.colour(result), soft_wrap=True)
    console.print(report.conclusion(), soft_wrap=True)
    raise typer.Exit(0 if report.ok else 1 if report.complete else _INTERRUPTED)


@app.command()
def replay(
    file: Annotated[Path, typer.Argument(help="A counterexample file.")],
    subject: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Run this, not the file's optimizer.")
    ] = None,
    spec: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Run this, not the file's reference.")
    ] = None,
    assignments: _Assignments = None,
    backend_name: _Backend = BackendName.numpy,
) -> None:
    """Evaluate a saved counterexample against the code as it is now."""
    console = display.new_console()
    with _input_errors():
        law_id, case = casefile.load(file)
        if law_id.startswith(saved.PREFIX):
            _import_from_here()
            options = _options(assignments)
            passed, text = replayed(*saved.restored(file, law_id, case, subject, spec, options))
            console.print(text, soft_wrap=True)
            raise typer.Exit(0 if passed else 1)
        if subject or spec or assignments:
            raise InputError("--subject, --spec and --set are for the files of `majorant check`")
        if (law := all_laws().get(law_id)) is None:
            raise InputError(f"{file} is for {law_id!r}, which `majorant laws` does not list")
        backend.use(backend_name)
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


def _import_from_here() -> None:
    """As `python -m` would, but without hiding an installed package."""
    sys.path.append(str(Path.cwd()))


def _options(assignments: list[str] | None) -> dict[str, Any]:
    """A value is a Python literal, `true` or `false`, or else text."""
    options: dict[str, Any] = {}
    for assignment in assignments or []:
        key, equals, text = assignment.partition("=")
        if not (equals and key.isidentifier()):
            raise InputError(f"--set takes KEY=VALUE, got {assignment!r}")
        try:
            options[key] = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            options[key] = {"true": True, "false": False}.get(text.lower(), text)
    return options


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
        display.new_console(stderr=True).print(display.printable(f"error: {error}"), soft_wrap=True)
        raise typer.Exit(2) from None

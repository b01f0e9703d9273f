"""`majorant verify` and `majorant laws`."""

import math
import os
import secrets
import shlex
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from majorant_verify import InputError
from majorant_verify.commands.common import Backend, BackendName, Seed, exit_with, interruptible

RUNS = Path("reports", "runs")


class ProfileName(StrEnum):
    quick = "quick"
    release = "release"
    deep = "deep"


def verify(
    law: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Check only these laws.")
    ] = None,
    profile: Annotated[ProfileName, typer.Option(help="How many cases.")] = ProfileName.release,
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="Search until this time is up.")
    ] = None,
    seed: Seed = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Worker processes.", show_default="one per core")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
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
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be a positive number, got {minutes:g}")
    if scheduler is not None and jobs:
        raise InputError("--jobs is for local processes; with --scheduler every worker is used")
    if scheduler is not None and not scheduler.strip():
        raise InputError("--scheduler needs an address, such as tcp://HOST:8786")
    until = time.time() + 60 * (minutes or math.inf)

    from majorant_verify.reporting import display
    from majorant_verify.reporting.report import Report
    from majorant_verify.subjects import backend
    from majorant_verify.verifying import api as verifying
    from majorant_verify.verifying import runner
    from majorant_verify.verifying.realdata import default_dataset, read_libsvm
    from majorant_verify.verifying.recording import Recording, Topic
    from majorant_verify.verifying.search import PROFILES
    from majorant_verify.workers import cluster, processes

    seed = secrets.randbelow(2**32) if seed is None else seed
    folder, large = out or RUNS / str(seed), backend_name == "cupy" and not law
    selected = verifying.matching("--law", law or ["*"])
    verifying.matching("--allow-skip", allow_skip or [], [verifying.LARGE.id])
    backend.use(backend_name)
    dataset = read_libsvm(data) if data else default_dataset()
    plan = runner.Plan(PROFILES[profile], seed, dataset, backend_name.value, until)

    options = [("--law", glob) for glob in law or []] + [("--profile", profile)]
    options += [("--allow-skip", glob) for glob in allow_skip or []]
    others = {"--minutes": minutes, "--seed": seed, "--backend": backend_name, "--data": data}
    options += [(name, str(value)) for name, value in others.items() if value is not None]
    rerun = shlex.join(["majorant", "verify", *(word for option in options for word in option)])

    report = Report(seed, profile, dataset.name, allow_skip or [])
    report.backend, report.minutes = backend_name, minutes
    topics = [*map(Topic.of, selected), *[verifying.LARGE] * large]
    recording, console = Recording(report, topics, folder, rerun), display.new_console()
    local = processes.started(jobs or os.cpu_count() or 1)
    try:
        with interruptible():
            with cluster.connected(scheduler) if scheduler else local as workers:
                display.show_start(console, report, dataset)
                if large:  # First, while the GPU's memory is free.
                    result, evidence = verifying.past_32_bits(seed, folder)
                    recording.add(result, evidence=evidence)
                    backend.release_memory()
                verifying.search(console, selected, plan, workers, recording)
            report.complete = True
    finally:
        recording.save()
    for entry in recording.entries():
        if entry.result and entry.evidence:
            statement = display.assuming(entry.statement, entry.hypotheses)
            display.show_evidence(
                console, entry.id, entry.result.verdict, statement, entry.evidence.text
            )
    display.show_summary(console, report, folder)
    exit_with(report.ok, report.complete)


def laws() -> None:
    """List every law with its statement."""
    from majorant_verify.law import all_laws
    from majorant_verify.reporting import display

    display.show_laws(display.new_console(), all_laws().values())

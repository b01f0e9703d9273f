"""`majorant verify` and `majorant laws`."""

import math
import os
import secrets
import shlex
import time
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from majorant_verify import InputError
from majorant_verify.commands.common import (
    Backend,
    BackendName,
    Seed,
    Timeout,
    exit_with,
    interruptible,
)
from majorant_verify.workers import TIMEOUT

RUNS = Path("reports", "runs")

_ENTRIES_PER_TIMEOUT = 1e6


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
    timeout: Timeout = TIMEOUT,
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
    from majorant_verify.reporting.publish import publish
    from majorant_verify.reporting.report import Report
    from majorant_verify.subjects import backend
    from majorant_verify.verifying import api as verifying
    from majorant_verify.verifying import runner
    from majorant_verify.verifying.realdata import default_dataset, read_libsvm
    from majorant_verify.verifying.search import PROFILES
    from majorant_verify.workers import cluster, processes

    seed = secrets.randbelow(2**32) if seed is None else seed
    selected = verifying.matching("--law", law or ["*"])
    skippable = verifying.matching("--allow-skip", allow_skip or [])
    backend.use(backend_name)
    dataset = read_libsvm(data) if data else default_dataset()
    plan = runner.Plan(PROFILES[profile], seed, dataset, backend_name.value, until)

    options = [("--law", glob) for glob in law or []] + [("--profile", profile)]
    options += [("--allow-skip", glob) for glob in allow_skip or []]
    others = {"--minutes": minutes, "--seed": seed, "--backend": backend_name, "--data": data}
    options += [(name, str(value)) for name, value in others.items() if value is not None]
    rerun = shlex.join(["majorant", "verify", *(word for option in options for word in option)])

    report = Report(
        subject=f"profile {profile}, {minutes:g} min" if minutes else f"profile {profile}",
        seed=seed,
        entries=[verifying.entry_for(each, each in skippable) for each in selected],
        rerun=rerun,
        folder=out or RUNS / str(seed),
    )
    report.facts = {"profile": profile, "minutes": minutes, "backend": backend_name}
    report.facts["data"] = dataset.name
    timeout *= max(dataset.X.nnz / _ENTRIES_PER_TIMEOUT, 1)
    alone = [each for each in selected if each.huge and backend_name == "cupy"]
    together, console = [each for each in selected if each not in alone], display.new_console()
    local = partial(processes.started, jobs or os.cpu_count() or 1)
    start = partial(cluster.connected, scheduler) if scheduler else local
    publish(report)
    try:
        with interruptible():
            with start(timeout, report.printed) as workers:
                display.show_start(console, report, dataset)
                for each in alone:  # The end of its worker frees the GPU's memory.
                    with processes.started(1, timeout, report.printed) as own:
                        once = replace(plan, until=math.inf)
                        verifying.search(console, [each], once, own, report)
                verifying.search(console, together, plan, workers, report)
            report.complete = True
    finally:
        publish(report)
    display.show_summary(console, report)
    exit_with(report.ok, report.complete)


def laws() -> None:
    """List every law with its statement."""
    from majorant_verify.law import all_laws
    from majorant_verify.reporting import display

    display.show_laws(display.new_console(), all_laws().values())

"""`majorant audit`."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from majorant_verify.auditing import defaults
from majorant_verify.commands.common import (
    Assignments,
    Device,
    Library,
    Seed,
    exit_with,
    import_from_here,
    parse_options,
)
from majorant_verify.reporting.text import printable

AUDITS = Path(".majorant", "audits")


def audit(
    subject: Annotated[
        str, typer.Argument(metavar="MODULE:NAME", help="The optimizer, as for `majorant check`.")
    ],
    data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A LIBSVM file.", show_default="breast cancer data"),
    ] = None,
    assignments: Assignments = None,
    lr: Annotated[
        float | None, typer.Option(help="The constant rate.", show_default="the optimizer's own")
    ] = None,
    steps: Annotated[int, typer.Option(help="Steps in a run.")] = defaults.STEPS,
    runs: Annotated[int, typer.Option(help="Independent runs.")] = defaults.RUNS,
    batch: Annotated[int, typer.Option(help="Rows in a step.")] = defaults.BATCH,
    features: Annotated[
        int | None,
        typer.Option(
            help="Keep at most this many features.",
            show_default=f"{defaults.FEATURES}; {defaults.MATRIX_FEATURES} for a matrix method",
        ),
    ] = None,
    library: Library = None,
    device: Device = None,
    seed: Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write.", show_default=".majorant/audits/SEED"),
    ] = None,
) -> None:
    """Ask whether the theory says that an optimizer converges on real data."""
    from majorant_verify.auditing import api
    from majorant_verify.reporting import display

    seed = secrets.randbelow(2**32) if seed is None else seed
    folder = out or AUDITS / str(seed)
    import_from_here()
    result = api.audit(
        subject,
        data,
        options=parse_options(assignments),
        lr=lr,
        steps=steps,
        runs=runs,
        batch=batch,
        features=features,
        library=library,
        device=device,
        seed=seed,
        out=folder,
    )
    console = display.new_console()
    schedule = f"; refined schedule: {folder / 'schedule.txt'}" if result.schedule else ""
    for line in [*str(result).split("\n"), f"Page: {folder / 'audit.html'}{schedule}"]:
        console.print(printable(line), soft_wrap=True)
    exit_with(result.ok, complete=True)

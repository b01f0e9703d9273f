"""`majorant check`."""

from pathlib import Path
from typing import Annotated

import typer

from majorant_verify.commands.common import (
    Assignments,
    Device,
    Library,
    Seed,
    Timeout,
    exit_with,
    import_from_here,
    interruptible,
    parse_options,
)
from majorant_verify.workers import TIMEOUT

# Spelled out, since its module takes long to import. A test keeps them the same.
_KINDS = "empty, 0-d, length-one, non-matrix, non-contiguous, zero-lr, zero-decay"


def check(
    subject: Annotated[
        str, typer.Argument(metavar="MODULE:NAME", help="The optimizer, such as torch.optim:Adam.")
    ],
    spec: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A rule, such as adam, or MODULE:NAME of a reference."),
    ] = None,
    variant: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A departure from torch's rule.")
    ] = None,
    assignments: Assignments = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Check these dtypes.", show_default="float64, float32"),
    ] = None,
    refuses: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help=f"It may raise on: {_KINDS}.")
    ] = None,
    large: Annotated[bool, typer.Option("--large", help="Go past 2³¹ elements.")] = False,
    schedules: Annotated[bool, typer.Option("--schedules", help="Vary the rate.")] = False,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHECK", help="Run only these checks.")
    ] = None,
    library: Library = None,
    device: Device = None,
    timeout: Timeout = TIMEOUT,
    seed: Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write.", show_default="under .majorant"),
    ] = None,
) -> None:
    """Check an optimizer of NumPy, CuPy, torch or optax."""
    from majorant_verify.checking.api import prepared
    from majorant_verify.checking.trial import DEFAULT_DTYPES
    from majorant_verify.reporting import display

    console = display.new_console()
    import_from_here()
    checker, checks = prepared(
        subject,
        spec,
        variant=variant,
        options=parse_options(assignments),
        dtypes=dtype or DEFAULT_DTYPES,
        refuses=refuses or (),
        large=large,
        schedules=schedules,
        checks=only,
        library=library,
        device=device,
        timeout=timeout,
        seed=seed,
        out=out,
    )
    report = checker.report
    console.print(report.heading(), soft_wrap=True)
    with interruptible():
        for result in checker.run(checks):
            console.print(report.row(result), style=display.colour(result), soft_wrap=True)
    console.print(report.conclusion(), soft_wrap=True)
    exit_with(report.ok, report.complete)

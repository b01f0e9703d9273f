"""`majorant bench`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from majorant_verify import InputError
from majorant_verify.commands.common import (
    Assignments,
    Library,
    Seed,
    exit_with,
    import_from_here,
    interruptible,
    parse_options,
)

_SIZES = "small, large, many, or your tensors, as in 1e6 or '12*768x3072,768'."


def bench(
    subject: Annotated[
        str, typer.Argument(metavar="MODULE:NAME", help="The optimizer, such as torch.optim:Adam.")
    ],
    spec: Annotated[str, typer.Option(metavar="NAME", help="The rule to hold it to, as in check.")],
    variant: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A departure from torch's rule.")
    ] = None,
    assignments: Assignments = None,
    library: Library = None,
    refuses: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Input that it may raise on.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="MODULE:NAME", help="The peer.", show_default="the installed ones"),
    ] = None,
    against_set: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An argument of the peer.")
    ] = None,
    against_variant: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="The peer's variant.")
    ] = None,
    against_library: Annotated[
        str | None, typer.Option(metavar="NAME", help="The peer's library.")
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="TENSORS", help=_SIZES, show_default="small, large, many"),
    ] = None,
    dtype: Annotated[str, typer.Option(metavar="NAME", help="Of the tensors.")] = "float32",
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="cpu or cuda.", show_default="cpu")
    ] = None,
    turns: Annotated[int, typer.Option(help="How often each code is timed.")] = 15,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Fail if slower than this bench.json.")
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0, metavar="PERCENT", help="How much slower it may be.")
    ] = 10,
    seed: Seed = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write.", show_default="under .majorant"),
    ] = None,
) -> None:
    """Check an optimizer's step, then time it beside its peers."""
    from majorant_verify.benching.api import Bench
    from majorant_verify.benching.codes import Peer
    from majorant_verify.reporting import display

    if against is None and (against_set or against_variant or against_library):
        raise InputError("the options of a peer need --against MODULE:NAME")
    show = partial(display.new_console().print, soft_wrap=True)
    import_from_here()
    peer = Peer(against, parse_options(against_set), against_library, against_variant)
    run = Bench(
        subject,
        spec,
        options=parse_options(assignments),
        variant=variant,
        refuses=refuses or (),
        library=library,
        against=None if against is None else peer,
        sizes=size or None,
        dtype=dtype,
        device=device,
        turns=turns,
        baseline=baseline,
        threshold=threshold / 100,
        seed=seed,
        out=out,
    )
    show(run.report.heading())
    with interruptible():
        run.run(show)
    show(run.report.conclusion())
    exit_with(run.report.ok, run.report.complete)

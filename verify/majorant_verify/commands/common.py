"""The options and the error handling that the subcommands share."""

import argparse
import ast
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from majorant_verify import InputError
from majorant_verify.reporting.text import printable

INTERRUPTED = 130


def _positive(seconds: float) -> float:
    if not seconds > 0:
        raise InputError(f"--timeout must be a positive number of seconds, got {seconds:g}")
    return seconds


Seed = Annotated[int | None, typer.Option(min=0, help="Repeat an earlier run.")]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", callback=_positive, help="When a call counts as a hang.")
]
Library = Annotated[str | None, typer.Option(metavar="NAME", help="numpy, cupy, torch or optax.")]
Device = Annotated[str | None, typer.Option(metavar="NAME", help="A torch device.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="An argument of the optimizer."),
]


class BackendName(StrEnum):
    numpy = "numpy"
    cupy = "cupy"


Backend = Annotated[BackendName, typer.Option("--backend", help="Where the library runs.")]


def import_from_here() -> None:
    """As `python -m` would, but without hiding an installed package."""
    sys.path.append(str(Path.cwd()))


def named_folder(arguments: list[str], by_seed: Path | None) -> Path | None:
    """The folder that a command line names, whatever else is wrong with it."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--out", "--seed"):
        parser.add_argument(option, nargs="?")
    given, _ = parser.parse_known_args(arguments)
    if given.out is not None:
        return Path(given.out)
    if by_seed and given.seed and given.seed.isdecimal():
        return by_seed / str(int(given.seed))
    return None


def parse_options(assignments: list[str] | None) -> dict[str, Any]:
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


def exit_with(ok: bool, complete: bool) -> NoReturn:
    raise typer.Exit(0 if ok else 1 if complete else INTERRUPTED)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C ends the block, and so does the SIGTERM with which CI cancels a job."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def input_errors() -> Iterator[None]:
    """`app.py` puts this around every subcommand."""
    try:
        yield
    except (InputError, typer.TyperException) as error:
        cause = str(error) if isinstance(error, InputError) else error.format_message()
        line = " ".join(part.strip() for part in cause.splitlines())
        typer.echo(printable(f"error: {line}"), err=True)
        raise typer.Exit(2) from None

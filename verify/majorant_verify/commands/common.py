"""The options and the error handling that the subcommands share."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from majorant_verify import display
from majorant_verify.errors import InputError
from majorant_verify.text import printable

INTERRUPTED = 130

Seed = Annotated[int | None, typer.Option(min=0, help="Repeat an earlier run.")]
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


@contextmanager
def input_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        display.new_console(stderr=True).print(printable(f"error: {error}"), soft_wrap=True)
        raise typer.Exit(2) from None

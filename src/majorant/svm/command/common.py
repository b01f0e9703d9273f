"""The options and the messages that `train` and `predict` share."""

import csv
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from majorant._output import printable
from majorant.svm.files.layout import Quotes, Spellings
from majorant.svm.files.text import STANDARD_INPUT


class Mark(StrEnum):
    point = "."
    comma = ","


Data = Annotated[
    Path, typer.Argument(help="A LIBSVM or CSV file: plain, .gz, .bz2 or .xz. - is standard input.")
]
Label = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Read CSV, with the labels in this column.")
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A CSV column that is no feature.")
]
Header = Annotated[
    bool | None,
    typer.Option("--header/--no-header", help="Without one, columns are numbered from 1."),
]
Decimal = Annotated[Mark | None, typer.Option(help="The decimal mark of a CSV file.")]
Quoting = Annotated[Quotes | None, typer.Option(help="What a doubtful quote in a CSV file is.")]
Spelling = Annotated[
    Spellings | None, typer.Option(help="For labels such as Yes and yes, or 3.1 and 3.10.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="If DATA is in neither Unicode nor cp1252.")
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]


def source(path: Path) -> Path:
    return STANDARD_INPUT if str(path) == "-" else path


def destination(path: Path | None) -> Path | None:
    return Path("/dev/stdout") if str(path) == "-" else path


def as_csv(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue()


@contextmanager
def reporting(quiet: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows progress, and turn warnings and refusals into plain lines."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield lambda message: None if quiet else typer.echo(printable(message), err=True)
    except (ValueError, ArithmeticError, MemoryError) as error:
        typer.echo(f"Error: {_as_options(str(error)) or 'out of memory'}", err=True)
        raise typer.Exit(2) from None
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        typer.echo(f"Warning: {_as_options(message)}", err=True)


def _as_options(message: str) -> str:
    """The estimator's remedies, in the words of the command."""
    for old, new in [
        ("set class_weight='balanced'", "pass --class-weight balanced"),
        ("fit_intercept=False", "--no-intercept"),
        ("raise max_", "raise --max-"),
    ]:
        message = message.replace(old, new)
    return message

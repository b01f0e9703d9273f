"""`majorant-svm predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from majorant._checks import Array
from majorant._output import descriptor_of
from majorant.svm.command.common import (
    Data,
    Decimal,
    Encoding,
    Header,
    Ignore,
    Label,
    Quiet,
    Quoting,
    Spelling,
    as_csv,
    destination,
    reporting,
    source,
)
from majorant.svm.files import labels
from majorant.svm.files.data import read_data
from majorant.svm.files.layout import Options
from majorant.svm.files.modelfile import read_model
from majorant.svm.files.output import require_writable, write_texts
from majorant.svm.files.text import FileError


def predict(
    data: Data,
    model: Annotated[Path, typer.Argument(help="A file that `train` wrote.")],
    output: Annotated[
        Path | None, typer.Argument(help="Where to write.", show_default="standard output")
    ] = None,
    decision_values: Annotated[
        bool, typer.Option("--decision-values", help="Write CSV, with the scores after the label.")
    ] = False,
    index_base: Annotated[
        int | None,
        typer.Option(min=0, max=1, help="The first LIBSVM index.", show_default="as in training"),
    ] = None,
    label: Label = None,
    ignore: Ignore = None,
    spellings: Spelling = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quoting = None,
    encoding: Encoding = None,
    quiet: Quiet = False,
) -> None:
    """Write a label for each row of DATA, and report the accuracy if it has labels."""
    data, output = source(data), destination(output)
    with reporting(quiet) as progress:
        if output:
            require_writable(output, data, model)
        saved = read_model(model)
        layout, classes = saved.layout, saved.classes
        if label is not None and layout.label is None:
            raise FileError(f"{model} was trained on a LIBSVM file, and has no names of columns")
        if index_base is not None:
            layout = replace(layout, index_base=index_base)
        progress(f"Reading {data}")
        options = Options(label, ignore or (), (), header, decimal, quotes, encoding, classes)
        X, y, _, _ = read_data(data, layout, options)
        if label is not None and (y == "").all():
            raise FileError(f"{data} has no labels in a column named {label!r}")
        progress(f"Predicting {X.shape[0]} rows")
        predicted = saved.labels(scores := saved.scores(X))
        if decision_values:
            names = ["label", *classes[-scores.shape[1] :]]
            text = as_csv(names, zip(predicted, *scores.T.tolist(), strict=True))
        else:
            text = "\n".join(predicted) + "\n"
        if output:
            write_texts({output: text})
    if not output:
        typer.echo(text.encode(), nl=False)  # In UTF-8 as in OUTPUT, whatever the locale.
    if accuracy := _accuracy(predicted, y, classes, spellings or layout.habits.spellings):
        typer.echo(accuracy, err=not output or descriptor_of(output) == 1)


def _accuracy(predicted: Array, given: Array, classes: list[str], spellings: str | None) -> str:
    """Over the rows that have a label. Empty if none has."""
    truth = labels.encoded(given, classes, spellings)
    unknown = [label for label in given[truth < 0] if label and not labels.seems_missing(label)]
    if not (count := np.count_nonzero(truth >= 0) + len(unknown)):
        return ""
    right = np.count_nonzero(labels.encoded(predicted, classes, spellings) == truth)
    summary = f"Accuracy = {right / count:.2%} ({right}/{count})"
    if count < len(given):
        summary += f"; {len(given) - count} rows have no label"
    if unknown:
        summary += (
            f"; {len(unknown)} rows have a label that the model lacks, such as {unknown[0]!r}"
        )
        if labels.likeness(unknown[0]) in map(labels.likeness, classes):
            summary += " (pass --spellings merge if only the spelling differs)"
    return summary

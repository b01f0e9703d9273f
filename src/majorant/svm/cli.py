"""The `majorant-svm` command. It exits with 0, or with 2 for a wrong call or a bad file."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console

from majorant._checks import Array
from majorant._command import OneLineErrors
from majorant._output import descriptor_of
from majorant.svm.estimators import TruncatedSVC
from majorant.svm.files import labels
from majorant.svm.files.classes import training_classes
from majorant.svm.files.data import read_data
from majorant.svm.files.layout import Habits, Layout, Options, Quotes, Spellings
from majorant.svm.files.model import fit_model
from majorant.svm.files.modelfile import read_model, write_model
from majorant.svm.files.output import require_writable, write_texts
from majorant.svm.files.text import FileError
from majorant.svm.truncation import Stage

app = typer.Typer(
    cls=OneLineErrors,
    help="Train a truncated-hinge SVM, and predict with it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


class Method(StrEnum):
    mm = "mm"
    cccp = "cccp"


class KernelName(StrEnum):
    linear = "linear"
    rbf = "rbf"
    poly = "poly"
    sigmoid = "sigmoid"


class Balance(StrEnum):
    balanced = "balanced"


class Mark(StrEnum):
    point = "."
    comma = ","


Data = Annotated[Path, typer.Argument(help="A LIBSVM or CSV file: plain, .gz, .bz2 or .xz.")]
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


@app.command()
def train(
    data: Data,
    model: Annotated[Path, typer.Argument(help="The model file to write.")],
    cost: Annotated[float, typer.Option("-c", "--cost", help="The cost C.")] = 1.0,
    delta: Annotated[float, typer.Option(help="A margin below this marks an outlier.")] = -1.0,
    method: Annotated[Method, typer.Option(help="The surrogate of a stage.")] = Method.mm,
    class_weight: Annotated[
        Balance | None, typer.Option(help="Give every class the same total weight.")
    ] = None,
    kernel: Annotated[KernelName, typer.Option(help="As in LIBSVM.")] = KernelName.linear,
    gamma: Annotated[
        float | None, typer.Option(help="For a kernel.", show_default="1/(features × variance)")
    ] = None,
    degree: Annotated[int, typer.Option(help="For poly.")] = 3,
    coef0: Annotated[float, typer.Option(help="For poly and sigmoid.")] = 0.0,
    tol: Annotated[float, typer.Option(help="The relative duality gap of a stage.")] = 1e-8,
    max_iter: Annotated[int, typer.Option(help="The limit on a stage's steps.")] = 5000,
    max_stages: Annotated[int, typer.Option(help="The limit on the stages.")] = 1000,
    exact_stages: Annotated[
        bool, typer.Option("--exact-stages", help="Solve every stage to the tolerance.")
    ] = False,
    index_base: Annotated[int, typer.Option(min=0, max=1, help="The first LIBSVM index.")] = 1,
    label: Label = None,
    ignore: Ignore = None,
    drop_label: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Leave out the rows with this label.")
    ] = None,
    keep_label: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="This label, such as NA, is a class.")
    ] = None,
    spellings: Spelling = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quoting = None,
    encoding: Encoding = None,
    quiet: Quiet = False,
) -> None:
    """Fit a model to DATA, and save it as MODEL."""
    estimator = TruncatedSVC(
        cost,
        delta=delta,
        method=method.value,
        class_weight=class_weight and class_weight.value,
        kernel=kernel.value,
        gamma="scale" if gamma is None else gamma,
        degree=degree,
        coef0=coef0,
        tol=tol,
        max_iter=max_iter,
        max_stages=max_stages,
        exact_stages=exact_stages,
    )
    layout = Layout(index_base, label, habits=Habits(spellings=spellings))
    options = Options(label, ignore or (), drop_label or (), header, decimal, quotes, encoding)
    with _reporting(quiet) as progress:
        require_writable(model, data)
        progress(f"Reading {data}")
        rows = read_data(data, layout, options)
        classes, (count, width) = training_classes(rows, data, keep_label or ()), rows.X.shape
        progress(f"{count} rows, {width} features, {len(classes)} classes")
        write_model(model, fit_model(estimator, rows, classes, _stage_lines(classes, progress)))
    typer.echo(
        f"Saved {model}: F = {estimator.objective_:.10g}, {estimator.n_iter_} stages, "
        f"{len(estimator.support_)} support vectors, {len(estimator.outliers_)} outliers",
        err=descriptor_of(model) == 1,
    )


@app.command()
def predict(
    data: Data,
    model: Annotated[Path, typer.Argument(help="A file that `train` wrote.")],
    output: Annotated[
        Path | None, typer.Argument(help="Where to write.", show_default="standard output")
    ] = None,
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
    with _reporting(quiet) as progress:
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
        predicted = saved.predict(X)
        text = "\n".join(predicted) + "\n"
        if output:
            write_texts({output: text})
    if not output:
        typer.echo(text.encode(), nl=False)  # In UTF-8 as in OUTPUT, whatever the locale.
    if accuracy := _accuracy(predicted, y, classes, spellings or layout.habits.spellings):
        typer.echo(accuracy, err=not output)


@contextmanager
def _reporting(quiet: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows progress, and turn warnings and refusals into plain lines."""
    console = Console(stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False)
    try:
        with warnings.catch_warnings(record=True) as caught, console.status("Working"):
            warnings.simplefilter("always", UserWarning)
            yield lambda message: console.print(message, soft_wrap=True)
    except (ValueError, ArithmeticError, MemoryError) as error:
        typer.echo(f"Error: {_as_options(str(error)) or 'out of memory'}", err=True)
        raise typer.Exit(2) from None
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        typer.echo(f"Warning: {_as_options(message)}", err=True)


def _as_options(message: str) -> str:
    """The estimator's remedies, in the words of the command."""
    for old, new in [
        ("set class_weight='balanced'", "pass --class-weight balanced"),
        (", or wrap the estimator in sklearn.multiclass.OneVsOneClassifier", " or try a kernel"),
        ("raise max_", "raise --max-"),
    ]:
        message = message.replace(old, new)
    return message


def _stage_lines(classes: list[str], progress: Callable[[str], None]) -> Callable[[Stage], None]:
    stages = [0] * len(classes)

    def on_stage(stage: Stage) -> None:
        stages[stage.problem] += 1
        name = f"Class {classes[stage.problem]}, stage" if len(classes) > 2 else "Stage"
        progress(
            f"{name} {stages[stage.problem]}: F = {stage.objective:.10g}, "
            f"{np.count_nonzero(stage.outliers)} outliers, gap {stage.solution.gap:.1e}"
        )

    return on_stage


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


if __name__ == "__main__":
    app(prog_name="majorant-svm")

"""The `majorant-svm` command. It exits with 0, or with 2 for a wrong call or a bad file."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NoReturn

import numpy as np
import typer
from rich.console import Console
from typer.core import TyperGroup

from majorant._checks import Array
from majorant.svm.estimators import TruncatedSVC
from majorant.svm.files import labels
from majorant.svm.files.data import Layout, read_data, training_classes
from majorant.svm.files.model import fit_model
from majorant.svm.files.modelfile import read_model, write_model
from majorant.svm.files.text import FileError, replacing
from majorant.svm.truncation import Stage


class _OneLineErrors(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(*arguments, **options))
        except typer.TyperException as error:
            if cause := " ".join(error.format_message().split()):  # Otherwise it showed the help.
                typer.echo(f"Error: {cause}", err=True)
            sys.exit(2)


app = typer.Typer(
    cls=_OneLineErrors,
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
Decimal = Annotated[Mark, typer.Option(help="The decimal mark of a CSV file.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]


@app.command()
def train(
    data: Data,
    model: Annotated[Path, typer.Argument(help="The model file to write.")],
    cost: Annotated[float, typer.Option("-c", "--cost", help="The cost C.")] = 1.0,
    delta: Annotated[float, typer.Option(help="A margin below this marks an outlier.")] = 0.0,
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
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A CSV column that is no feature.")
    ] = None,
    decimal: Decimal = Mark.point,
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
    with _reporting(quiet) as progress:
        _refuse_to_overwrite(model, data)
        # Opened first, so that a wrong path shows before the training and not after it.
        with replacing(model) as file:
            progress(f"Reading {data}")
            rows = read_data(data, Layout(index_base, label), decimal.value, ignore or [])
            classes, (count, width) = training_classes(rows.labels, data), rows.X.shape
            progress(f"{count} rows, {width} features, {len(classes)} classes")
            write_model(file, fit_model(estimator, rows, classes, _stage_lines(classes, progress)))
    typer.echo(
        f"Saved {model}: F = {estimator.objective_:.10g}, {estimator.n_iter_} stages, "
        f"{len(estimator.support_)} support vectors, {len(estimator.outliers_)} outliers"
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
    decimal: Decimal = Mark.point,
    quiet: Quiet = False,
) -> None:
    """Write a label for each row of DATA, and report the accuracy if it has labels."""
    with _reporting(quiet) as progress:
        if output:
            _refuse_to_overwrite(output, data, model)
        saved = read_model(model)
        layout = saved.layout
        if label is not None and layout.label is None:
            raise FileError(f"{model} was trained on a LIBSVM file, and has no names of columns")
        base = layout.index_base if index_base is None else index_base
        progress(f"Reading {data}")
        layout = Layout(base, label or layout.label, layout.features)
        X, y, _ = read_data(data, layout, decimal.value)
        given = y != ""
        if label is not None and not given.any():
            raise FileError(f"{data} has no labels in a column named {label!r}")
        progress(f"Predicting {X.shape[0]} rows")
        predicted = saved.predict(X)
        if output:
            with replacing(output) as file:
                file.write("\n".join(predicted) + "\n")
    if not output:
        typer.echo("\n".join(predicted))
    if given.any():
        typer.echo(_accuracy(predicted[given], y[given], saved.classes), err=not output)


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


def _refuse_to_overwrite(target: Path, *inputs: Path) -> None:
    if target.is_file() and any(path.exists() and target.samefile(path) for path in inputs):
        raise FileError(f"{target} is also an input; choose another name to write to")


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


def _accuracy(predicted: Array, given: Array, classes: list[str]) -> str:
    truth = labels.encoded(given, classes)
    right = np.count_nonzero(labels.encoded(predicted, classes) == truth)
    summary = f"Accuracy = {right / len(given):.2%} ({right}/{len(given)})"
    if len(unknown := given[truth < 0]):
        summary += f"; {len(unknown)} rows have a label that the model lacks, such as {unknown[0]}"
    return summary


if __name__ == "__main__":
    app(prog_name="majorant-svm")

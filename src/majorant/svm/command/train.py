"""`majorant-svm train`."""

import itertools
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from typer.core import TyperCommand

from majorant._checks import Array
from majorant._output import descriptor_of
from majorant.svm import training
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
from majorant.svm.command.validation import DELTAS, Trial, best_trial, rising_costs
from majorant.svm.files import labels
from majorant.svm.files.classes import training_classes
from majorant.svm.files.data import read_data
from majorant.svm.files.layout import Habits, Layout, Options
from majorant.svm.files.model import Model, Task, fit_model
from majorant.svm.files.modelfile import model_text
from majorant.svm.files.output import require_writable, write_texts
from majorant.svm.targets import ClassWeight
from majorant.svm.truncation import Stage

_FOLDS, _DEFAULTS = 5, training.Options()


class Method(StrEnum):
    mm = "mm"
    cccp = "cccp"


class KernelName(StrEnum):
    linear = "linear"
    rbf = "rbf"
    poly = "poly"
    sigmoid = "sigmoid"


class Init(StrEnum):
    robust = "robust"
    hinge = "hinge"


class TakingLiblinearFlags(TyperCommand):
    """Reads those of LIBLINEAR's flags that are no plain options as our own."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        valued = {name for p in self.params if not getattr(p, "is_flag", True) for name in p.opts}
        ours, words = list[str](), iter(arguments)
        for word in words:
            if word == "--" or word in valued:
                ours += [word, *(words if word == "--" else itertools.islice(words, 1))]
            elif word in ("-s", "-B", "-e") or re.fullmatch("-w[^=]+", word):
                ours += _translated(word, next(words, ""))
            else:
                ours.append(word)
        return super().parse_args(context, ours)


def _translated(flag: str, value: str) -> list[str]:
    if flag == "-e":
        raise typer.BadParameter("LIBLINEAR's -e is no duality gap; use --tol")
    if flag == "-s":
        if value != "3":
            raise typer.BadParameter("of LIBLINEAR's solvers, only -s 3, the hinge, is here")
        return ["--hinge"]
    if flag == "-B":
        return ["--intercept" if _number(value, flag) > 0 else "--no-intercept"]
    return [f"--class-weight={flag[2:]}={value}"]


def train(
    data: Data,
    model: Annotated[
        Path | None, typer.Argument(help="The model file to write. -v and -C need none.")
    ] = None,
    cost: Annotated[
        list[float] | None,
        typer.Option("-c", "--cost", help="C. Of several, the best is taken.", show_default="1"),
    ] = None,
    delta: Annotated[
        list[float] | None,
        typer.Option(help="A margin below this marks an outlier. As -c.", show_default="-1"),
    ] = None,
    distrusted: Annotated[
        Path | None, typer.Option(metavar="FILE", help="List the outliers as CSV, worst first.")
    ] = None,
    folds: Annotated[
        int | None, typer.Option("-v", "--folds", min=2, help="Cross-validate with so many folds.")
    ] = None,
    search: Annotated[
        bool, typer.Option("-C", "--search", help="Choose C and δ by cross-validation.")
    ] = False,
    scale: Annotated[
        bool, typer.Option("--scale", help="Give each feature a range of 1, here and in predict.")
    ] = False,
    class_weight: Annotated[
        list[str] | None,
        typer.Option("-w", "--class-weight", metavar="LABEL=WEIGHT", help="Or 'balanced'."),
    ] = None,
    hinge: Annotated[
        bool, typer.Option("--hinge", help="The plain SVM, with no outliers.")
    ] = False,
    intercept: Annotated[bool, typer.Option(help="Fit an intercept.")] = True,
    init: Annotated[Init, typer.Option(help="Where the stages start.")] = Init.robust,
    method: Annotated[Method, typer.Option(help="The surrogate of a stage.")] = Method.mm,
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
    data, model, distrusted = source(data), destination(model), destination(distrusted)
    costs = cost or [_DEFAULTS.C]
    deltas: list[float | None] = [*delta] if delta else [None if hinge else _DEFAULTS.delta]
    validating = folds or search or len(costs) * len(deltas) > 1
    outputs = [path for path in (model, distrusted) if path]
    if not (outputs or validating):
        raise typer.BadParameter("give a MODEL to write, or -v to cross-validate")
    if hinge and (delta or distrusted):
        raise typer.BadParameter("--hinge has no outliers, so it takes no --delta or --distrusted")
    if model and distrusted and model.resolve() == distrusted.resolve():
        raise typer.BadParameter("MODEL and --distrusted are the same file")
    aside = any(descriptor_of(path) == 1 for path in outputs)
    with reporting(quiet) as progress:
        options = training.Options(
            init=init.value,
            method=method.value,
            fit_intercept=intercept,
            kernel=kernel.value,
            gamma="scale" if gamma is None else gamma,
            degree=degree,
            coef0=coef0,
            tol=tol,
            max_iter=max_iter,
            max_stages=max_stages,
            exact_stages=exact_stages,
        )
        _grid(options, costs, deltas)  # Refuses a wrong value before the file is read.
        for path in outputs:
            require_writable(path, data)
        progress(f"Reading {data}")
        rows = read_data(
            data,
            Layout(index_base, label, habits=Habits(spellings=spellings)),
            Options(label, ignore or (), drop_label or (), header, decimal, quotes, encoding),
        )
        classes, (count, width) = training_classes(rows, data, keep_label or ()), rows.X.shape
        progress(f"{count} rows, {width} features, {len(classes)} classes")
        codes = labels.encoded(rows.labels, classes, spellings)
        task = Task(rows.X, codes, classes, rows.layout, scale)
        options = replace(options, class_weight=_weights(class_weight or [], classes, spellings))

        if widening := search and len(costs) == 1:
            costs = rising_costs(task, options, cost[0] if cost else None)
        grid = _grid(options, costs, DELTAS if search and not (delta or hinge) else deltas)
        options = grid[0][0]
        if validating:
            best = best_trial(
                task, grid, folds or _FOLDS, lambda t: progress(_line(t, count)), not widening
            )
            options = best.options
            typer.echo(f"Cross-validation: {_line(best, count)}", err=aside)
        if not outputs:
            return
        fitted, trained = fit_model(task, options, _stage_lines(progress))
        texts = {model: model_text(fitted)} if model else {}
        if distrusted:
            texts[distrusted] = _distrusted(fitted, trained, task, rows.labels, rows.lines)
        write_texts(texts)
        for message in filter(None, [*trained.unconverged, trained.collapse]):
            warnings.warn(message, stacklevel=1)
    stages = "" if hinge else f"{trained.n_iter} stages, "
    outliers = "" if hinge else f", {len(trained.outliers)} outliers"
    typer.echo(
        f"Saved {' and '.join(map(str, outputs))}: F = {trained.objective:.10g}, {stages}"
        f"{len(trained.support)} support vectors{outliers}",
        err=aside,
    )


def _grid(
    options: training.Options, costs: Sequence[float], deltas: Sequence[float | None]
) -> list[list[training.Options]]:
    return [[replace(options, C=C, delta=delta) for delta in deltas] for C in costs]


def _weights(given: list[str], classes: list[str], spellings: str | None) -> ClassWeight:
    if set(given) <= {"balanced"}:
        return "balanced" if given else None
    weights = dict.fromkeys(classes, 1.0)
    for text in given:
        label, equals, weight = text.rpartition("=")
        if not equals:
            raise ValueError(f"--class-weight takes LABEL=WEIGHT, or balanced alone, got {text!r}")
        if (code := labels.encoded(np.array([label], object), classes, spellings)[0]) < 0:
            raise ValueError(f"--class-weight names {label!r}, but the classes are {classes}")
        weights[classes[code]] = _number(weight, "--class-weight")
    return weights


def _number(text: str, option: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise typer.BadParameter(f"{option} needs a number, got {text!r}") from None


def _line(trial: Trial, rows: int) -> str:
    delta = "" if trial.options.delta is None else f" --delta {trial.options.delta:g}"
    accuracy = f"Accuracy = {trial.right / rows:.2%} ({trial.right}/{rows})"
    return f"{accuracy} with -c {trial.options.C!r}{delta}"


def _stage_lines(progress: Callable[[str], None]) -> Callable[[Stage], None]:
    numbers = itertools.count(1)

    def on_stage(stage: Stage) -> None:
        if not stage.problem:
            outliers = np.count_nonzero(stage.outliers)
            progress(f"Stage {next(numbers)}: F = {stage.objective:.10g}, {outliers} outliers")

    return on_stage


def _distrusted(
    model: Model, trained: training.Trained, task: Task, given: Array, lines: Array
) -> str:
    rows = trained.outliers[np.argsort(trained.outlier_margins, kind="stable")]
    predicted = model.labels(model.scores(task.X[rows])) if len(rows) else rows
    margins = (f"{margin:.6g}" for margin in np.sort(trained.outlier_margins))
    columns = lines[rows], given[rows], predicted, margins
    return as_csv(["line", "label", "predicted", "margin"], zip(*columns, strict=True))

"""Repeats the experiment of Yuan and Zhou's MM-SVM paper, with label noise, kernels and streams."""

import os
import platform
import sys
import warnings
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter
from typing import Annotated

import numpy as np
import typer
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.svm import SVC, LinearSVC

import robustness
import svm_sets
from majorant.svm import HingeSVC, StreamingSVC, TruncatedSVC
from majorant.svm.files.text import FileError

ROOT = Path(__file__).parents[1]
WITHOUT_TEST_SET = "covtype.scale"
NOISE_ROWS, KERNEL_NOISE_ROWS, KERNEL_ROWS, CHUNK_ROWS = 20_000, 2000, 10_000, 1000
METHODS = {"CCCP": "cccp", "MM-SVM": "mm"}

# The paper starts from the plain SVM, and solves every stage.
exact = partial(TruncatedSVC, delta=0, init="hinge", exact_stages=True)


def timed(work, *arguments):
    """The result and its time: the best of up to five calls that start within a second."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = perf_counter()
        result = work(*arguments)
        times.append(perf_counter() - start)
    return result, min(times)


def accuracy(model, X, y):
    predicted = model.predict(X)
    return f"{np.mean(predicted == y):.2%}" + (" (constant)" if np.ptp(predicted) == 0 else "")


def sample(X, y, rows):
    """That many random rows, and the others."""
    order = np.random.default_rng(0).permutation(len(y))
    return [(X[part], y[part]) for part in (order[:rows], order[rows:])]


def linear_rows(sets, histories):
    yield "data", "method", "support vectors", "seconds", "stages", "F", "accuracy"
    for name, ((X, y), test) in sets.items():
        plain, seconds = timed(HingeSVC().fit, X, y)
        losses = np.clip(1 - y * plain.decision_function(X), 0, 1)
        fits = [("plain SVM", plain, seconds, [(plain.coef_**2).sum() / 2 + losses.sum()])]
        for label, method in METHODS.items():
            model, seconds = timed(exact(method=method).fit, X, y)
            fits.append((label, model, seconds, model.history_))
            histories.setdefault(name, {})[label] = model.history_
        for label, model, seconds, history in fits:
            counts = (f"{len(model.support_):,}", f"{seconds:.3g}", len(history))
            score = accuracy(model, *test) if test else f"{accuracy(model, X, y)} (training)"
            yield name, label, *counts, f"{history[-1]:,.2f}", score


def noise_sets(sets):
    large = {
        name: (X if name == "rcv1-subset" else X.toarray(), y) for name, ((X, y), _) in sets.items()
    }
    rare = robustness.with_a_tenth_positive(*large["rcv1-subset"])
    return robustness.bundled_sets() | large | {"rcv1-subset, 10% positive": rare}


def kernel_rows(sets):
    yield "data", "code", "support vectors", "seconds to fit", "seconds to predict", "accuracy"
    for name in ("ijcnn1", "a9a"):
        train, test = ((X.toarray(), y) for X, y in sets[name])
        train, test = sample(*train, KERNEL_ROWS)[0], sample(*test, KERNEL_ROWS)[0]
        for label, model in [
            ("SVC", SVC()),
            (
                "TruncatedSVC, nothing truncated",
                TruncatedSVC(delta=-1e9, init="hinge", kernel="rbf"),
            ),
            ("TruncatedSVC", TruncatedSVC(kernel="rbf")),
        ]:
            times = [
                f"{timed(*call)[1]:.3g}" for call in ((model.fit, *train), (model.predict, test[0]))
            ]
            yield name, label, f"{len(model.support_):,}", *times, accuracy(model, *test)


def stream_rows(sets):
    yield "data", "TruncatedSVC", "StreamingSVC.fit", "one pass of partial_fit"
    for name in ("ijcnn1", "a9a", "rcv1-subset"):
        (X, y), test = sets[name]
        stream = StreamingSVC(random_state=0)
        for start in range(0, len(y), CHUNK_ROWS):
            rows = slice(start, start + CHUNK_ROWS)
            stream.partial_fit(X[rows], y[rows], classes=[-1, 1])
        models = (TruncatedSVC().fit(X, y), StreamingSVC(random_state=0).fit(X, y), stream)
        yield name, *(accuracy(model, *test) for model in models)


def section(title, method, rows):
    """Markdown, shown as it is made."""
    lines = []
    for cells in rows:
        lines.append(f"| {' | '.join(map(str, cells))} |")
        print(lines[-1], flush=True)
        if len(lines) == 1:
            lines.append("| --- |" + " ---: |" * (len(cells) - 1))
    return "\n".join([f"## {title}", "", method, "", *lines])


def plot(histories, path):
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    for axes, (name, runs) in zip(
        figure.subplots(1, len(histories)), histories.items(), strict=True
    ):
        for (label, history), style in zip(runs.items(), ("o--", ".-"), strict=True):
            axes.plot(range(1, len(history) + 1), history, style, label=label, fillstyle="none")
        axes.set(title=name, xlabel="stage")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.axes[0].set_ylabel("F")
    figure.axes[0].legend()
    figure.savefig(path, dpi=100)


def read_sets(folder):
    """For each name, the training set and the test set or None."""
    names = [*svm_sets.FEATURES, *(f"{n}.t" for n in svm_sets.FEATURES if n != WITHOUT_TEST_SET)]
    if missing := [f"{name}.xz" for name in names if not (folder / f"{name}.xz").exists()]:
        raise FileError(
            f"{folder} lacks {', '.join(missing)}. Name the folder with --data; "
            "docs/paper.md says what the files are."
        )
    loaded = {name: svm_sets.load(name, folder) for name in names}
    return {name: (loaded[name], loaded.get(f"{name}.t")) for name in svm_sets.FEATURES}


def main(
    data: Annotated[Path, typer.Option(help="The folder of the data sets.")] = svm_sets.FOLDER,
    out: Annotated[Path, typer.Option(help="Where to write.")] = ROOT / "reports" / "runs",
):
    """Write paper.md and paper.png."""
    try:
        sets = read_sets(data)
        out.mkdir(parents=True, exist_ok=True)
    except (FileError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        raise typer.Exit(2) from None
    warnings.filterwarnings("ignore", "the model collapsed")  # The tables show it.
    warnings.filterwarnings("ignore", "Liblinear failed to converge")
    for kernel in ("linear", "rbf"):  # Compile before timing.
        TruncatedSVC(kernel=kernel).fit(*sample(*sets["a9a"][0], 1000)[0])

    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    histories, noisy = {}, noise_sets(sets)
    dense = {name: noisy[name] for name in noisy if "rcv1" not in name}
    parts = [
        "# The MM-SVM experiment",
        f"Written by `nox -s paper`. Python {platform.python_version()}, {versions}; "
        f"{os.cpu_count()} cores. Everywhere C = 1, and accuracy is on the test set. A "
        "time is the best of up to five calls that start within a second.",
        section(
            "The paper's comparison",
            "δ = 0, the first stage is the plain SVM, and every stage is solved to a relative gap "
            "of 1e-8. F is the truncated objective.",
            linear_rows(sets, histories),
        ),
        "![F after each stage](paper.png)",
        section(
            "Wrong labels",
            "A cell has the accuracy of `LinearSVC` in %, and then what `TruncatedSVC` gains on "
            f"it, both at their defaults. It is the mean of {robustness.SEEDS} seeds, each of "
            f"which trains on two thirds of the rows, or {NOISE_ROWS:,}, and tests on up to as "
            "many others. That share of the training labels is changed to another class at "
            "random. In the last column those rows also move four times as far from the mean, or "
            "for text from zero. Bold is a loss of over a point and over two standard errors. "
            "The first five sets come with scikit-learn; digit 8 and ijcnn1 are 10% positive.",
            robustness.rows(TruncatedSVC(), LinearSVC(random_state=0), noisy, NOISE_ROWS),
        ),
        section(
            "Wrong labels, with the RBF kernel",
            f"The same beside `SVC`, on up to {KERNEL_NOISE_ROWS:,} rows. With more than two "
            "classes `SVC` fits each pair, and `TruncatedSVC` each class against the rest.",
            robustness.rows(TruncatedSVC(kernel="rbf"), SVC(), dense, KERNEL_NOISE_ROWS),
        ),
        section(
            "The RBF kernel",
            f"{KERNEL_ROWS:,} random rows each to train and to test, as dense arrays, with "
            '`gamma="scale"`. Without truncation the model is that of `SVC`, so the last two rows '
            "of a set differ only in their support vectors.",
            kernel_rows(sets),
        ),
        section(
            "Streaming",
            f"`partial_fit` sees chunks of {CHUNK_ROWS:,} rows in the order of the file.",
            stream_rows(sets),
        ),
    ]
    plot(histories, out / "paper.png")
    (out / "paper.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    print(f"Written to {out / 'paper.md'}")


if __name__ == "__main__":
    typer.run(main)

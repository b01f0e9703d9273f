"""What `majorant-svm` does beyond one plain fit."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file, load_svmlight_file, load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from majorant.svm import HingeSVC, TruncatedSVC
from majorant.svm.files.libsvm import read_libsvm
from svm_command import predicted, run, write
from svm_data import flipped_blobs, noisy


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(X, y, name="rows"):
    dump_svmlight_file(X, y, name, zero_based=False)
    return name


def scores(data):
    lines = predicted(data, "--decision-values")
    return lines[0], np.loadtxt(lines[1:], delimiter=",")[:, 1:].squeeze()


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("", TruncatedSVC()),
        ("--delta 0 --init hinge", TruncatedSVC(delta=0, init="hinge")),
        ("--hinge -w 1=2 -w-1=0.5", HingeSVC(class_weight={1: 2, -1: 0.5})),
        ("-s 3 -c 4 -w+1 2 -w-1 0.5 -B 1 -q", HingeSVC(4, class_weight={1: 2, -1: 0.5})),
        ("-B -1", TruncatedSVC(fit_intercept=False)),
    ],
)
def test_decision_values_are_those_of_the_library(flags, model):
    X, y = noisy()
    run("train", *flags.split(), saved(X, y), "model")
    header, found = scores("rows")
    assert header == "label,1"
    assert found == pytest.approx(model.fit(X, y).decision_function(X), abs=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_scaling_is_kept_in_the_model(kernel):
    X, y = load_wine(return_X_y=True)
    X[:, 0] += 1.7e9
    run("train", saved(X[::2], y[::2]), "model", "--scale", "--kernel", kernel)
    pipeline = make_pipeline(MinMaxScaler(), TruncatedSVC(kernel=kernel)).fit(X[::2], y[::2])
    X[1::4, -1] = 0
    header, found = scores(saved(X[1::2], y[1::2], "test"))
    assert header == "label,0,1,2"
    assert found == pytest.approx(pipeline.decision_function(X[1::2]), abs=1e-3)

    fields = json.loads(Path("model").read_bytes())
    fields["scaling"]["spans"][0] = 0
    write("model", json.dumps(fields))
    assert "'scaling' is not valid" in run("predict", "test", "model", status=2).stderr


@pytest.mark.parametrize("classes", [2, 3])
def test_the_distrusted_rows_are_listed_by_line_with_the_worst_first(classes):
    X, truth, y = flipped_blobs(classes, rows=150)
    names = np.array(["a,b", "c", "d"])
    with Path("rows.csv").open("w", newline="") as file:
        rows = [
            ["kind", *"xyz"[:classes]],
            [],
            *([names[k], *x] for k, x in zip(y, X, strict=True)),
        ]
        csv.writer(file).writerows(rows)
    run("train", "rows.csv", "model", "--label", "kind", "--distrusted", "list.csv")
    listed = list(csv.DictReader(io.StringIO(Path("list.csv").read_text())))
    rows, margins = [int(row["line"]) - 3 for row in listed], [float(r["margin"]) for r in listed]
    assert sorted(rows) == TruncatedSVC().fit(X, y).outliers_.tolist() != []
    assert [row["label"] for row in listed] == names[y[rows]].tolist()
    assert [row["predicted"] for row in listed] == names[truth[rows]].tolist()
    assert margins == sorted(margins)
    assert margins[-1] < -1


def test_cross_validation_scores_only_rows_that_were_left_out():
    random = np.random.default_rng(0)
    result = run("train", "-v", 4, "-c", 100, saved(random.standard_normal((60, 200)), [0, 1] * 30))
    assert 25 < float(result.stdout.split("= ")[1].split("%")[0]) < 75
    assert [path.name for path in Path().iterdir()] == ["rows"]


@pytest.mark.parametrize("flags", ["-C", "-c 1e-3 -c 1e7 --delta -1 --delta 0"])
def test_the_search_trains_with_the_best_that_it_tried(flags):
    X, y = noisy(200)
    result = run("train", saved(X / 1000, y), "model", *flags.split())
    tried = [line for line in result.stderr.splitlines() if line.startswith("Accuracy")]
    best = max(tried, key=lambda line: float(line.split()[2][:-1]))
    assert result.stdout.startswith(f"Cross-validation: {best}\n")
    assert float(best.split()[2][:-1]) > 75
    run("train", "rows", "again", *best.partition(" with ")[2].split())
    assert Path("again").read_bytes() == Path("model").read_bytes()


def test_it_reads_standard_input_and_needs_no_scikit_learn():
    program = "import sys; sys.modules['sklearn'] = None; from majorant.svm.cli import app; app()"
    command, rows = [sys.executable, "-c", program], b"1 1:2\n0 1:-2\n"
    subprocess.run([*command, "train", "-", "model"], input=rows, check=True)
    assert subprocess.check_output([*command, "predict", "-", "model"], input=rows) == b"1\n0\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "give a MODEL"),
        ("model -s 0", "only -s 3"),
        ("model -e 0.1", "use --tol"),
        ("model -B none", "needs a number"),
        ("model -w7 2", "names '7'"),
        ("model -w 1=-2", "must be at least 0"),
        ("model -w balanced -w 1=2", "balanced alone"),
        ("model --hinge --distrusted list", "no outliers"),
        ("model --distrusted ./model", "same file"),
        ("model --distrusted rows", "also an input"),
        ("-v 5", "5 folds need"),
    ],
)
def test_a_wrong_call_writes_nothing(flags, cause):
    assert cause in run("train", write("rows", "1 1:2\n0 1:-2\n"), *flags.split(), status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["rows"]


@pytest.mark.parametrize("seed", range(3))
def test_libsvm_files_read_as_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((40, 9)) * 10.0 ** random.integers(-30, 30, (40, 9))
    X *= random.random(X.shape) < 0.2
    queries = random.integers(5, size=40) if seed else None
    dump_svmlight_file(X, X[:, 0], "rows", zero_based=False, query_id=queries, comment="1:2")
    ours, theirs = read_libsvm(Path("rows")), load_svmlight_file("rows", zero_based=False)
    assert np.array_equal(ours[0].toarray(), theirs[0].toarray())
    assert np.array_equal(ours[1], theirs[1])

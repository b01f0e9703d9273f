import bz2
import errno
import gzip
import json
import lzma
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from majorant.svm import TruncatedSVC, training
from svm_command import predicted, run, trained, write
from svm_data import flipped_blobs, noisy

STORED = Path(__file__).parents[1] / "stored" / "svm"
ROWS = "+1 1:2 3:0.5\n-1 1:-1\n+1 1:1.5 2:1\n-1 1:-2 3:1e-1\n"
TABLE = "a,kind,b\n2,café,0.5\n-1,tea,0\n1.5,café,1\n-2,tea,0.25\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_it_runs_as_a_program():
    command = [sys.executable, "-m", "majorant.svm.cli", "train", write("rows", ROWS), "model"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Stage 1: F = " in done.stderr
    assert done.stdout.startswith("Saved model")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-c 0.3 --delta -0.5 --method cccp", {"C": 0.3, "delta": -0.5, "method": "cccp"}),
        ("--kernel rbf --class-weight balanced", {"kernel": "rbf", "class_weight": "balanced"}),
        ("--kernel poly --degree 2 --coef0 1", {"kernel": "poly", "degree": 2, "coef0": 1}),
    ],
)
def test_it_gives_the_model_of_the_library(classes, flags, options):
    X, _, y = flipped_blobs(classes, rows=150)
    X, labels = np.insert(X, 1, 0, axis=1), np.array([10, -2.5, 3])
    test = np.random.default_rng(0).uniform(-2, 6, (200, classes + 1))
    dump_svmlight_file(X, labels[y], "train", zero_based=False)
    dump_svmlight_file(test, np.full(200, 10), "test", zero_based=False)
    model = TruncatedSVC(**options).fit(X, y)
    summary = run("train", "train", "model", *flags.split()).stdout
    assert float(summary.split("F = ")[1].split(",")[0]) == pytest.approx(model.objective_)
    assert predicted("test") == [f"{label:g}" for label in labels[model.predict(test)]]


def test_predictions_go_to_standard_output_and_the_accuracy_aside():
    trained("rows", ROWS)
    result = run("predict", write("test", "1 1:3\n1 1:-3\n7 1:3\n"), "model", "--quiet")
    assert result.stdout == "1\n-1\n1\n"
    assert result.stderr.startswith("Accuracy = 33.33% (1/3); 1 rows have a label that the model")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.gz", gzip.compress(ROWS.encode(), mtime=0)),
        ("rows.bz2", bz2.compress(ROWS.encode())),
        ("rows.XZ", lzma.compress(ROWS.encode())),
        ("notepad", ROWS.replace("\n", "\r\n").encode("utf-8-sig")),
        ("notes", "# four rows\n\n" + ROWS.replace("+1 ", "1.0\t").strip()),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_libsvm_files_train_the_same_however_they_are_saved(name, content):
    assert trained(name, content) == trained("clean", ROWS)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (TABLE.replace("\n", "\r\n").encode("utf-8-sig"), []),
        (TABLE.replace(",", ";").replace(".", ","), ["--decimal", ","]),
        (TABLE.replace(",", "\t"), []),
        (TABLE.replace(",", " , ").replace("café ", '"café"'), []),
        ("Sales,,\n\n" + TABLE.replace("\n", ",\n,,\n"), []),
        (",".join(["", TABLE.replace("\n", "\n7,")[:-2]]), []),
        ("id," + TABLE.replace("\n", "\nx,")[:-2], ["--ignore", "id"]),
    ],
    ids=["excel", "decimal comma", "tabs", "spaces", "title", "row index", "ignored"],
)
def test_tables_train_the_same_however_they_are_saved(content, options):
    clean = trained("clean.csv", TABLE, "--label", "kind")
    model = trained("table.csv", content, "--label", "kind", *options)
    assert model.replace(b'"decimal": ","', b'"decimal": "."') == clean


def test_a_table_is_matched_by_the_names_of_its_columns():
    trained("table.csv.gz", gzip.compress(TABLE.encode()), "--label", "kind")
    assert predicted(write("new.csv", "b;note;a\n0;x;3\n9;y;-9\n")) == ["café", "tea"]
    assert "named 'b'" in run("predict", write("new.csv", "a\n1\n"), "model", status=2).stderr


def test_one_label_may_be_spelled_in_several_ways():
    trained("table.csv", "y,x\n+1,2\n1.0,3\n0,-2\n", "--label", "y")
    assert "100.00%" in run("predict", write("new.csv", "y,x\n1,2\n0.0,-2\n"), "model").stderr


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_test_file_may_be_narrower_or_wider(kernel):
    X, y = noisy()
    dump_svmlight_file(X, y, "train", zero_based=False)
    run("train", "train", "model", "--kernel", kernel, "--gamma", 0.2)
    model = TruncatedSVC(kernel=kernel, gamma=0.2).fit(np.pad(X, [(0, 0), (0, 2)]), y)
    for width in (3, 8):
        test = 2 * np.random.default_rng(0).standard_normal((300, width))
        dump_svmlight_file(test, y, "test", zero_based=False)
        expected = model.predict(np.pad(test, [(0, 0), (0, 8 - width)]))
        assert np.array_equal(np.array(predicted("test"), float), expected)


def test_a_huge_index_costs_nothing():
    assert len(trained("rows", ROWS.replace(" 3:", " 2000000000:"))) < 1000
    assert predicted("rows") == ["1", "-1", "1", "-1"]


def test_the_index_base_is_stated_and_remembered():
    from_zero = write(
        "zero", ROWS.replace(" 1:", " 0:").replace(" 2:", " 1:").replace(" 3:", " 2:")
    )
    assert "line 1 of zero has the index 0" in run("train", from_zero, "model", status=2).stderr
    run("train", from_zero, "model", "--index-base", 0)
    assert predicted(from_zero) == predicted(write("one", ROWS), "--index-base", 1)
    assert predicted(from_zero) == ["1", "-1", "1", "-1"]


BAD_FILES = [
    ("rows", "", "has no rows"),
    ("rows", "1 1:1\n1 1:2\n", "two classes are needed"),
    ("rows", "1 1:1\n\n-1 0:2\n", "--index-base 0"),
    ("rows", "1 1:1\n\n-1 1:x\n", "line 3 of rows is not in LIBSVM format"),
    ("rows", "1 1:1\n-1 2\n", "lacks its colon"),
    ("rows", "1 2:1 1:1\n", "sorted"),
    ("rows", "1 99999999999:1\n", "an index that is beyond"),
    ("rows", "1 1:1\n-1 1:nan\n", "line 2 of rows has a value that is NaN"),
    ("rows", "1 1:1\n-1 1:1e200\n", "scale the features"),
    ("rows", "".join(f"0.{k} 1:1\n" for k in range(200)), "they are not classes"),
    ("rows", bytes(range(256)), "is not text"),
    ("rows.xz", lzma.compress(ROWS.encode())[:-20], "cannot decompress"),
    ("rows.gz", ROWS, "Not a gzipped file"),
    ("table.CSV", TABLE, "--label COLUMN"),
    ("table", "", "is empty"),
    ("table", TABLE.replace("kind", "sort"), "no column named 'kind'; its header has 'a', 'sort'"),
    ("table", TABLE.replace("b\n", "a\n"), "more than one column named 'a'"),
    ("table", "kind\nx\ny\n", "no column of features"),
    ("table", TABLE + "\n1,NA,\n", "line 7 of table has no value in the column 'b'"),
    ("table", TABLE + "1,NA,n/a\n", "line 6 of table has 'n/a' in the column 'b'"),
    ("table", TABLE + '1,NA,"0,5"\n', "--decimal"),
    ("table", TABLE + "1,NA,0,5\n", "line 6 of table has more cells"),
    ("table", TABLE + "1,tea,0,5,7\n", "than the table's 3"),
    ("table", TABLE.replace("0.5", "0,,5"), "line 2 of table has more cells"),
    ("table", TABLE + '1,"NA,0\n', "line 6 of table has a quote that is never closed"),
    ("table", TABLE + '1,"N\nA",0\n', "line break"),
    ("table", TABLE + "1,,0\n", "line 6 of table has no label"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES, ids=[f[2] for f in BAD_FILES])
def test_a_bad_file_gets_its_cause_and_the_old_model_stays(name, content, cause):
    write("model", "earlier")
    options = ["--label", "kind"] if name == "table" else []
    assert cause in run("train", write(name, content), "model", *options, status=2).stderr
    assert {path.name: path.read_bytes() for path in Path().iterdir() if path.name != name} == {
        "model": b"earlier"
    }


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("train missing model", "cannot read missing"),
        ("train rows nowhere/model", "cannot write nowhere/model"),
        ("train rows .", "cannot write ."),
        ("train rows rows", "also an input"),
        ("train rows model -c 0", "C must be above 0"),
        ("predict rows model model", "also an input"),
        ("predict model rows", "rows is not a majorant-svm model"),
        ("predict rows model --label y", "trained on a LIBSVM file"),
    ],
)
def test_a_wrong_call_gets_its_cause(call, cause):
    model = trained("rows", ROWS)
    assert cause in run(*call.split(), status=2).stderr
    assert (Path("rows").read_text(), Path("model").read_bytes()) == (ROWS, model)


def ctrl_c(_):
    raise KeyboardInterrupt


def terminated(_):
    assert signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL  # Or pytest would end here.
    signal.raise_signal(signal.SIGTERM)


def disk_full(_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(("event", "status"), [(ctrl_c, 130), (terminated, 143), (disk_full, 2)])
def test_an_interrupted_write_leaves_the_old_model(event, status, monkeypatch, request):
    previous = signal.signal(signal.SIGTERM, signal.SIG_DFL)
    request.addfinalizer(lambda: signal.signal(signal.SIGTERM, previous))
    model = trained("rows", ROWS)
    monkeypatch.setattr(os, "fsync", event)
    run("train", "rows", "model", "-c", 2, status=status)
    assert (Path("model").read_bytes(), len(list(Path().iterdir()))) == (model, 2)


def test_there_is_no_draft_during_the_training(monkeypatch):
    seen, fit = [], training.train

    def looking(*arguments, **keywords):
        seen.extend(path.name for path in Path().iterdir())
        return fit(*arguments, **keywords)

    monkeypatch.setattr("majorant.svm.files.model.train", looking)
    trained("rows", ROWS)
    assert seen == ["rows"]


@pytest.mark.parametrize("call", ["train rows kept", "predict rows model kept"])
def test_a_write_protected_file_stays(call):
    trained("rows", ROWS)
    Path(write("kept", "earlier")).chmod(0o444)
    assert "write-protected" in run(*call.split(), status=2).stderr
    assert Path("kept").read_text() == "earlier"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("name", ["/dev/fd/{}", "/proc/self/fd/{}", "link"])
def test_an_open_stream_is_appended_to(name):
    trained("rows", ROWS)
    with Path(write("log", "earlier\n")).open("a") as log:
        Path("link").symlink_to(f"/dev/fd/{log.fileno()}")
        run("predict", "rows", "model", name.format(log.fileno()))
    assert Path("log").read_text().split() == ["earlier", "1", "-1", "1", "-1"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_behind_standard_output_gets_one_line():
    command = [sys.executable, "-m", "majorant.svm.cli", "predict", write("rows", ROWS)]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*command, STORED / "linear-1.json", "-q"], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert done.stderr.startswith(b"Error: cannot write the output")


@pytest.mark.skipif(os.name != "posix", reason="needs links and permissions")
def test_a_replaced_model_keeps_its_link_and_its_permissions():
    Path(write("private", "")).chmod(0o600)
    Path("model").symlink_to("private")
    assert trained("rows", ROWS) == Path("private").read_bytes()
    assert Path("private").stat().st_mode & 0o777 == 0o600


def test_a_warning_names_the_option_that_helps():
    result = run("train", write("rows", "1 1:0\n" * 3 + "2 1:0\n"), "model", "--quiet")
    assert result.stderr.startswith("Warning: the model collapsed")
    assert "--class-weight balanced" in result.stderr


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 3}, "has format 3; this release reads 1 and 2"),
        ({"format": 2}, "lacks 'scaling'"),
        ({"classes": ["1"]}, "'classes' is not valid"),
        ({"intercepts": [0, 0]}, "'intercepts' is not valid"),
        ({"intercepts": [float("nan")]}, "finite"),
        ({"layout": {"label": "y"}}, "'layout' is not valid"),
        ({"habits": {"decimal": ";"}}, "'habits' is not valid"),
        ({"kernel": {}}, "lacks 'function'"),
        ({"vectors": {"shape": [1, 1], "csr": [[1.0], [5], [0, 1]]}}, "damaged"),
    ],
)
def test_a_damaged_model_gets_its_cause(change, cause):
    write("model", json.dumps(json.loads(trained("rows", ROWS)) | change))
    assert cause in run("predict", "rows", "model", status=2).stderr


@pytest.mark.parametrize(
    ("model", "name", "content", "expected"),
    [
        ("linear-1.json", "rows", "0 1:2\n0 1:-2\n0 1:-1 3:20\n", "1 -1 1"),
        ("rbf-1.json", "new.csv", "y,x\n0,4\n4,0\n0,0\n", "east north centre"),
        ("rbf-1.json", "new.csv", "Y;X\n0;4.125\n4.125;0\n", "east north"),
    ],
)
def test_models_of_format_1_still_predict(model, name, content, expected):
    assert run("predict", write(name, content), STORED / model).stdout.split() == expected.split()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("train", "data"), ("train a b -c x", "--cost"), ("predict a b --colour", "--colour")],
)
def test_a_wrong_call_gets_one_line(arguments, cause):
    (line,) = run(*arguments.split(), status=2).output.splitlines()
    assert cause in line

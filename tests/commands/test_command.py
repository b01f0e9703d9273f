import bz2
import gzip
import json
import lzma
import os
import shlex
import signal
import subprocess
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from command import junit, majorant, results
from majorant_verify import InputError, casefile
from majorant_verify.law import all_laws
from majorant_verify.results import Counterexample, Failure
from majorant_verify.verifying.judge import judge
from majorant_verify.verifying.realdata import read_libsvm

STORED = Path(__file__).parents[1] / "stored"
FALSE_CLAIM = "false.trace-without-monotone"
ROWS = "+1 1:0.5 3:2\n-1 1:-1\n-1 3:1e-1\n"


def test_laws_lists_the_registry(tmp_path):
    listing = majorant("laws", cwd=tmp_path).stdout
    assert all(law_id in listing for law_id in all_laws())


def test_a_refutation_is_printed_saved_and_replayed(tmp_path):
    run = majorant(
        "verify", "--law", "false.trace*", "--profile", "quick", "--out", "my run", cwd=tmp_path
    )
    report = json.loads((tmp_path / "my run" / "report.json").read_text(encoding="utf-8"))
    [result] = report["laws"]
    assert (run.returncode, report["format"], result["verdict"]) == (0, 1, "refuted")
    assert run.stderr == ""
    assert {"id", "verdict", "cases", "tightness", "seconds", "counterexample"} <= set(result)
    for text in (f"Seed {report['seed']}", "Λ_T ≤ tr(H_T)", "H = [", "left  =", "right ="):
        assert text in run.stdout
    assert casefile.load(tmp_path / "my run" / result["counterexample"])[1]["H"].size == 2
    assert [path.name for path in tmp_path.iterdir()] == ["my run"]

    command = shlex.split(run.stdout.partition("Replay: majorant ")[2].splitlines()[0])
    replay = majorant(*command, cwd=tmp_path)
    assert (replay.returncode, "the statement is false" in replay.stdout) == (0, True)


def test_a_seed_fixes_the_cases_whatever_the_jobs_the_other_laws_and_ci(tmp_path):
    def digests(seed, jobs, *extra, **environment):
        laws = ("--law", "variation.trace", "--law", "last.implicit", *extra)
        options = ("--profile", "quick", "--seed", seed, "--jobs", jobs, "--out", tmp_path)
        assert majorant("verify", *laws, *options, cwd=tmp_path, **environment).returncode == 0
        return [results(tmp_path)[law]["digest"] for law in ("variation.trace", "last.implicit")]

    first = digests(1, 2, PYTHONHASHSEED=1)
    assert digests(1, 1, "--law", "mm.descent", CI="true", PYTHONHASHSEED=2) == first
    assert not set(digests(2, 2, CI="true")) & set(first)


def test_the_laws_run_on_a_given_file(tmp_path):
    (tmp_path / "[red]rows.txt").write_text(ROWS)
    options = ("--profile", "quick", "--data", "[red]rows.txt", "--out", tmp_path)
    run = majorant("verify", "--law", "svm.descent", *options, cwd=tmp_path)
    assert (run.returncode, results(tmp_path)["svm.descent"]["real_cases"]) == (0, 3)
    assert "[red]rows.txt, 3 rows × 2 features" in run.stdout


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
def test_an_interrupted_run_keeps_what_finished_and_does_not_pass(name, status, tmp_path):
    laws = ["--law", "svm.loss", "--law", "variation.[il]*"]
    options = ["--profile", "quick", "--jobs", "1", "--out", str(tmp_path)]
    command = [sys.executable, "-m", "majorant_verify", "verify", *laws, *options]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        encoding="utf-8",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        next(line for line in process.stdout if line.startswith("[1/"))
        process.send_signal(getattr(signal, name))
        assert ("INTERRUPTED" in process.communicate(timeout=60)[0]) == (status == 130)
    report = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert (process.returncode, report["ok"], report["complete"]) == (status, False, False)
    assert report["laws"][0]["verdict"] == "holds"
    outcomes = junit(tmp_path)
    assert [outcomes[id] for id in ("svm.loss", "variation.lower", "run")] == [
        "passed",
        "error",
        "error",
    ]
    assert "<h1>INCOMPLETE" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("sabotage", "verdict", "reason"),
    [
        ("mj.envelope = lambda *_: print('last words') or os._exit(0)", "violated", "Exit: "),
        ("cases.large_sequences = lambda: cases.methods([])", "undecided", "InvalidArgument"),
    ],
    ids=["exit", "broken strategy"],
)
def test_a_law_that_cannot_run_takes_no_other_law_with_it(sabotage, verdict, reason, tmp_path):
    imports = "import os, majorant as mj; from majorant_verify import cases; print('started')"
    (tmp_path / "sitecustomize.py").write_text(f"{imports}; {sabotage}")
    call = partial(majorant, cwd=tmp_path, PYTHONPATH=os.pathsep.join([str(tmp_path), *sys.path]))
    options = ("--law", "envelope.dominates", "--law", "variation.trace", "--profile", "quick")
    run, found = call("verify", *options, "--out", tmp_path), results(tmp_path)
    verdicts = {law_id: result["verdict"] for law_id, result in found.items()}
    assert verdicts == {"envelope.dominates": verdict, "variation.trace": "holds"}
    assert (run.returncode, reason in run.stdout) == (1, True)
    if file := found["envelope.dominates"]["counterexample"]:
        assert "last words" in (tmp_path / "output.log").read_text("utf-8")
        replay = call("replay", file)
        assert (replay.returncode, reason in replay.stdout) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["verify", "--law", "nothing"], "matches no law"),
        (["verify", "--data", "missing.txt"], "cannot read missing.txt"),
        (["verify", "--out", "file/folder"], "cannot write to file/folder"),
        (["verify", "--jobs", "0"], "jobs"),
        (["verify", "--job", "1"], "No such option"),
        (["verify", "--profile", "slow"], "'slow'"),
        (["verify", "--minutes", "nan"], "--minutes must be"),
        (["verify", "--jobs", "2", "--scheduler", "x"], "--jobs is for local"),
        (["verfy"], "No such command"),
        (["--what"], "No such option"),
        (["replay"], "Missing argument"),
        (["replay", "missing.json"], "cannot read missing.json"),
        (["replay", "file"], "not a counterexample file"),
    ],
)
def test_a_wrong_call_exits_with_2(arguments, message, tmp_path):
    (tmp_path / "file").write_text("text")
    run = majorant(*arguments, cwd=tmp_path)
    assert (run.returncode, run.stdout, run.stderr.count("\n")) == (2, "", 1)
    assert message in run.stderr


def test_help_and_version_load_nothing_heavy(tmp_path):
    run = majorant("--version", cwd=tmp_path, PYTHONPROFILEIMPORTTIME=1)
    assert (run.returncode, run.stdout) == (0, f"majorant {metadata.version('majorant')}\n")
    assert ("typer" in run.stderr, "numpy" in run.stderr) == (True, False)


@pytest.mark.parametrize(
    ("change", "status", "message"),
    [
        ({"law": "variation.value"}, 0, "holds on this case"),
        ({"law": "variation.trace"}, 1, "not-applicable"),
        ({"law": "svm.stage"}, 2, "does not hold a case of svm.stage"),
        ({"law": "unheard.of"}, 2, "does not list"),
        ({"format": 2}, 2, "has format 2"),
    ],
)
def test_replay_of_an_edited_file(change, status, message, tmp_path):
    document = json.loads((STORED / f"{FALSE_CLAIM}.json").read_bytes()) | change
    (tmp_path / "case.json").write_text(json.dumps(document))
    run = majorant("replay", "case.json", cwd=tmp_path)
    assert run.returncode == status
    assert message in run.stdout + run.stderr


@pytest.mark.parametrize("file", sorted(STORED.glob("*.json")), ids=lambda file: file.stem)
def test_counterexamples_of_format_1_still_replay(file):
    law_id, case = casefile.load(file)
    law = all_laws()[law_id]
    assert judge(law, case).status == ("fails" if law.false else "holds")


@pytest.mark.parametrize("law", all_laws().values(), ids=all_laws())
@settings(max_examples=15)
@given(data=st.data())
def test_a_saved_case_comes_back_exactly(law, data, tmp_path_factory):
    case = data.draw(st.one_of([search.strategy for search in law.searches]))
    file = tmp_path_factory.getbasetemp() / "case.json"
    casefile.save(file, law.id, Counterexample(case, Failure("", "statement", left=np.inf)))
    assert casefile.digest(casefile.load(file)[1]) == casefile.digest(case)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain", ROWS.encode()),
        ("rows.gz", gzip.compress(ROWS.encode(), mtime=0)),
        ("rows.bz2", bz2.compress(ROWS.encode())),
        ("rows.XZ", lzma.compress(ROWS.encode())),
        ("notepad", ROWS.replace("\n", "\r\n").encode("utf-8-sig")),
        ("utf-16", ROWS.encode("utf-16")),
        ("latin-1", f"# mesuré\n{ROWS}".encode("latin-1")),
        ("from-zero", ROWS.replace(" 1:", " 0:").encode()),
        ("other-labels", ("# note\n\n" + ROWS.replace("-1 ", "2\t").strip()).encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_libsvm_files_read_the_same_however_they_are_saved(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    data = read_libsvm(tmp_path / name)
    assert data.X.toarray().tolist() == [[0.5, 2], [-1, 0], [0, 0.1]]
    assert data.y.tolist() == [1, -1, -1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty", b"", "two labels"),
        ("one-label", b"1 1:1\n1 1:2\n", "two labels"),
        ("table.csv", b"y,x\n1,2\n", "not in LIBSVM format"),
        ("nan", b"1 1:nan\n-1 1:1\n", "NaN"),
        ("unlabelled", b"1 1:1\n1:2\n", "line 2 .* has no label"),
        ("binary", bytes(range(256)), "not text"),
        ("cut.xz", lzma.compress(ROWS.encode())[:-20], "cannot decompress"),
        ("plain.gz", ROWS.encode(), "Not a gzipped file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_libsvm_file_gets_its_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_libsvm(tmp_path / name)

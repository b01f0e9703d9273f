"""A folder shows the verdict of its latest run, and of no other."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

import majorant as mj
from majorant_verify import InputError, audit, check
from majorant_verify.commands.app import app
from majorant_verify.reporting import folders

KEPT = {"notes.txt": b"mine", "counterexamples/old.json": b"{}"}
CHECKED, AUDITED = {"report.html", "junit.xml", "report.json"}, {o.name for o in folders.AUDIT}


def files_in(folder):
    found = [file for file in Path(folder).rglob("*") if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


def call(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def quick_check(**settings):
    return check(mj.SGD, checks="moves", dtypes="float64", **settings)


@contextmanager
def another_run_in(folder):
    claim = folders.claimed(Path(folder), folders.REPORTS)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(claim.__enter__).result()
        try:
            yield
        finally:
            thread.submit(claim.__exit__, None, None, None).result()


@pytest.fixture(scope="module")
def passed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("passed")
    assert quick_check(out=folder).ok
    assert audit(mj.AdaGrad, steps=100, runs=2, features=3, seed=0, out=folder).ok
    (folder / "counterexamples").mkdir()
    for name, content in KEPT.items():
        (folder / name).write_bytes(content)
    assert set(files_in(folder)) == CHECKED | AUDITED | set(KEPT)
    return folder


@pytest.fixture(autouse=True)
def green(passed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    shutil.copytree(passed, "out")


@pytest.mark.parametrize(
    "line",
    [
        "verify --law nothing --out out",
        "verify --minutes 0 --out=out",
        "verify --colour --out out",
        "verify --profile slow --out out",
        "verify --seed --out out",
        "verify --out out --jobs",
        "check --out out",
        "check no_such_module:X --out out",
        "check majorant:SGD --set x --out out",
        "audit majorant:SGD --steps many --out out",
        "audit majorant:SGD --data missing --out out",
    ],
)
def test_a_wrong_call_leaves_no_earlier_verdict(line):
    assert call(line).exit_code == 2
    others = CHECKED if line.startswith("audit") else AUDITED
    assert set(files_in("out")) == others | set(KEPT)


@pytest.mark.parametrize(
    ("command", "folder", "others"),
    [("verify", "reports/runs/7", AUDITED), ("audit", ".majorant/audits/7", CHECKED)],
)
def test_a_seed_names_a_folder_too(command, folder, others):
    shutil.copytree("out", folder)
    assert call(f"{command} --seed 7 --colour").exit_code == 2
    assert set(files_in(folder)) == others | set(KEPT)


@pytest.mark.parametrize("wrong", [{"seed": -1}, {"colour": 1}])
def test_so_does_a_wrong_call_from_python(wrong):
    for function in (check, audit):
        with pytest.raises((InputError, TypeError)):
            function(mj.SGD, out="out", **wrong)
    assert files_in("out") == KEPT


@pytest.mark.parametrize("wrong", ["--spec adom", "--set colour", "--timeout 0", "-x", None])
def test_a_refused_check_leaves_no_verdict_in_its_default_folder(wrong):
    ours, others = (check(s, checks="inputs", dtypes="float64").folder for s in (mj.SGD, mj.Adam))
    if wrong:
        assert call(f"check majorant:SGD {wrong}").exit_code == 2
    else:
        with pytest.raises(InputError):
            check(mj.SGD, dtypes="int8")
    assert (set(files_in(ours)), set(files_in(others))) == (set(), CHECKED)


def test_help_changes_nothing_and_a_wrong_call_makes_no_folder(passed):
    assert call("verify --out out --help").exit_code == 0
    assert call("verify --out new/folder --colour").exit_code == 2
    assert (files_in("out"), Path("new").exists()) == (files_in(passed), False)


def test_a_second_run_at_once_is_refused_and_changes_nothing():
    with another_run_in("out"):
        Path("out/report.json").write_text('{"format": 1, "ok": false}')
        before = files_in("out")
        for line in ("verify --out ./out/../out", "check majorant:SGD --out out"):
            run = call(line)
            assert (run.exit_code, "another run is writing" in run.stderr) == (2, True)
        with pytest.raises(InputError, match="another run"):
            quick_check(out="out")
        assert files_in("out") == before
    assert quick_check(out="out").ok


def test_checks_at_once_in_their_default_folder_each_keep_a_report():
    def doubled(params, lr):
        return mj.SGD(params, lr=2 * lr)

    def failing():
        return check(doubled, "sgd", checks="reference", dtypes="float64")

    folder = failing().folder
    with another_run_in(folder):
        assert failing().folder == folder / "run-2"
    [law] = json.loads((folder / "run-2" / "report.json").read_bytes())["laws"]
    assert (
        (folder / "run-2" / law["counterexample"])
        .resolve()
        .parent.samefile(folder / "counterexamples")
    )


def test_a_killed_run_blocks_nothing():
    code = (
        "from majorant_verify.reporting.folders import *\n"
        "with claimed(Path('out'), REPORTS):\n"
        "    Path('out/.junit.xml.0.part').touch()\n"
        "    input('held\\n')"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        process.stdout.readline()
        assert "another run" in call("verify --out out --colour").stderr
        process.kill()
    assert quick_check(out="out").ok
    assert set(files_in("out")) == CHECKED | AUDITED | set(KEPT)


@pytest.mark.parametrize("name", sorted(CHECKED | AUDITED))
def test_a_users_file_with_the_name_of_a_report_stays(name):
    Path("mine").mkdir()
    Path("mine", name).write_text("0.5\n")
    run = call(f"{'check' if name in CHECKED else 'audit'} majorant:SGD --out mine")
    assert (run.exit_code, f"did not write {Path('mine', name)}" in run.stderr) == (2, True)
    assert files_in("mine") == {name: b"0.5\n"}


def test_no_file_is_replaced_unless_all_can_be_written(passed):
    with pytest.raises(FileNotFoundError):
        folders.write_together(Path("out"), {"report.json": "new", "nowhere/junit.xml": "new"})
    assert files_in("out") == files_in(passed)

"""`majorant check`, and `majorant replay` on its files."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from command import majorant, results
from majorant_verify.checking.trial import KINDS
from majorant_verify.commands.app import app

STORED = Path(__file__).parents[1] / "stored" / "check"
SAMPLE = STORED / "monotone.json"

MINE = """
class Descent:
    def __init__(self, params, lr, factor=1):
        self.params, self.rate = params, factor * lr

    def step(self, grads):
        for p, g in zip(self.params, grads):
            p -= self.rate * g
"""


def test_a_failure_is_printed_saved_and_replayed_until_it_is_mended(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    options = ("--spec", "sgd", "--set", "factor=2", "--only", "reference", "--out", "my run")
    run = majorant("check", "mine:Descent", *options, cwd=tmp_path, PYTHONSAFEPATH=1)
    result = results(tmp_path / "my run")["reference"]
    assert (run.returncode, result["verdict"], "FAILED" in run.stdout) == (1, "violated", True)
    command = shlex.split(run.stdout.partition("Replay: majorant ")[2].splitlines()[0])
    script = [sys.executable, "-B", Path("my run", result["counterexample"]).with_suffix(".py")]

    def statuses():
        alone = subprocess.run(script, cwd=tmp_path, capture_output=True)
        return majorant(*command, cwd=tmp_path).returncode, alone.returncode

    assert statuses() == (1, 1)
    (tmp_path / "mine.py").write_text(MINE.replace("factor * lr", "lr"))
    assert statuses() == (0, 0)


@pytest.fixture
def call(tmp_path, monkeypatch):
    """Run the command in this process. Return its status and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return result.exit_code, result.output

    return run


def edited(folder, part, **changes):
    document = json.loads(SAMPLE.read_bytes())
    document["case"][part] |= changes
    (folder / "case.json").write_text(json.dumps(document))
    return "case.json"


def test_the_help_names_every_spec_and_kind_of_input(call, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 300)
    text = call("check", "--help")[1]
    assert f"{', '.join(KINDS)}." in text


def test_a_pass_exits_with_0(call):
    status, text = call("check", "majorant:Adam", "--set", "monotone=true", "--only", "monotone")
    assert (status, "It matches amsgrad (max-after)." in text) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "nowhere:Adam"], "cannot import nowhere:Adam"),
        (["check", "majorant:Adam", "--spec", "adom"], "spec must be"),
        (["check", "majorant:Adam", "--set", "lr"], "KEY=VALUE"),
        (["replay", STORED.parent / "step.reference.json", "--set", "a=1"], "are for the files of"),
    ],
)
def test_a_wrong_call_exits_with_2(arguments, message, call):
    status, text = call(*arguments)
    assert (status, message in text) == (2, True)


@pytest.mark.parametrize(
    ("name", "status", "verdict"),
    [("monotone", 0, "refuted"), ("reference", 1, "violated"), ("layout", 1, "violated")],
)
def test_files_of_format_1_still_replay(name, status, verdict, call):
    subject = json.loads((STORED / f"{name}.json").read_bytes())["case"]["setting"]["subject"]
    found, text = call("replay", STORED / f"{name}.json", "--subject", subject)
    assert (found, f"{name}: {verdict}" in text) == (status, True)


def test_a_report_of_format_1_has_the_fields_of_today(call, tmp_path):
    call("check", "majorant:Adam", "--only", "monotone", "--out", tmp_path)
    old, new = (json.loads((folder / "report.json").read_bytes()) for folder in (STORED, tmp_path))
    assert (old["format"], set(old) - set(new)) == (new["format"], set())
    assert set(old["laws"][0]) <= set(new["laws"][0])


@pytest.mark.parametrize(
    "subject", ["this:s", "os:system", "majorant:envelope", "tool:missing", "majorant:np.load", "x"]
)
def test_a_file_cannot_run_what_is_not_an_optimizer(subject, call, tmp_path):
    (tmp_path / "tool.py").write_text("raise SystemExit('it ran')")
    status, text = call("replay", edited(tmp_path, "setting", subject=subject))
    assert (status, "if you trust it, pass --subject" in text) == (2, True)
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("part", "changes", "message"),
    [
        ("setting", {"options": [["track", "exit(3)"]]}, "does not hold a case"),
        ("setting", {"options": [["track", None]]}, "give it with --set"),
        ("setting", {"spec": "os:system"}, "pass --spec"),
        ("setting", {"library": "os"}, "library must be"),
        ("trial", {"steps": 0}, "invalid counts"),
        ("trial", {"dtype": "object"}, "invalid dtype"),
        ("trial", {"hyper": {"lr": "1"}}, "does not hold a case"),
        ("trial", {"start": [0.0]}, "invalid arrays"),
        ("trial", {"tensors": []}, "invalid tensors"),
    ],
)
def test_an_edited_file_gets_its_cause(part, changes, message, call, tmp_path):
    status, text = call("replay", edited(tmp_path, part, **changes))
    assert (status, message in text) == (2, True), text

"""Every law fails when a fault is planted in a copy of the library's source."""

import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import faults
import majorant as mj
from command import results
from majorant_verify import casefile
from majorant_verify.law import all_laws
from majorant_verify.verifying.judge import judge

AREAS = [module.name for module in pkgutil.iter_modules(faults.__path__) if module.name[0] != "_"]
FAULTS = [fault for area in AREAS for fault in import_module(f"faults.{area}").FAULTS]


def test_every_law_has_a_fault():
    assert {law for fault in FAULTS for law in fault.laws.split()} == set(all_laws())


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: f"{fault.laws}: {fault.name}")
def test_laws_catch_fault(fault, tmp_path):
    original, library = Path(mj.__file__).parent, tmp_path / "faulty" / "majorant"
    shutil.copytree(original, library, ignore=shutil.ignore_patterns("__pycache__"))
    # A kernel's name holds a digest of its source, so all the copies can share what is compiled.
    for package in original.rglob("__init__.py"):
        (cache := package.with_name("__pycache__")).mkdir(exist_ok=True)
        (library / cache.relative_to(original)).symlink_to(cache)
    source = (library / fault.file).read_text(encoding="utf-8")
    assert source.count(fault.old) == 1
    (library / fault.file).write_text(source.replace(fault.old, fault.new), encoding="utf-8")

    paths = [library.parent, Path(__file__).parents[1], *sys.path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [sys.executable, "-B", "-m", "faults", *fault.laws.split()]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=600)

    for law_id in fault.laws.split():
        result, law = results(tmp_path)[law_id], all_laws()[law_id]
        if law.false and result["verdict"] == "undecided":
            assert result["reason"] == "this false claim was left standing"
            continue
        assert result["verdict"] == "violated", law_id
        file = tmp_path / result["counterexample"]
        failure = json.loads(file.read_bytes())["failure"]
        # The result must be found wrong: a fault that merely crashes would show nothing.
        wrong = failure["cause"] in ("implementation", "unsteady")
        assert wrong or re.search("is not finite|AscentError", failure["label"])
        unfaulted = judge(law, casefile.load(file)[1])
        if law.false and unfaulted.failure:
            assert unfaulted.failure.cause == "statement"
        else:
            assert unfaulted.status == "holds"

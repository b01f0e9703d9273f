"""The CuPy paths, on a stand-in for CuPy and in Numba's CUDA simulator. No GPU runs anything."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from command import majorant, results

STAND_IN = Path(__file__).parents[1] / "simulated_gpu"
PATH = os.pathsep.join([str(STAND_IN), *sys.path])

SELECTIONS = [(4, "threads"), (1, "test_law"), (1, "not threads and not test_law")]

needs_simulator = pytest.mark.skipif(not find_spec("numba_cuda"), reason="needs numba-cuda")


@needs_simulator
@pytest.mark.parametrize(("threads", "selection"), SELECTIONS)
def test_scenarios(threads, selection, tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", STAND_IN / "scenarios.py", "-k", selection]
    environment = os.environ | {"PYTHONPATH": PATH, "SIMULATED_THREADS": str(threads)}
    run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


@needs_simulator
def test_verify_runs_on_the_backend_and_says_so(tmp_path):
    options = ("--law", "false.trace*", "--profile", "quick", "--out", tmp_path)
    run = majorant("verify", "--backend", "cupy", *options, cwd=tmp_path, PYTHONPATH=PATH)
    assert run.returncode == 0
    assert '"backend": "cupy"' in (tmp_path / "report.json").read_text("utf-8")
    assert results(tmp_path)["false.trace-without-monotone"]["verdict"] == "refuted"


def test_verify_does_not_fall_back_without_a_gpu(tmp_path):
    run = majorant("verify", "--backend", "cupy", cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert run.returncode == 2
    assert run.stderr.startswith("error: --backend cupy")
    assert len(run.stderr.splitlines()) == 1
    assert not list(tmp_path.iterdir())

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
]

# An example that defines a law is checked too.
CHECK_NEW_LAWS = """
from majorant_verify.law import Law
from majorant_verify.verifying.search import PROFILES, check_law
for value in list(globals().values()):
    assert not isinstance(value, Law) or check_law(value, PROFILES["quick"], 0, None).passed
"""


def run(code, cwd):
    return subprocess.run([sys.executable, "-c", code], cwd=cwd, capture_output=True, text=True)


@pytest.mark.parametrize("code", EXAMPLES)
def test_example_runs_without_warnings(code, tmp_path):
    result = run(code + CHECK_NEW_LAWS, tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "line", re.findall(r"^majorant .*", (ROOT / "README.md").read_text("utf-8"), re.M)
)
def test_a_command_of_the_readme_passes(line, tmp_path):
    command = [sys.executable, "-m", "majorant_verify", *line.split()[1:], "--seed", "0"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_table_of_laws_matches_the_registry():
    script = runpy.run_path(ROOT / "docs" / "update_laws.py")
    assert script["table"]() in script["PAGE"].read_text("utf-8"), "run docs/update_laws.py"


def test_importing_the_library_loads_no_heavy_package(tmp_path):
    loaded = run("import sys, majorant; print(*sys.modules)", tmp_path).stdout.split()
    assert "majorant" in loaded
    assert not {"sklearn", "cvxpy", "torch", "jax", "hypothesis"} & set(loaded)

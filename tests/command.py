"""Runs the `majorant` command in a process of its own."""

import json
import os
import subprocess
import sys


def majorant(*arguments, cwd, **environment):
    return subprocess.run(
        [sys.executable, "-m", "majorant_verify", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )


def results(folder):
    laws = json.loads((folder / "report.json").read_text(encoding="utf-8"))["laws"]
    return {law["id"]: law for law in laws}

"""Runs the `majorant` command in a process of its own."""

import json
import os
import subprocess
import sys
from xml.etree import ElementTree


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


def junit(folder):
    """What a CI gate makes of each test case."""
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    kinds = {"failure": "failures", "error": "errors", "skipped": "skipped"}
    outcomes = {
        case.get("name"): next((child.tag for child in case if child.tag in kinds), "passed")
        for case in suite.iter("testcase")
    }
    for kind, total in kinds.items():
        assert int(suite.get(total)) == list(outcomes.values()).count(kind)
    return outcomes

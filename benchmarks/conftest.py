"""Turns pytest-benchmark's timings into ratios against the peers of the same run.

A virtual machine's memory speed can halve for seconds at a time. So a benchmark may take several
short turns with its peers, and a ratio is then the median over the turns.
"""

import os
import platform
from collections import defaultdict
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from statistics import median

import pytest

REPORT = Path(__file__).parents[1] / "reports" / "runs" / "benchmarks.md"
PACKAGES = ("numpy", "numba", "torch", "optax", "scikit-learn")


@dataclass
class Timing:
    target: tuple[str, float] | None
    note: str
    turns: list[float] = field(default_factory=list)

    def speedup_over(self, peer):
        return median(theirs / ours for ours, theirs in zip(self.turns, peer.turns, strict=False))


timings = defaultdict(dict)


@pytest.fixture
def measure(benchmark):
    """Time `function` for a row of the table. `target` is a peer and the least speed-up."""

    def run(work, name, function, target=None, note=""):
        benchmark.group = work
        benchmark(function)
        timing = timings[work].setdefault(name, Timing(target, note))
        timing.turns.append(benchmark.stats.stats.median)

    return run


def rows():
    """The cells of each row of the table."""
    for work, entries in timings.items():
        peers = {name: entry for name, entry in entries.items() if not name.startswith("majorant")}
        for name, entry in entries.items():
            ratios = {peer: entry.speedup_over(peers[peer]) for peer in peers if name not in peers}
            note = entry.note
            if entry.target and entry.target[0] in ratios:
                peer, least = entry.target
                outcome = "met" if ratios[peer] >= least else "MISSED"
                note = f"{ratios[peer]:.2f}× {peer}; target {least}× {outcome}"
            speed = f"{min(ratios.values()):.2f}×" if ratios else ""
            yield work, name, duration(median(entry.turns)), speed, note


def duration(seconds):
    for scale, unit in [(1, "s"), (1e3, "ms")]:
        if seconds * scale >= 1:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def table():
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return [
        f"Python {platform.python_version()}, {versions}; {os.cpu_count()} cores.",
        "",
        "| work | code | median | speed against the fastest peer | note |",
        "| --- | --- | ---: | ---: | --- |",
        *(f"| {' | '.join(cells)} |" for cells in rows()),
    ]


def pytest_sessionfinish(session):
    if timings:
        REPORT.parent.mkdir(parents=True, exist_ok=True)
        REPORT.write_text("\n".join(table()) + "\n", encoding="utf-8")
    if any(cells[-1].endswith("MISSED") for cells in rows()):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    if timings:
        terminalreporter.write_line("\n".join([*table(), "", f"Written to {REPORT}"]))

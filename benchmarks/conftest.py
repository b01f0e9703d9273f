"""Turns pytest-benchmark's timings into ratios against the peers of the same run."""

import os
import platform
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pytest

REPORT = Path(__file__).parents[1] / "reports" / "runs" / "benchmarks.md"
PACKAGES = ("numpy", "numba", "torch", "optax", "scikit-learn")


class Timing(NamedTuple):
    name: str
    seconds: float
    targets: dict[str, float]
    note: str


timings = defaultdict(list)


@pytest.fixture
def measure(benchmark):
    """Time `function` for a row of the table. `targets` maps a peer to the least speed-up."""

    def run(work, name, function, targets=None, note=""):
        benchmark.group = work
        benchmark(function)
        timings[work].append(Timing(name, benchmark.stats.stats.median, targets or {}, note))

    return run


def rows():
    """Each row of the table, and whether it misses a target."""
    for work, entries in timings.items():
        peers = {e.name: e.seconds for e in entries if not e.name.startswith("majorant")}
        for entry in entries:
            ratios = {peer: seconds / entry.seconds for peer, seconds in peers.items()}
            missed = [p for p, least in entry.targets.items() if ratios.get(p, least) < least]
            notes = [
                f"target {least}× {peer}: {'MISSED' if peer in missed else f'{ratios[peer]:.2f}×'}"
                for peer, least in entry.targets.items()
                if peer in peers
            ]
            speed = f"{min(ratios.values()):.2f}×" if peers and entry.name not in peers else ""
            cells = (
                work,
                entry.name,
                duration(entry.seconds),
                speed,
                entry.note or "; ".join(notes),
            )
            yield "| " + " | ".join(cells) + " |", bool(missed)


def duration(seconds):
    scale, unit = next(
        ((s, u) for s, u in [(1, "s"), (1e3, "ms")] if seconds * s >= 1), (1e6, "µs")
    )
    return f"{seconds * scale:.3g} {unit}"


def table():
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return [
        f"Python {platform.python_version()}, {versions}; {os.cpu_count()} cores.",
        "",
        "| work | code | median | against the fastest peer | note |",
        "| --- | --- | ---: | ---: | --- |",
        *(line for line, _ in rows()),
    ]


def pytest_sessionfinish(session):
    if timings:
        REPORT.parent.mkdir(parents=True, exist_ok=True)
        REPORT.write_text("\n".join(table()) + "\n", encoding="utf-8")
    if any(missed for _, missed in rows()):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    if timings:
        terminalreporter.write_line("\n".join([*table(), "", f"Written to {REPORT}"]))

"""Turns the timings into a table of ratios against the peers of the same run.

A virtual machine's memory speed can halve for seconds at a time. So a benchmark may take several
short turns with its peers, and a ratio is then the median over the turns.
"""

import os
import platform
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median

import pytest

from majorant_verify.benching.devices import host_peak
from majorant_verify.benching.timer import duration

REPORT = Path(__file__).parents[1] / "reports" / "runs" / "benchmarks.md"
PACKAGES = ("numpy", "numba", "torch", "optax", "scikit-learn", "liblinear-official")


@dataclass
class Timing:
    least_speedup: float | None
    most_seconds: float | None
    note: str
    turns: list[float] = field(default_factory=list)
    peak: int | None = None

    def speedup_over(self, peer):
        return median(theirs / ours for ours, theirs in zip(self.turns, peer.turns, strict=False))

    def missed(self, speedup):
        too_slow = self.most_seconds and median(self.turns) > self.most_seconds
        return too_slow or (self.least_speedup and speedup and speedup < self.least_speedup)


timings = defaultdict(dict)


@pytest.fixture
def record():
    """Keep a `Timing` of `majorant_verify.benching` for a row of the table."""

    def keep(work, name, timing, peak, least=None):
        timings[work][name] = Timing(least, None, "", list(timing.turns), peak)

    return keep


@pytest.fixture
def measure(benchmark):
    """Time `function` for a row of the table, and return its result. Our names begin "majorant"."""

    def run(work, name, function, least=None, seconds=None, note="", rounds=None, memory=True):
        benchmark.group = work
        timing = timings[work].get(name) or Timing(least, seconds, note)
        timed, results = partial(benchmark.pedantic, rounds=rounds) if rounds else benchmark, []
        if memory and not timing.turns:
            timing.peak = host_peak(lambda: results.append(timed(function)))
        else:
            results.append(timed(function))
        timing.turns.append(benchmark.stats.stats.median)
        timings[work][name] = timing
        return results[0]

    return run


def rows():
    """A row for each of our codes, beside the fastest peer."""
    for work, entries in timings.items():
        peers = {name: entry for name, entry in entries.items() if not name.startswith("majorant")}
        for name, ours in ((name, entry) for name, entry in entries.items() if name not in peers):
            best = min(peers, key=lambda peer: ours.speedup_over(peers[peer]), default=None)
            speedup = best and ours.speedup_over(peers[best])
            target = f"{ours.most_seconds} s" if ours.most_seconds else ""
            target += f"{ours.least_speedup}×" if ours.least_speedup and best else ""
            yield (
                work + name.removeprefix("majorant"),
                cost(ours),
                f"{best}: {cost(peers[best])}" if best else "",
                f"{speedup:.2f}×" if best else "",
                target and f"{target} {'MISSED' if ours.missed(speedup) else 'met'}",
                "; ".join(filter(None, [ours.note, best and peers[best].note])),
            )


def cost(timing):
    memory = "" if timing.peak is None else f", {timing.peak / 1e6:,.0f} MB"
    return duration(median(timing.turns)) + memory


def table():
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return [
        f"Python {platform.python_version()}, {versions}; {os.cpu_count()} cores.",
        "",
        "| work | time, extra peak memory | fastest peer | speed | target | note |",
        "| --- | ---: | ---: | ---: | --- | --- |",
        *(f"| {' | '.join(cells)} |" for cells in rows()),
    ]


def pytest_sessionfinish(session):
    if timings:
        REPORT.parent.mkdir(parents=True, exist_ok=True)
        REPORT.write_text("\n".join(table()) + "\n", encoding="utf-8")
    if any(target.endswith("MISSED") for *_, target, _ in rows()):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    if timings:
        terminalreporter.write_line("\n".join([*table(), "", f"Written to {REPORT}"]))

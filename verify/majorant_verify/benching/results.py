"""What `bench` found, and how it reads."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from majorant_verify.benching.timer import Timing, duration
from majorant_verify.benching.workloads import Workload
from majorant_verify.checking.checks.timed import CHECK
from majorant_verify.checking.findings import CheckReport
from majorant_verify.reporting.text import printable
from majorant_verify.results import Result, Verdict

HEADINGS = ("code", "step", "spread", "GB/s", "of copy", "peak memory")
_STARVED = 0.1


def allows_timing(result: Result) -> bool:
    """A check that does not apply is no obstacle, unless it is the one at the timed sizes."""
    return result.passed or (result.verdict is Verdict.NOT_APPLICABLE and result.id != CHECK.id)


class Bandwidth(NamedTuple):
    bytes: int
    """Read and written by one copy."""
    timing: Timing

    @property
    def per_second(self) -> float:
        return self.bytes / self.timing.median


@dataclass(frozen=True)
class Row:
    name: str
    timing: Timing
    bytes: int | None
    """What the rule has to read and write in a step. Unknown for a spec of one's own."""
    peak_bytes: int | None = None
    """The most memory in use besides parameters and gradients: the state and temporary arrays."""
    step_bytes: int | None = None
    """The part of that which is temporary."""

    @property
    def per_second(self) -> float | None:
        return self.bytes and self.bytes / self.timing.median


@dataclass(frozen=True)
class Part:
    """One workload. The subject's row is the first."""

    workload: Workload
    rows: list[Row]
    bandwidth: Bandwidth
    earlier: Timing | None = None
    """The subject's timing in the baseline."""
    threshold: float = 0.0

    @property
    def subject(self) -> Row:
        return self.rows[0]

    @property
    def peer(self) -> Row | None:
        """The fastest one."""
        return min(self.rows[1:], key=lambda row: row.timing.median, default=None)

    @property
    def speedup(self) -> float | None:
        return self.subject.timing.speedup_over(self.peer.timing) if self.peer else None

    @property
    def regressed(self) -> bool:
        """Slower by more than the threshold, with the middle halves of the turns wholly apart."""
        if self.earlier is None:
            return False
        now, earlier = self.subject.timing, self.earlier
        apart = now.quartiles[0] > earlier.quartiles[1]
        return apart and now.median > earlier.median * (1 + self.threshold)

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def share(self, row: Row) -> float | None:
        """Its bytes per second over those of a copy."""
        return row.per_second and row.per_second / self.bandwidth.per_second

    def cells(self, row: Row) -> tuple[str, ...]:
        rate = (
            (f"{row.per_second / 1e9:,.1f}", f"{self.share(row):.0%}")
            if row.per_second
            else ("", "")
        )
        peak = "" if row.peak_bytes is None else f"{row.peak_bytes / 1e6:,.1f} MB"
        return row.name, duration(row.timing.median), f"{row.timing.spread:.0%}", *rate, peak

    def described(self) -> str:
        return f"{self.workload}. A copy moves {self.bandwidth.per_second / 1e9:,.1f} GB/s."

    def sentences(self) -> list[str]:
        lines = [f"{self.speedup:.3g}× the speed of {self.peer.name}."] if self.peer else []
        if starved := sum(row.timing.starved > _STARVED for row in self.rows):
            lines.append(f"Unreliable: {starved} of {len(self.rows)} codes waited for a free core.")
        if self.earlier:
            change = self.subject.timing.median / self.earlier.median - 1
            verdict = "A regression" if self.regressed else "No regression"
            lines.append(
                f"{verdict}: {change:+.0%} on the baseline's {duration(self.earlier.median)}."
            )
        return lines

    def __str__(self) -> str:
        table = [HEADINGS, *map(self.cells, self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in table
        ]
        return printable(
            "\n  ".join([f"\n{self.workload.name}: {self.described()}", *lines, *self.sentences()])
        )


@dataclass(repr=False)
class BenchReport:
    subject: str
    spec: str
    dtype: str
    device: str
    """`cpu` or `cuda`."""
    machine: str
    seed: int
    hyper: dict[str, float]
    folder: Path | None = None
    versions: dict[str, str] = field(default_factory=dict)
    checks: dict[str, CheckReport] = field(default_factory=dict)
    """By name, for the subject and each peer that was asked for."""
    parts: dict[str, Part] = field(default_factory=dict)
    """By the name of the workload. Empty if a check did not pass."""
    errors: list[str] = field(default_factory=list)
    """Why something that passed its checks has no timing."""
    remarks: list[str] = field(default_factory=list)
    complete: bool = False

    @property
    def refused(self) -> list[str]:
        """The codes with a check that did not pass."""
        return [
            n for n, report in self.checks.items() if not all(map(allows_timing, report.results))
        ]

    @property
    def regressions(self) -> list[str]:
        return [name for name, part in self.parts.items() if part.regressed]

    @property
    def ok(self) -> bool:
        return self.complete and not (self.refused or self.errors or self.regressions)

    @property
    def headline(self) -> str:
        if self.refused:
            return f"Not timed: {self.refused[0]} did not pass its checks"
        if not self.complete:
            return "Not finished"
        if self.regressions:
            return f"Slower than the baseline: {', '.join(self.regressions)}"
        return "Not all was timed" if self.errors else "Checked and timed"

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        checks = [self.checked(name) for name in self.checks]
        return "\n".join(
            [self.heading(), *checks, *map(str, self.parts.values()), self.conclusion()]
        )

    def heading(self) -> str:
        hyper = ", ".join(f"{name}={value:g}" for name, value in self.hyper.items())
        title = f"{self.subject} as {self.spec}, {self.dtype}, on {self.machine}."
        return printable(f"{title} Seed {self.seed}.\nTimed with {hyper}.")

    def checked(self, name: str) -> str:
        report = self.checks[name]
        return "\n".join([printable(f"\nChecks of {name}"), *map(report.row, report.results)])

    def conclusion(self) -> str:
        lines = []
        for report in self.checks.values():
            lines += [f"\n{finding.check}: violated\n{finding}" for finding in report.failures]
        lines += ["", *self.errors, *self.remarks]
        verdict = "PASSED" if self.ok else "FAILED" if self.complete else "INTERRUPTED"
        lines.append(f"{verdict}. {self.headline}. Seed {self.seed}.")
        if self.folder:
            lines += [
                f"Report: {self.folder / 'bench.json'}",
                f"Page: {self.folder / 'bench.html'}",
            ]
        return printable("\n".join(lines))

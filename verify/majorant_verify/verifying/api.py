"""The steps of `majorant verify`."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from majorant_verify import InputError
from majorant_verify.checking.api import prepared
from majorant_verify.law import Law, all_laws
from majorant_verify.reporting.summary import Evidence
from majorant_verify.results import Result
from majorant_verify.verifying import runner
from majorant_verify.verifying.recording import Recording, Topic

LARGE = Topic(
    "check.large", "Tracked Adam equals its spec at both ends of a tensor of over 2³¹ elements."
)
_ON_HOST = "on the host, as it has no device code"


def matching(option: str, patterns: list[str], others: Sequence[str] = ()) -> list[Law]:
    """The laws that the patterns choose. Each has to match a law, or one of the other ids."""
    known = all_laws()
    for pattern in patterns:
        if not any(fnmatchcase(law_id, pattern) for law_id in [*known, *others]):
            raise InputError(f"{option} {pattern!r} matches no law; `majorant laws` lists them")
    return [law for law in known.values() if any(fnmatchcase(law.id, p) for p in patterns)]


def search(
    console: Console,
    laws: list[Law],
    plan: runner.Plan,
    workers: runner.Workers,
    recording: Recording,
) -> None:
    total = len(laws) + len(recording.finished)
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as progress:
        bars = {
            law.id: progress.add_task(law.id, total=plan.wanted(law), visible=False) for law in laws
        }

        def on_progress(law_id: str, cases: int) -> None:
            progress.update(bars[law_id], completed=cases, visible=cases > 0)

        for result, final in runner.run(laws, plan, workers, on_progress):
            progress.update(bars[result.id], visible=False)
            here = plan.backend == "cupy" and all_laws()[result.id].host_only and result.passed
            if here:
                result = replace(result, reason=", ".join(filter(None, [result.reason, _ON_HOST])))
            recording.add(result, final)
            if final:
                place = f"[{len(recording.finished)}/{total}]"
                console.print(
                    f"{place} {result.id}: {result.verdict}{f', {_ON_HOST}' if here else ''}"
                )


def past_32_bits(seed: int, folder: Path) -> tuple[Result, Evidence | None]:
    """The result of `LARGE`. Its findings have a folder of their own."""
    options: dict[str, Any] = {"options": {"track": True}, "large": True, "checks": "large"}
    checker, checks = prepared(
        "majorant:Adam", "adam", library="cupy", seed=seed, out=folder / "large", **options
    )
    (result,) = checker.run(checks)
    saved_as = result.counterexample and f"large/{result.counterexample}"
    evidence = next((finding.evidence for finding in checker.report.findings), None)
    return replace(result, id=LARGE.id, counterexample=saved_as, found=None), evidence

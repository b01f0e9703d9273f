"""The steps of `majorant verify`."""

from dataclasses import replace
from fnmatch import fnmatchcase

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from majorant_verify import InputError
from majorant_verify.law import Law, all_laws
from majorant_verify.reporting import display
from majorant_verify.reporting.report import Entry, Report
from majorant_verify.results import Verdict
from majorant_verify.verifying import runner
from majorant_verify.verifying.recording import Recording

_ON_HOST = "on the host, as it has no device code"


def matching(option: str, patterns: list[str]) -> list[Law]:
    """The laws that the patterns choose. Each has to match one."""
    known = all_laws()
    for pattern in patterns:
        if not any(fnmatchcase(law_id, pattern) for law_id in known):
            raise InputError(f"{option} {pattern!r} matches no law; `majorant laws` lists them")
    return [law for law in known.values() if any(fnmatchcase(law.id, p) for p in patterns)]


def entry_for(law: Law, may_skip: bool) -> Entry:
    return Entry(law.id, display.claim(law), law.hypotheses, Verdict.SKIPPED if may_skip else None)


def search(
    console: Console, laws: list[Law], plan: runner.Plan, workers: runner.Workers, report: Report
) -> None:
    recording, done = Recording(report), len(report.results)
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
                done += 1
                line = f"[{done}/{len(report.entries)}] {result.id}: {result.verdict}"
                console.print(f"{line}, {_ON_HOST}" if here else line)

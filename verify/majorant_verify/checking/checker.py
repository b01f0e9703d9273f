"""Runs the checks on one subject, shrinks what fails, and keeps the report up to date."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking import saved, searching, summarising
from majorant_verify.checking.claims import Mismatch
from majorant_verify.checking.definition import Attempt, Check
from majorant_verify.checking.findings import Finding
from majorant_verify.checking.scripts import script
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.shrinking import shrunk
from majorant_verify.checking.trial import KINDS, Trial
from majorant_verify.law import Undecided
from majorant_verify.reporting.folders import (
    CHECKED,
    REPORTS,
    claimed,
    claimed_or_subfolder,
    folder_name,
    writing,
)
from majorant_verify.reporting.publish import publish
from majorant_verify.reporting.report import Entry
from majorant_verify.results import Counterexample, Failure, Outcome, Result, Verdict
from majorant_verify.tally import BLIND, Batch, Tally
from majorant_verify.workers.remote import Remote
from majorant_verify.workers.worker import Lost

SHRINK_SECONDS = 5.0
"""Of CPU time, for each finding. A trial that costs a worker counts by the clock."""


class Checker:
    def __init__(self, remote: Remote[Setting], seed: int = 0, folder: Path | None = None) -> None:
        self.remote, self.setting, self._folder = remote, remote.local, folder
        self.report = summarising.new_report(self.setting, seed, folder)
        self.report.printed = remote.log
        self._spent = 0.0

    def run(self, checks: list[Check], write_report: bool = True) -> Iterator[Result]:
        """Yield each result once it is saved, so that an interrupt loses none."""
        report, library = self.report, self.setting.subject.library
        report.entries += (entries := [_entry(check) for check in checks])
        report.rerun = summarising.command(self.setting, checks, report.seed)
        save = publish if write_report else lambda _: None
        with ExitStack() as stack:
            if (folder := self._folder) and write_report:
                claim = claimed_or_subfolder if folder == default_folder(self.setting) else claimed
                report.folder = stack.enter_context(claim(folder, REPORTS))
            if library.device or library.name == "cupy":
                stack.callback(self.remote.dismiss)
            save(report)
            for check, entry in zip(checks, entries, strict=True):
                entry.result, entry.finished = self.run_one(check), True
                if entry.result.found:
                    entry.evidence = report.findings[-1].evidence
                save(report)
                yield entry.result
            if report.verdicts.get("reference") is Verdict.HOLDS:
                report.matches = report.spec
            elif report.spec is None or "reference" in report.verdicts:
                with suppress(Lost):  # Such a subject has failed a check, or would have.
                    report.matches = self.remote.call(searching.other_match)
            report.warnings += filter(None, [self.remote.warning])
            report.complete = True
            save(report)

    def run_one(self, check: Check) -> Result:
        started, (result, found) = time.perf_counter(), self.search(check)
        if found:
            result = self._with_finding(result, self._finding(check, self.shrink(check, found)))
        return replace(result, seconds=time.perf_counter() - started)

    def search(self, check: Check) -> tuple[Result, Attempt | None]:
        """The verdict, and the first trial that fails."""
        earlier: list[Trial] = []
        if self._folder:
            earlier, warnings = saved.earlier(self._folder, self.setting, check)
            self.report.warnings += warnings
        try:
            batch, found = self.remote.call(searching.search, check, self.report.seed, earlier)
        except Lost as lost:
            batch, found = Batch(obstacle=(Verdict.UNDECIDED, lost.label)), None
            if lost.killed and check.id == "large":
                batch.obstacle = Verdict.SKIPPED, f"out of memory, it seems. {lost.label}"
            elif lost.input:
                batch, found = Batch({lost.input.key: Outcome("fails")}), _fatal(lost.input, lost)
        if found and found.mismatch:
            batch.found = Counterexample(found.trial.case(), found.mismatch.failure)
        optional = _entry(check).excusable is not None
        tally = Tally(check.id, lambda failure: self._verdict(check, failure), optional=optional)
        return tally.add(batch).result(), found

    def shrink(self, check: Check, found: Attempt) -> Attempt:
        def attempt(trial: Trial) -> Attempt:
            return self._attempt(check, trial) if self._spent < deadline else Attempt(trial)

        # A subject that ends its worker may well do so in every check, and each start takes long.
        fatal = _is_fatal(found.mismatch)
        if fatal and any(_is_fatal(finding.mismatch) for finding in self.report.findings):
            return found
        deadline = self._spent + SHRINK_SECONDS
        smallest = shrunk(found, attempt, check.tunable, SHRINK_SECONDS)
        if fatal:
            return smallest
        confirmed = self._attempt(check, smallest.trial, Arithmetic.PRECISE)
        # A fault that shows only now and then has been confirmed once, and that trial stands.
        return confirmed if confirmed.mismatch else found

    def replayed(self, check: Check, trial: Trial) -> tuple[bool, str]:
        """Whether the subject passes this one trial now, and what to say about it."""
        title = f"{self.setting.subject.name}, {check.id}"
        try:
            attempt = self._attempt(check, trial, Arithmetic.PRECISE)
        except (Undecided, MemoryError) as reason:
            return False, f"{title}: {Verdict.SKIPPED}. {reason}"
        if attempt.mismatch:
            verdict = self._verdict(check, attempt.mismatch.failure)
            text = f"{title}: {verdict}\n{self._finding(check, attempt)}"
            return verdict is Verdict.REFUTED, text
        if (outcome := searching.outcome_of(attempt)).status == "blind":
            return False, f"{title}: {Verdict.UNDECIDED} on this case: {BLIND}"
        text = f"{title}: {outcome.status} on this case. {outcome.reason}"
        return outcome.status == "holds", text

    def _attempt(
        self, check: Check, trial: Trial, arithmetic: Arithmetic = Arithmetic.FAST
    ) -> Attempt:
        started = time.perf_counter()
        try:
            attempt, seconds = self.remote.call(searching.attempt, check, trial, arithmetic)
        except Lost as lost:
            attempt, seconds = _fatal(trial, lost), time.perf_counter() - started
        self._spent += seconds
        return attempt

    def _verdict(self, check: Check, failure: Failure) -> Verdict:
        failed = check.promised(self.setting) or failure.exception
        return Verdict.VIOLATED if failed else Verdict.REFUTED

    def _finding(self, check: Check, found: Attempt) -> Finding:
        trial, mismatch = found.trial, found.mismatch
        subject, spec = self.setting.subject, self.setting.spec
        assert mismatch is not None
        source = script(subject, check, trial, mismatch)
        finding = Finding(check.id, check.statement, trial, mismatch, source)
        if mismatch.failure.exception and not _is_fatal(mismatch):
            for kind, without in KINDS.items():
                other = without(trial)
                if other.key != trial.key and not self._attempt(check, other).mismatch:
                    finding.advice = f"If it refuses this on purpose, add {kind!r} to refuses."
                    break
        elif mismatch.form == "move" and spec and subject.built:
            known = subject.held | subject.fixed
            if assumed := [name for name in spec.undrawn(subject) if name not in known]:
                finding.advice = f"Assumed: {', '.join(assumed)}. State other values in options."
        return finding

    def _with_finding(self, result: Result, finding: Finding) -> Result:
        self.report.findings.append(finding)
        if self._folder and self.report.folder:
            with writing(self._folder):
                saved.save(self._folder, self.setting, finding)
            assert finding.counterexample is not None
            file = finding.counterexample.relative_to(self.report.folder, walk_up=True)
            result.counterexample = file.as_posix()
        return replace(result, reason=finding.mismatch.failure.label, found=finding.evidence.found)


def default_folder(setting: Setting) -> Path:
    identity = saved.identity(saved.description(setting))
    return CHECKED / f"{folder_name(setting.subject.name)}-{identity}"


def _entry(check: Check) -> Entry:
    """A spec that was hardly put to the test must not pass, but any other check may not apply."""
    excusable = None if check.id == "reference" else Verdict.NOT_APPLICABLE
    return Entry(check.id, check.statement, excusable=excusable)


def _fatal(trial: Trial, lost: Lost) -> Attempt:
    return Attempt(trial, Mismatch(Failure(lost.label, "fatal"), step=lost.progress + 1))


def _is_fatal(mismatch: Mismatch | None) -> bool:
    return mismatch is not None and mismatch.failure.cause == "fatal"

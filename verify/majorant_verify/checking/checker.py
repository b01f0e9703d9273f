"""Runs the checks on one subject: saved trials first, then drawn ones, then shrinking."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking import saved
from majorant_verify.checking.definition import Attempt, Check
from majorant_verify.checking.findings import CheckReport, Finding
from majorant_verify.checking.scripts import script
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.shrinking import shrunk
from majorant_verify.checking.summarising import summarised
from majorant_verify.checking.trial import KINDS, Trial
from majorant_verify.law import NotApplicable, Undecided
from majorant_verify.reporting.folders import REPORTS, claimed, claimed_or_subfolder, writing
from majorant_verify.reporting.publish import publish
from majorant_verify.reporting.report import versions
from majorant_verify.results import Counterexample, Result, Verdict
from majorant_verify.tolerance import enough

SHRINK_SECONDS = 5.0
"""Of CPU time, for each finding."""

_MOST_BLIND = 2
"""For each telling case. Short runs alone must not pass a spec whose bound fails later."""

_TOO_SMALL = "the steps were too small to tell from rounding"
_BLIND = "the spec's error bound was infinite, or as large as the steps"


class Checker:
    def __init__(self, setting: Setting, seed: int, folder: Path | None) -> None:
        self.setting, self._folder = setting, folder
        subject, spec = setting.subject, setting.spec
        names = subject.name, subject.library.name, str(spec) if spec else None
        self.report = CheckReport(*names, seed, _settings(setting), folder=folder)

    def run(self, checks: list[Check], write_report: bool = True) -> Iterator[Result]:
        """Yield each result once it is saved, so that a subject which crashes loses none."""
        folder = self._folder
        if folder is None or not write_report:
            yield from self._run(checks, write_report)
            return
        claim = claimed_or_subfolder if folder == default_folder(self.setting) else claimed
        with claim(folder, REPORTS) as self.report.folder:
            yield from self._run(checks, write_report)

    def _run(self, checks: list[Check], write_report: bool) -> Iterator[Result]:
        def save() -> None:
            if write_report:
                self._save(checks)

        save()
        for check in checks:
            result = self.run_one(check)
            save()
            yield result
        spec, held = self.setting.spec, self.report.verdicts.get("reference") is Verdict.HOLDS
        if held or spec is None or "reference" in self.report.verdicts:
            match = spec if held else self.setting.match
            self.report.matches = str(match) if match and (held or match != spec) else None
        self.report.complete = True
        save()

    def run_one(self, check: Check) -> Result:
        started, result = time.perf_counter(), Result(check.id, Verdict.HOLDS)
        if found := self.search(check, result):
            self._adopt(check, self.shrink(check, found), result)
        result.seconds = time.perf_counter() - started
        self.report.results.append(result)
        return result

    def search(self, check: Check, result: Result) -> Attempt | None:
        """The first trial that fails. The counts, and any other verdict, go into `result`."""
        reasons: Counter[str] = Counter()
        try:
            for trial in self._trials(check):
                outcome = check.attempt(self.setting, trial, Arithmetic.PRECISE)
                if outcome.not_applicable:
                    reasons[outcome.not_applicable] += 1
                    result.not_applicable += 1
                    continue
                result.cases += 1
                result.nontrivial += outcome.telling
                # Wide bounds are the nature of half precision, and no flaw of the spec.
                result.undecided += outcome.blind and not trial.half
                if outcome.mismatch:
                    return outcome
        except NotApplicable as reason:
            reasons[str(reason)] += 1
        except Undecided as reason:
            result.verdict, result.reason = Verdict.SKIPPED, str(reason)
            return None
        swamped = result.undecided > _MOST_BLIND * result.nontrivial
        if swamped or not enough(result.nontrivial, result.cases):
            # A spec that was hardly put to the test must not pass.
            untested = check.id == "reference" or result.undecided
            result.verdict = Verdict.UNDECIDED if untested else Verdict.NOT_APPLICABLE
            why = _BLIND if result.undecided else _TOO_SMALL
            few = f"only {result.nontrivial} of {result.cases} cases were telling: {why}"
            result.reason = max(reasons, key=reasons.__getitem__, default=few)
        return None

    def shrink(self, check: Check, found: Attempt) -> Attempt:
        def attempt(trial: Trial) -> Attempt:
            return check.attempt(self.setting, trial, Arithmetic.FAST)

        smallest = shrunk(found, attempt, check.tunable, SHRINK_SECONDS)
        confirmed = check.attempt(self.setting, smallest.trial, Arithmetic.PRECISE)
        # A fault that shows only now and then has been confirmed once, and that trial stands.
        return confirmed if confirmed.mismatch else found

    def _save(self, checks: list[Check]) -> None:
        if (folder := self.report.folder) is None:
            return
        report, packages = self.report, self.setting.subject.library.packages
        names = ("ok", "complete", "seed", "matches", "positive", "monotone", "bounds")
        document = {name: getattr(report, name) for name in names} | saved.description(self.setting)
        document["versions"] = versions(("majorant", "numpy", *packages))
        document["laws"] = [result.record() for result in report.results]
        summary = summarised(report, self.setting, checks, document["versions"])
        publish(folder, document, summary)

    def _trials(self, check: Check) -> Iterator[Trial]:
        count = check.count(self.setting)
        if self._folder:
            trials, warnings = saved.earlier(self._folder, self.setting, check)
            self.report.warnings += warnings
            yield from trials
        for index in range(count):
            for dtype in check.dtypes(self.setting):
                yield check.trial(self.setting, self.report.seed, dtype, index)

    def _adopt(self, check: Check, found: Attempt, result: Result) -> None:
        finding = finding_of(self.setting, check, found)
        result.verdict = verdict_of(self.setting, check, finding)
        result.reason = finding.mismatch.failure.label
        result.found = Counterexample(found.trial.case(), finding.mismatch.failure)
        self.report.findings.append(finding)
        if self._folder:
            with writing(self._folder):
                saved.save(self._folder, self.setting, finding)
            assert finding.counterexample is not None
            place = self.report.folder or self._folder
            result.counterexample = finding.counterexample.relative_to(
                place, walk_up=True
            ).as_posix()


def finding_of(setting: Setting, check: Check, found: Attempt) -> Finding:
    trial, mismatch = found.trial, found.mismatch
    assert mismatch is not None
    source = script(setting.subject, check, trial, mismatch)
    finding = Finding(check.id, check.statement, trial, mismatch, source)
    if mismatch.failure.exception:
        for kind, without in KINDS.items():
            other = without(trial)
            if (
                other.key != trial.key
                and not check.attempt(setting, other, Arithmetic.FAST).mismatch
            ):
                finding.advice = f"If it refuses such input on purpose, add {kind!r} to refuses."
                break
    elif mismatch.form == "move" and setting.spec and setting.subject.built:
        known = setting.subject.held | setting.subject.fixed
        if assumed := [name for name in setting.spec.undrawn(setting.subject) if name not in known]:
            finding.advice = f"Assumed: {', '.join(assumed)}. State other values in options."
    return finding


def verdict_of(setting: Setting, check: Check, finding: Finding) -> Verdict:
    failed = check.promised(setting) or finding.mismatch.failure.exception
    return Verdict.VIOLATED if failed else Verdict.REFUTED


def replayed(setting: Setting, check: Check, trial: Trial) -> tuple[bool, str]:
    """Whether the subject passes this one trial now, and what to say about it."""
    title = f"{setting.subject.name}, {check.id}"
    try:
        outcome = check.attempt(setting, trial, Arithmetic.PRECISE)
    except (Undecided, MemoryError) as reason:
        return False, f"{title}: {Verdict.SKIPPED}. {reason}"
    if outcome.mismatch:
        finding = finding_of(setting, check, outcome)
        verdict = verdict_of(setting, check, finding)
        return verdict is Verdict.REFUTED, f"{title}: {verdict}\n{finding}"
    if outcome.blind and not trial.half:
        return False, f"{title}: {Verdict.UNDECIDED} on this case: {_BLIND}"
    verdict = Verdict.NOT_APPLICABLE if outcome.not_applicable else Verdict.HOLDS
    return not outcome.not_applicable, f"{title}: {verdict} on this case. {outcome.not_applicable}"


def default_folder(setting: Setting) -> Path:
    name = re.sub(r"\W+", "-", setting.subject.name).strip("-")[-80:]
    return Path(".majorant", f"{name}-{saved.identity(saved.description(setting))}")


def _settings(setting: Setting) -> str:
    subject, spec = setting.subject, setting.spec
    parts = [f"Dtypes: {', '.join(setting.dtypes)}."]
    if spec:
        drawn = spec.drawn(subject)
        values = spec.undrawn(subject).items()
        fixed = [f"{k}={v:g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in values]
        parts += [f"Drawn: {', '.join(drawn) or 'nothing'}."]
        parts += [f"Taken as fixed: {', '.join(fixed)}."] * bool(fixed)
    return " ".join(parts + [f"May refuse: {', '.join(setting.refuses)}."] * bool(setting.refuses))

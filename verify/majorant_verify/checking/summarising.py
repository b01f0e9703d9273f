"""What the page and the JUnit file say of a `check`."""

import shlex

from majorant_verify.checking.catalogue import CHECKS
from majorant_verify.checking.definition import Check
from majorant_verify.checking.findings import CheckReport
from majorant_verify.checking.scripts import literal
from majorant_verify.checking.setting import LARGE, Setting
from majorant_verify.checking.trial import DEFAULT_DTYPES
from majorant_verify.reporting.summary import Entry, Summary
from majorant_verify.results import Verdict
from majorant_verify.rules import RULES

_UNNAMED = "MODULE:NAME"


def summarised(
    report: CheckReport, setting: Setting, checks: list[Check], versions: dict[str, str]
) -> Summary:
    results = {result.id: result for result in report.results}
    evidence = {finding.check: finding.evidence for finding in report.findings}
    entries = [
        Entry(
            check.id,
            check.statement,
            results.get(check.id),
            finished=check.id in results,
            excused=report.verdicts.get(check.id) is Verdict.NOT_APPLICABLE,
            evidence=evidence.get(check.id),
        )
        for check in checks
    ]
    facts = {"seed": report.seed, "settings": report.settings, **versions}
    rerun = _command(setting, checks, report.seed)
    return Summary(
        "check", report.title(), report.ok, report.complete, entries, facts, rerun, report.remarks()
    )


def _command(setting: Setting, checks: list[Check], seed: int) -> str:
    """What a command line cannot name is left for the reader to fill in."""
    subject, spec = setting.subject, setting.spec
    offered = [check for check in CHECKS.values() if check.asked(setting)]
    known = spec is not None and spec.rule in RULES
    options = {
        "--spec": [spec.rule if known or ":" in spec.rule else _UNNAMED] if spec else [],
        "--variant": (spec.variant or ["torch"]) if spec and known else [],
        "--set": [f"{key}={literal(value) or '...'}" for key, value in subject.options.items()],
        "--dtype": setting.dtypes if setting.dtypes != DEFAULT_DTYPES else [],
        "--refuses": setting.refuses,
        "--only": [check.id for check in checks] if checks != offered else [],
        "--library": [subject.library.name],
        "--device": [subject.library.device] if subject.library.device else [],
        "--seed": [seed],
    }
    words = ["majorant", "check", subject.address or _UNNAMED]
    words += [str(word) for name, values in options.items() for v in values for word in (name, v)]
    words += ["--large"] * bool(setting.large) + ["--schedules"] * setting.schedules
    other_size = f"  # the run had large={setting.large}" * (setting.large not in (0, LARGE))
    return shlex.join(words) + other_size

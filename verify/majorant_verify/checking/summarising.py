"""What a report says of the call of `check`."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from majorant_verify.checking import saved
from majorant_verify.checking.catalogue import CHECKS
from majorant_verify.checking.definition import Check
from majorant_verify.checking.findings import CheckReport
from majorant_verify.checking.scripts import literal
from majorant_verify.checking.setting import LARGE, Setting
from majorant_verify.checking.trial import DEFAULT_DTYPES
from majorant_verify.rules import RULES

_UNNAMED = "MODULE:NAME"


def new_report(setting: Setting, seed: int, folder: Path | None) -> CheckReport:
    subject, spec = setting.subject, setting.spec
    return CheckReport(
        subject=subject.name,
        library=subject.library.name,
        spec=str(spec) if spec else None,
        seed=seed,
        settings=" ".join(_settings(setting)),
        facts=saved.description(setting),
        packages=("majorant", "numpy", *subject.library.packages),
        folder=folder,
    )


def _settings(setting: Setting) -> Iterator[str]:
    yield f"Dtypes: {', '.join(setting.dtypes)}."
    if spec := setting.spec:
        yield f"Drawn: {', '.join(spec.drawn(setting.subject)) or 'nothing'}."
        if values := spec.undrawn(setting.subject).items():
            fixed = [f"{k}={v:g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in values]
            yield f"Taken as fixed: {', '.join(fixed)}."
    if setting.refuses:
        yield f"May refuse: {', '.join(setting.refuses)}."


def command(setting: Setting, checks: list[Check], seed: int) -> str:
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
    words += [flag for flag in ("--large", "--schedules") if getattr(setting, flag[2:])]
    usual = setting.large in (0, LARGE)
    return shlex.join(words) + ("" if usual else f"  # the run had large={setting.large}")

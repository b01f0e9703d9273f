"""Counterexample files of `check`. They are case files whose case also says what was checked."""

import ast
import hashlib
import json
from pathlib import Path
from typing import Any

from majorant_verify import InputError, casefile
from majorant_verify.checking.catalogue import CHECKS
from majorant_verify.checking.definition import Check
from majorant_verify.checking.findings import Finding
from majorant_verify.checking.scripts import literal
from majorant_verify.checking.setting import Setting, dtype_names, kind_names
from majorant_verify.checking.specs import Spec, chosen
from majorant_verify.checking.trial import Trial
from majorant_verify.law import Case
from majorant_verify.reporting.report import write_atomically
from majorant_verify.results import Counterexample
from majorant_verify.rules import RULES
from majorant_verify.rules.hyperparameters import USUAL
from majorant_verify.subjects import addresses
from majorant_verify.subjects.subject import Subject

PREFIX = "subject."
"""In place of a law's id, a file has this and the id of a check."""


def description(setting: Setting) -> dict[str, Any]:
    subject, spec = setting.subject, setting.spec
    return {
        "subject": subject.name,
        "library": subject.library.name,
        "device": subject.library.device and str(subject.library.device),
        # As Python source, since JSON has no tuples. None stands for what is not plain data.
        "options": [[key, literal(value)] for key, value in sorted(subject.options.items())],
        "spec": spec.rule if spec else None,
        "variant": list(spec.variant) if spec else [],
        "dtypes": list(setting.dtypes),
        "refuses": list(setting.refuses),
    }


def identity(described: dict[str, Any]) -> str:
    """The same for every call on one subject with the same options and spec."""
    fields = [described[key] for key in ("subject", "options", "spec", "variant")]
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:8]


def save(folder: Path, setting: Setting, finding: Finding) -> None:
    case = {"setting": description(setting), "trial": finding.trial.case()}
    # Named by its content, so that a later run overwrites no other case.
    name = f"{finding.check}-{casefile.digest(case).hex()[:8]}"
    finding.counterexample = folder / "counterexamples" / f"{name}.json"
    finding.script = finding.counterexample.with_suffix(".py")
    subject = setting.subject
    if not addresses.trusted(subject.name, lambda: subject.make):
        finding.naming = ("--subject", subject.address or "MODULE:NAME")
    found = Counterexample(case, finding.mismatch.failure)
    casefile.save(finding.counterexample, PREFIX + finding.check, found)
    write_atomically(finding.script, finding.source)


def earlier(folder: Path, setting: Setting, check: Check) -> tuple[list[Trial], list[str]]:
    """The saved trials that this call could have drawn, and a warning for each unreadable file."""
    trials, warnings = [], []
    for file in sorted((folder / "counterexamples").glob(f"{check.id}-*.json")):
        try:
            _, described, trial = _parts(file, *casefile.load(file))
        except InputError as error:
            warnings.append(f"Not tried: {error}.")
            continue
        if identity(described) == identity(description(setting)) and trial.dtype in setting.dtypes:
            # The subject may have lost a hyperparameter since.
            hyper = {k: v for k, v in trial.hyper.items() if setting.subject.takes(k, wanted=True)}
            trials.append(_with_known_names(setting, trial.but(hyper=hyper)))
    return trials, warnings


def restored(
    file: Path, law_id: str, case: Case, subject: str | None, spec: str | None, options: Any
) -> tuple[Setting, Check, Trial]:
    """What a file describes. The last three arguments are the user's, and replace the file's."""
    check, described, trial = _parts(file, law_id, case)
    try:
        sources = {key: source for key, source in described["options"] if key not in options}
        if missing := [key for key, source in sources.items() if source is None]:
            raise InputError(f"the option {missing[0]!r} is not plain data; give it with --set")
        options = {key: ast.literal_eval(source) for key, source in sources.items()} | options
        if subject is None:
            addresses.imported_for_a_file(described["subject"], "--subject")
        target = subject or described["subject"]
        made = Subject(target, options, described["library"], described["device"])
        rule, kinds = spec or described["spec"], kind_names(described["refuses"])
        if spec is None and rule is not None and rule not in RULES:
            rule_spec: Any = Spec.of(addresses.imported_for_a_file(rule, "--spec"), rule)
        else:
            rule_spec = chosen(made, rule, described["variant"] if rule in RULES else None)
        setting = Setting(made, rule_spec, dtype_names(described["dtypes"]), kinds)
    except InputError as error:
        raise InputError(f"cannot replay {file}: {error}") from None
    except (ValueError, TypeError, KeyError, SyntaxError, AttributeError) as error:
        raise InputError(f"{file} does not hold a case of {law_id}: {error}") from None
    if check.id in ("reference", "memory") and setting.spec is None:
        raise InputError(f"{file} does not hold a case of {law_id}: it names no spec")
    return setting, check, _with_known_names(setting, trial)


def _with_known_names(setting: Setting, trial: Trial) -> Trial:
    known = USUAL | (setting.spec.centres(setting.subject) if setting.spec else {})
    return trial.but(hyper={name: value for name, value in trial.hyper.items() if name in known})


def _parts(file: Path, law_id: str, case: Case) -> tuple[Check, dict[str, Any], Trial]:
    try:
        identity(case["setting"])
        return CHECKS[law_id.removeprefix(PREFIX)], case["setting"], Trial.from_case(case["trial"])
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{file} does not hold a case of {law_id}: {error}") from None

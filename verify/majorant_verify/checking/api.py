"""`check`, and the same checks as pytest tests."""

import inspect
import secrets
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from importlib import import_module
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from majorant_verify import InputError
from majorant_verify.checking.catalogue import CHECKS
from majorant_verify.checking.checker import Checker, default_folder
from majorant_verify.checking.definition import Check
from majorant_verify.checking.findings import CheckReport
from majorant_verify.checking.setting import LARGE, Setting, dtype_names, kind_names
from majorant_verify.checking.specs import chosen
from majorant_verify.checking.trial import DEFAULT_DTYPES
from majorant_verify.reporting.folders import REPORTS, claims_out, withdraw_reports
from majorant_verify.subjects import addresses
from majorant_verify.subjects.subject import Subject
from majorant_verify.workers import TIMEOUT
from majorant_verify.workers.journal import watched
from majorant_verify.workers.remote import Remote
from majorant_verify.workers.worker import Lost


@claims_out(REPORTS)
def check(
    subject: Any, spec: str | Callable[..., Any] | None = None, **settings: Any
) -> CheckReport:
    """Check an optimizer, and return a report with `ok`, `failures` and a readable `str`.

    `subject` is a `torch.optim` class, an optax transformation or its factory, or any callable
    `make(params, **hyperparameters)` whose result has `step(grads)`. `spec` is `sgd`, `adagrad`,
    `rmsprop`, `adam`, `adamw`, `amsgrad`, a function `(theta, g, state, **hyperparameters)` that
    returns the new θ, or None for the checks that need no reference.

    Keywords:
        variant: names of departures from torch's rule. By default, the subject's documented ones.
        options: further arguments of the subject. A hyperparameter given here is not drawn.
        dtypes: float64 and float32 by default; float16 and bfloat16 can be added.
        refuses: kinds of input on which an exception is no finding.
        large: also check a tensor past 2³¹ elements, or of this many.
        schedules: also check a rate that changes from step to step.
        checks: the ids of the checks to run, if not all.
        library: `numpy`, `cupy`, `torch` or `optax`. Only CuPy has to be named.
        device: where torch's tensors go.
        timeout: seconds after which one call of the subject counts as a hang. None: no worker
            process, so that a debugger can reach the subject, and a crash ends this process.
        seed: repeats an earlier run.
        out: where findings are saved and looked for; by default under `.majorant`. False: nowhere.
    """
    try:
        checker, checks = prepared(subject, spec, **settings)
    except Exception:
        if settings.get("out") is None:
            core = getattr(subject, "func", subject)
            name = getattr(core, "__qualname__", type(core).__name__)
            address = addresses.address_of(subject) or addresses.address_of(core)
            withdraw_reports(subject if isinstance(subject, str) else address or name)
        raise
    for _ in checker.run(checks):
        pass
    return checker.report


def parametrize_with_checks(
    subject: Any, spec: str | Callable[..., Any] | None = None, **settings: Any
) -> Callable[..., None]:
    """Return a pytest test with a case for each check. The arguments are those of `check`.

    test_my_adam = parametrize_with_checks(MyAdam, spec="adam")
    """
    pytest = import_module("pytest")
    template, checks = prepared(subject, spec, **settings)

    def test(check_id: str) -> None:
        if not isinstance(check_id, str):
            raise TypeError("this is no decorator: write test_x = parametrize_with_checks(...)")
        checker = Checker(template.remote, template.report.seed, template.report.folder)
        [result] = checker.run([CHECKS[check_id]], write_report=False)
        print(checker.report.log, end="")  # pytest shows it beside a failure.
        checker.report.printed.clear()
        if checker.report.entries[0].excused:
            pytest.skip(f"not applicable: {result.reason}")
        if not result.passed:
            pytest.fail(str(checker.report), pytrace=False)

    marked: Callable[..., None] = pytest.mark.parametrize("check_id", [c.id for c in checks])(test)
    return marked


def prepared(
    subject: Any,
    spec: str | Callable[..., Any] | None = None,
    *,
    variant: str | Iterable[str] | None = None,
    options: Mapping[str, Any] | None = None,
    dtypes: Any = DEFAULT_DTYPES,
    refuses: str | Iterable[str] = (),
    large: bool | int = False,
    schedules: bool = False,
    checks: str | Iterable[str] | None = None,
    library: str | None = None,
    device: str | None = None,
    timeout: float | None = TIMEOUT,
    seed: int | None = None,
    out: str | PathLike[str] | Literal[False] | None = None,
) -> tuple[Checker, list[Check]]:
    """Validate the arguments of `check`. No check is run and nothing is written yet."""
    seed = secrets.randbelow(2**32) if seed is None else seed
    for name, value in [("seed", seed), ("large", large)]:
        if not isinstance(value, Integral) or value < 0:
            raise InputError(f"{name} must be a whole number of at least 0, got {value!r}")
    if not (timeout is None or (isinstance(timeout, int | float) and timeout > 0)):
        raise InputError(f"timeout must be a positive number of seconds, got {timeout!r}")
    dtypes, refuses = dtype_names(dtypes), kind_names(refuses)
    size = LARGE if large is True else int(large)

    def build(library: str | None) -> Setting:
        made = Subject(subject, options, library, device)
        rule = chosen(made, spec, variant)
        return Setting(made, rule, dtype_names(dtypes), refuses, size, schedules)

    setting = build(library or _library_of_factory(subject, options, timeout))
    remote = Remote(setting, partial(build, setting.subject.library.name), timeout)
    offered = {id: check for id, check in CHECKS.items() if check.asked(setting)}
    ids = set(offered if checks is None else [checks] if isinstance(checks, str) else checks)
    if not ids or ids - set(offered):
        raise InputError(f"checks must be some of {', '.join(offered)}; got {sorted(ids)}")
    folder = None if out is False else default_folder(setting) if out is None else Path(out)
    return Checker(remote, int(seed), folder), [c for id, c in offered.items() if id in ids]


def _library_of_factory(subject: Any, options: Any, timeout: float | None) -> str | None:
    """Beside torch or optax, `Subject` calls a function to learn about it, which may be fatal."""
    make = addresses.imported(subject) if isinstance(subject, str) else subject
    loaded = [name for name in ("torch", "optax") if name in sys.modules]
    if not loaded or inspect.isclass(getattr(make, "func", make)):
        return None
    with suppress(Lost):
        return Remote(subject, lambda: subject, timeout).call(_library_beside, loaded, options)
    return "numpy"


def _library_beside(subject: Any, modules: Iterable[str], options: Any) -> str:
    for name in modules:
        import_module(name)
    with watched(None):
        return Subject(subject, options).library.name

"""Optimizers to measure `check` with: `faulty.FAULTY` must all fail, and `correct.CORRECT` pass."""

from typing import Any, NamedTuple

from majorant_verify.checking.api import prepared


class Entry(NamedTuple):
    name: str
    subject: Any
    spec: Any
    settings: dict
    """Further arguments of `check`."""
    kind: str = ""


def first_failure(entry, seed, first=()):
    """The finding of the first check that fails. Those in `first` run before the others."""
    checker, checks = prepared(entry.subject, entry.spec, seed=seed, out=False, **entry.settings)
    checks.sort(key=lambda check: check.id not in first)
    failures = (failure for _ in checker.run(checks) for failure in checker.report.failures)
    return next(failures, None)

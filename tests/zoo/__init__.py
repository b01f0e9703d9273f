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


def first_failure(entry, seed):
    """Run the checks in their order, and stop at the first that fails. Return its finding."""
    checker, checks = prepared(entry.subject, entry.spec, seed=seed, out=False, **entry.settings)
    failures = (failure for _ in checker.run(checks) for failure in checker.report.failures)
    return next(failures, None)

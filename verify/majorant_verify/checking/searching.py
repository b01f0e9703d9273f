"""The parts of a check that run the subject. `checker.py` has a worker do them."""

import copyreg
import time
from collections.abc import Iterator

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking.catalogue import CHECKS
from majorant_verify.checking.definition import Attempt, Check
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.trial import Trial
from majorant_verify.law import NotApplicable, Undecided
from majorant_verify.results import Outcome, Verdict
from majorant_verify.tally import Batch


def search(
    setting: Setting, check: Check, seed: int, earlier: list[Trial]
) -> tuple[Batch, Attempt | None]:
    """The saved trials, then drawn ones, up to the first that fails."""

    def trials() -> Iterator[Trial]:
        count = check.count(setting)
        yield from earlier
        for index in range(count):
            yield from (check.trial(setting, seed, dtype, index) for dtype in check.dtypes(setting))

    batch = Batch(covering=True)
    try:
        for trial in trials():
            attempt = check.attempt(setting, trial, Arithmetic.PRECISE)
            batch.outcomes[trial.key] = outcome_of(attempt)
            if attempt.mismatch:
                return batch, attempt
    except NotApplicable as reason:
        batch.obstacle = Verdict.NOT_APPLICABLE, str(reason)
    except Undecided as reason:
        batch.obstacle = Verdict.SKIPPED, str(reason)
    return batch, None


def outcome_of(attempt: Attempt) -> Outcome:
    if attempt.not_applicable:
        return Outcome("not-applicable", attempt.not_applicable)
    # Wide bounds are the nature of half precision, and no flaw of the spec.
    if attempt.blind and not attempt.trial.half:
        return Outcome("blind")
    return Outcome("fails" if attempt.mismatch else "holds", nontrivial=attempt.telling)


def attempt(
    setting: Setting, check: Check, trial: Trial, arithmetic: Arithmetic
) -> tuple[Attempt, float]:
    """With the CPU time that it took."""
    started = time.process_time()
    return check.attempt(setting, trial, arithmetic), time.process_time() - started


def other_match(setting: Setting) -> str | None:
    """The known rule that it follows, if that is not its spec."""
    return str(setting.match) if setting.match and setting.match != setting.spec else None


def _named(id: str) -> Check:
    return CHECKS[id]


# A check is made of functions, and the worker has its own catalogue.
copyreg.pickle(Check, lambda check: (_named, (check.id,)))

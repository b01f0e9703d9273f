"""The library's diagonal optimizers, put through the checks that `check` gives anyone's."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.cases import DIAGONAL, OPTIMIZERS
from majorant_verify.checking.catalogue import CHECKS
from majorant_verify.checking.definition import Check
from majorant_verify.checking.setting import LARGE, Setting
from majorant_verify.checking.specs import chosen
from majorant_verify.checking.trial import Trial
from majorant_verify.law import Case, Search, Sides, law
from majorant_verify.subjects import backend
from majorant_verify.subjects.subject import Subject

_SHARES = {"reference": 0.4, "sizes": 0.15, "layout": 0.15, "resume": 0.1, "long": 0.02}
_OTHER_SHARE = 0.05
_ONE_CASE = 1e-9
_LARGE_ON_HOST = 2**23 + 2**10 + 1


def _setting(optimizer: str, track: bool = False) -> Setting:
    return _setting_on(backend.current(), optimizer, track)


@cache
def _setting_on(library: str, optimizer: str, track: bool) -> Setting:
    subject = Subject(OPTIMIZERS[optimizer], {"track": track}, library=library)
    return Setting(subject, chosen(subject, optimizer, None), schedules=True)


def _case(check: Check, seed: int) -> Case:
    rng = np.random.default_rng(seed)
    optimizer = str(rng.choice([rule for rule in DIAGONAL if check.promised(_setting(rule))]))
    setting = _setting(optimizer)
    dtype, index = rng.choice(list(check.dtypes(setting))), rng.integers(check.count(setting))
    trial = check.trial(setting, seed, str(dtype), int(index))
    method = {"optimizer": optimizer, "check": check.id, "track": bool(rng.integers(2))}
    return method | trial.case()


@law(
    "check.diagonal",
    "The diagonal optimizers pass every default check of `check` against their own specs, and "
    "the check of schedules.",
    *(
        Search(st.integers(0, 2**32).map(partial(_case, check)), _SHARES.get(id, _OTHER_SHARE))
        for id, check in CHECKS.items()
        if check.asked(_setting("adam"))
    ),
    about="code",
)
def diagonal(
    arithmetic: Arithmetic, optimizer: str, check: str, track: bool = False, **trial: Any
) -> Sides:
    yield from CHECKS[check].claims(_setting(optimizer, track), Trial.from_case(trial), arithmetic)


def _large_case(seed: int) -> Case:
    size = LARGE if backend.current() == "cupy" else _LARGE_ON_HOST
    return CHECKS["large"].trial(replace(_setting("adam"), large=size), seed, "float32", 0).case()


@law(
    "check.large",
    "Tracked Adam equals its spec at both ends of a tensor of over 2³¹ elements on a GPU, and of "
    "over 2²³ on the host.",
    # Without the filter, the one case would always be the simplest.
    Search(st.integers(0, 2**32).filter(lambda seed: seed % 2**16).map(_large_case), _ONE_CASE),
    about="code",
    huge=True,
)
def large(arithmetic: Arithmetic, **trial: Any) -> Sides:
    yield from CHECKS["large"].claims(_setting("adam", True), Trial.from_case(trial), arithmetic)

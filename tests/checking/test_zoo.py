"""`check` fails every faulty subject and passes every correct one. `nox -s power` measures more."""

from functools import cache
from statistics import median

import numpy as np
import pytest

from majorant_verify import check
from majorant_verify.checking import checker
from zoo import baselines, first_failure, plain
from zoo.correct import CORRECT
from zoo.faulty import FAULTY

NAMED = {entry.name: entry for entry in FAULTY}

# Each check draws its own trials, so starting with the likely ones only saves time.
LIKELY = {
    "state not kept": ["independence", "determinism"],
    "paths disagree": ["sizes"],
    "layout": ["shapes", "layout", "empty", "moves"],
    "long runs": ["long"],
    "resume": ["resume"],
    "32-bit indices": ["large"],
}


@pytest.fixture(autouse=True)
def brief_shrinking(monkeypatch):
    monkeypatch.setattr(checker, "SHRINK_SECONDS", 1)


@cache
def finding(name):
    entry = NAMED[name]
    opted = ["schedules"] * ("schedules" in entry.settings)
    opted += ["finite", "memory"] * ("dtypes" in entry.settings)
    return first_failure(entry, 0, opted or LIKELY.get(entry.kind, ()))


def run(source):
    with np.errstate(all="ignore"):
        exec(source, {})


@pytest.mark.parametrize("name", NAMED)
def test_a_fault_is_caught_and_its_script_fails_until_it_is_mended(name):
    found = finding(name)
    assert found is not None
    assert len(found.source.splitlines()) <= 32
    with pytest.raises(Exception) as raised:  # noqa: PT011
        run(found.source)
    assert raised.typename == (found.mismatch.failure.exception or "AssertionError")
    mended = f"zoo.plain import {NAMED[name].subject.__name__} as {name}"
    run(found.source.replace(f"zoo.faulty import {name}", mended))


def test_the_median_counterexample_is_tiny():
    quick = [finding(e.name) for e in FAULTY if e.kind in ("wrong formula", "another convention")]
    assert len(quick) > 30
    assert median(found.steps for found in quick) <= 2
    assert median(found.elements for found in quick) == 1


@pytest.mark.parametrize("entry", CORRECT, ids=lambda entry: entry.name)
def test_a_correct_subject_passes(entry):
    report = check(entry.subject, entry.spec, seed=100, out=False, **entry.settings)
    assert report.ok, str(report)


def test_single_precision_state_passes_in_half_precision():
    chosen = ["reference", "memory", "finite", "layout", "resume"]
    report = check(
        plain.Adam, "adam", dtypes=["float16", "bfloat16"], checks=chosen, out=False, seed=0
    )
    assert report.verdicts == dict.fromkeys(chosen, "holds"), str(report)


@pytest.mark.parametrize(
    ("name", "match", "variant"),
    [
        ("eps_inside_the_root", "adam (eps-inside-root)", "eps-inside-root"),
        ("eps_before_correction", "adam (eps-before-correction)", "eps-before-correction"),
        ("rmsprop_eps_inside", "rmsprop (eps-inside-root)", "eps-inside-root"),
        ("maximum_after_correction", "amsgrad (max-after)", "max-after"),
        ("decay_after_the_step", "adamw (decay-after-step)", "decay-after-step"),
        ("accumulator_starts_high", "adagrad (initial-accumulator)", "initial-accumulator"),
        ("decay_coupled", "adam", None),
        ("decay_decoupled", "adamw", None),
        ("maximum_in_a_temporary", "adam", None),
    ],
)
def test_another_convention_is_named_and_can_be_asked_for(name, match, variant):
    entry, settings = NAMED[name], {"checks": "reference", "seed": 0, "out": False}
    report = check(entry.subject, entry.spec, **settings)
    assert (report.ok, report.matches) == (False, match)
    assert f"and matches {match}." in str(report)
    assert check(entry.subject, match.split()[0], variant=variant, dtypes="float64", **settings).ok


def test_the_baselines_pass_correct_code_and_can_fail():
    for baseline in (baselines.loss_does_not_fall, baselines.differs_on_one_input):
        assert not any(baseline(entry) for entry in CORRECT if entry.spec)
        assert baseline(NAMED["parameter_rebound"])
        assert not baseline(NAMED["counter_stalls_at_256"])

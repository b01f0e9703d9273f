"""`check` gives the right verdict or none: on specs of one's own, wide bounds, and H_t."""

import math
import re
from functools import partial

import numpy as np
import pytest

import majorant_verify
from majorant_verify import InputError
from majorant_verify.casefile import load
from majorant_verify.checking import checker, saved
from majorant_verify.checking.api import prepared
from majorant_verify.workers.remote import Remote
from zoo import correct, plain

check = partial(majorant_verify.check, seed=0, out=False, dtypes="float64")
audit = partial(majorant_verify.audit, steps=100, runs=2, seed=0)


@pytest.fixture(autouse=True)
def brief_shrinking(monkeypatch):
    monkeypatch.setattr(checker, "SHRINK_SECONDS", 0.2)


def stepping(direction):
    """A subject that subtracts lr·direction(g, t)."""

    class Subject(plain.Plain):
        def __init__(self, params, lr=0.01):
            super().__init__(params, lr, 0.0)

        def direction(self, s, g):
            return direction(g, self.t)

    return Subject


@pytest.mark.parametrize(
    ("operation", "name"),
    [
        *((getattr(np, name), f"np.{name}") for name in ("median", "std", "tanh", "sort")),
        (np.linalg.det, "np.linalg.det"),
        (np.add.reduce, "np.add.reduce"),
        (np.asarray, "np.array, np.asarray"),
        (np.float32, "np.array, np.asarray"),
        (lambda g: np.mean([g, g]), "np.array, np.asarray or a list"),
        (lambda g: np.add(g, g, out=g), "np.add with out="),
        (lambda g: np.sum(g, where=True), "np.sum with where="),
        (lambda g: g if g else 1, "a condition"),
        (lambda g: max(g, 0), "a condition"),
        (float, "float()"),
        (math.sqrt, "float(), int() or the module math"),
    ],
)
def test_a_spec_that_has_no_bound_is_refused_by_name(operation, name):
    def spec(theta, g, state, lr):
        return theta - lr * g / operation(g * g)

    with pytest.raises(InputError, match=rf"in `return theta - .*cannot use {re.escape(name)}"):
        check(plain.SGD, spec)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        (lambda g: g / np.sqrt(np.mean(g * g) + 1), lambda g: g / np.sqrt(g * g + 1)),
        (lambda g: g / np.maximum(np.linalg.norm(g), 1), lambda g: np.clip(g, -1, 1)),
        (lambda g: g - g.mean(axis=0), lambda g: g - g.mean()),
        (lambda g: np.where(g > 0, g, 0) * len(g), lambda g: np.maximum(g, 0) * g.size),
    ],
)
def test_a_spec_gets_whole_tensors(right, wrong):
    def spec(theta, g, state, lr):
        return theta - lr * right(g)

    subjects = (stepping(lambda g, t, rule=rule: rule(g)) for rule in (right, wrong))
    good, bad = (check(each, spec, checks="reference", seed=0) for each in subjects)
    assert (good.ok, bad.verdicts["reference"]) == (True, "violated")


def test_a_fault_beyond_rank_13_is_found():
    def scaled(g, rank=99):
        return g / (1 + np.linalg.svd(g, compute_uv=False)[:rank].sum()) if g.ndim == 2 else g

    def spec(theta, g, state, lr):
        return theta - lr * scaled(g)

    subjects = (stepping(lambda g, t, rank=rank: scaled(g, rank)) for rank in (99, 13))
    reports = (check(each, spec, checks="sizes", dtypes="float64", seed=0) for each in subjects)
    assert [report.ok for report in reports] == [True, False]


@pytest.mark.parametrize("spec", [lambda theta, g, state, lr: lr, lambda theta, g, state: None])
def test_a_spec_must_return_theta(spec):
    with pytest.raises(InputError, match="must return the new θ"):
        check(plain.SGD, spec)


def test_a_spec_may_clip_and_take_negative_powers():
    def spec(theta, g, state, learning_rate):
        scale = (np.ones_like(g) + g * g) ** -0.5 + np.zeros_like(g)
        return theta + learning_rate * np.negative(np.clip(g, -1, 2)) * scale

    right, wrong = (
        stepping(lambda g, t, most=most: np.clip(g, -1, most) / np.sqrt(1 + g * g))
        for most in (2, 3)
    )
    assert check(right, spec, checks="reference").ok
    assert check(wrong, spec, checks="reference").failures


@pytest.mark.parametrize("right_steps", [0, 1, 3])
@pytest.mark.parametrize(
    "zero",
    [
        lambda g: 0 * (g / (g * 3 - g * 3 + g * 1e-30)),
        lambda g: 0 * np.sqrt(-1 - abs(g)),
        lambda g: (g + g * 1e20) - g * 1e20 - g,
    ],
    ids=["infinite", "nan", "huge"],
)
def test_a_bound_that_hides_the_steps_does_not_pass(zero, right_steps):
    def spec(theta, g, state, lr):
        return theta - lr * (g + zero(g) if state.t > right_steps else g)

    subject = stepping(lambda g, t: g if t <= right_steps else -7 * g)
    report = check(subject, spec, checks=["reference", "layout"])
    assert (report.ok, report.verdicts["reference"]) == (False, "undecided")
    assert "error bound was infinite, or as large as the steps" in str(report)


def test_a_bound_that_fails_late_leaves_the_long_run_and_its_replay_undecided():
    def spec(theta, g, state, lr):
        return theta - lr * (g + 0 * (g / (g * 3 - g * 3 + g * 1e-30)) if state.t > 90 else g)

    subject = stepping(lambda g, t: g if t <= 90 else -7 * g)
    run, [long] = prepared(subject, spec, checks="long", dtypes="float64", out=False)
    assert run.run_one(long).verdict == "undecided"
    trial = long.trial(run.setting, 0, "float64", 3)
    assert run.replayed(long, trial.but(steps=90))[0]
    assert not run.replayed(long, trial.but(steps=91))[0]


def test_a_sign_that_rounding_could_turn_is_off_by_two_at_most():
    def spec(theta, g, state, lr):
        return theta - lr * (g + np.sign(g * 3 - g * 3))

    assert check(stepping(lambda g, t: -7 * g), spec, checks="reference").failures


def test_the_sign_of_a_state_at_rest_is_known():
    class Restless(correct.Lion):
        def direction(self, s, g):
            direction = super().direction(s, g)
            return np.where(direction == 0, 1, direction)

    assert check(Restless, correct.lion, checks="reference").failures


def test_runs_that_are_not_finite_do_not_agree():
    report = check(stepping(lambda g, t: g * np.nan), checks=["determinism", "independence"])
    assert (report.ok, set(report.verdicts.values())) == (False, {"not-applicable"})


@pytest.mark.parametrize(
    ("default", "factor"),
    [
        *((default, lambda gamma: 1 + gamma) for default in (0.5, 0.0, 1.0, 30.0, -0.2, 1e-6)),
        *((default, lambda gamma: 2**gamma) for default in (0, 3, False)),
        ((0.7, 1.0), lambda gamma: gamma[0] + 2 * gamma[1]),
    ],
)
def test_every_number_that_the_spec_shares_with_the_subject_is_drawn(default, factor):
    def spec(theta, g, state, lr, gamma=default):
        return theta - lr * factor(gamma) * g

    def heeding(params, lr, gamma=default):
        assert type(gamma) is type(default)
        return plain.SGD(params, lr * factor(gamma))

    def ignoring(params, lr, gamma=default):
        return heeding(params, lr)

    report = check(heeding, spec, checks=["shapes", "independence"])
    assert (report.ok, "Drawn: lr, gamma" in str(report)) == (True, True), str(report)
    assert check(ignoring, spec, checks="shapes").failures
    assert check(lambda params, lr, **rest: heeding(params, lr), spec, checks="shapes").failures
    report = check(ignoring, spec, options={"gamma": default}, checks="shapes")
    assert (report.ok, "Taken as fixed: gamma=" in str(report)) == (True, True)


def scaled(theta, g, state, lr, gamma=0.5):
    return theta - lr * gamma * g


class Halving(plain.SGD):
    def __init__(self, params, lr, gamma=0.5):
        super().__init__(params, lr / 2)


def test_a_finding_keeps_the_hyperparameter_in_its_script_and_its_file(tmp_path):
    [failure] = check(Halving, scaled, checks="reference", out=tmp_path).failures
    with pytest.raises(AssertionError):
        exec(failure.source, {})
    file = failure.counterexample
    setting, *case = saved.restored(file, *load(file), None, None, {})
    passed, text = checker.Checker(Remote(setting, None, timeout=None)).replayed(*case)
    assert (passed, "gamma=" in text) == (False, True)


def test_a_subject_may_refuse_a_value_whose_range_was_guessed():
    def narrow(params, lr, gamma=0.5):
        if gamma < 0.4:
            raise ValueError("gamma is too small")
        return plain.SGD(params, lr * gamma)

    assert check(narrow, scaled, checks="shapes").ok


def test_a_hyperparameter_that_nothing_gives_a_value_is_named():
    with pytest.raises(InputError, match="needs a default for 'gamma'"):
        check(plain.SGD, lambda theta, g, state, lr, gamma: theta)


class Uncorrected(plain.AMSGrad):
    """AMSGrad as it was published. Its H_t never falls."""

    def direction(self, s, g):
        b1, b2 = self.betas
        s["m"], s["v"] = b1 * s["m"] + (1 - b1) * g, b2 * s["v"] + (1 - b2) * g * g
        return s["m"] / (np.sqrt(self.squares(s)) + self.eps)


class AdEMAMix(plain.Adam):
    def __init__(self, params, lr=1e-3, betas=(0.9, 0.999, 0.9999), eps=1e-8):
        super().__init__(params, lr, betas[:2], eps)
        self.slow = betas[2]

    def direction(self, s, g):
        s["peak"] = self.slow * s["peak"] + (1 - self.slow) * g
        fast = super().direction(s, g)
        return fast + 5 * s["peak"] / (np.sqrt(s["v"] / (1 - self.betas[1] ** self.t)) + self.eps)


class LateMomentum(plain.Plain):
    def __init__(self, params, lr=1e-3):
        super().__init__(params, lr, 0.0)

    def direction(self, s, g):
        s["m"] = 0.9 * s["m"] * (self.t > 500) + g
        return s["m"]


class Cautious(plain.Adam):
    def direction(self, s, g):
        direction = super().direction(s, g)
        return direction * (direction * g > 0)


def test_a_third_decay_factor_is_drawn():
    def spec(theta, g, state, lr, eps, betas=(0.9, 0.999, 0.9999)):
        b1, b2, b3 = betas
        state.m, state.slow = b1 * state.m + (1 - b1) * g, b3 * state.slow + (1 - b3) * g
        state.v = b2 * state.v + (1 - b2) * g * g
        root = np.sqrt(state.v / (1 - b2**state.t)) + eps
        return theta - lr * (state.m / (1 - b1**state.t) + 5 * state.slow) / root

    def ignoring(params, lr, eps, betas):
        return AdEMAMix(params, lr, (*betas[:2], 0.9999), eps)

    assert check(AdEMAMix, spec, checks="shapes").ok
    assert check(ignoring, spec, checks="shapes").failures


@pytest.mark.parametrize(
    ("subject", "spec"),
    [
        (Uncorrected, None),
        (Uncorrected, "amsgrad"),
        (AdEMAMix, None),
        (LateMomentum, None),
        (Cautious, None),
        (correct.Lion, None),
    ],
)
def test_nothing_is_claimed_of_h_when_the_direction_is_unknown(subject, spec):
    report = check(subject, spec, checks=["positive", "monotone"])
    assert (report.positive, report.monotone, report.bounds) == (None, None, [])
    assert "its direction is unknown" in str(report)
    result = audit(subject)
    assert (result.ok, result.history, result.bounds) == (False, None, [])


def test_no_bound_is_claimed_once_a_run_has_left_the_rule():
    subject = stepping(lambda g, t: g if t < 2000 else -g)
    report = check(subject, "sgd", checks=["positive", "long"])
    assert (report.verdicts["long"], report.positive, report.bounds) == ("violated", None, [])


@pytest.mark.parametrize(
    ("height", "positive", "monotone"),
    [
        (lambda t: t**0.3, True, True),
        (lambda t: 2 - (t > 500), True, False),
        (lambda t: 1 - 2 * (t > 500), False, None),
    ],
)
def test_h_is_recovered_from_steps_that_are_seen_to_follow_the_gradient(height, positive, monotone):
    report = check(stepping(lambda g, t: g / height(t)), checks=["positive", "monotone"])
    assert (report.positive, report.monotone) == (positive, monotone)


def test_a_known_rule_whose_rate_cannot_be_set_is_audited():
    result = audit(lambda params: plain.Adam(params))
    assert result.ok, result.answer

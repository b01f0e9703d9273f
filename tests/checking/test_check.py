"""The arguments of `check`, its report, and what it saves."""

import json
import sys
from functools import partial

import numpy as np
import pytest

import majorant as mj
from majorant_verify import InputError, parametrize_with_checks
from majorant_verify import check as unseeded
from majorant_verify.checking.catalogue import CHECKS
from zoo import correct, faulty, plain

check = partial(unseeded, seed=0, out=False)
QUICK = ["shapes", "empty", "resume"]

test_one_line_makes_a_test_of_each_check = parametrize_with_checks(
    mj.AMSGrad, "amsgrad", checks=[*QUICK, "monotone"], seed=0, out=False
)


def test_such_a_test_fails_with_the_finding_or_is_skipped_with_the_reason():
    test = parametrize_with_checks(faulty.scalar_never_moves, "adam", seed=0, out=False)
    assert test.pytestmark[0].args[1][:2] == ["reference", "shapes"]
    with pytest.raises(pytest.fail.Exception, match=r"(?s)Seed 0.*shapes \(\)"):
        test("shapes")
    with pytest.raises(pytest.skip.Exception, match="no state_dict"):
        parametrize_with_checks(correct.OneBuffer, out=False)("resume")


@pytest.mark.parametrize(
    ("subject", "matches", "monotone"),
    [
        (plain.SGD, "sgd", True),
        (plain.AdaGrad, "adagrad", True),
        (plain.RMSProp, "rmsprop", False),
        (plain.AdamW, "adamw", False),
        (plain.AMSGrad, "amsgrad (max-before)", False),
        (mj.AMSGrad, "amsgrad (max-after)", True),
        (correct.FullMatrix, None, None),
    ],
)
def test_with_no_spec_the_rule_is_named_and_a_falling_h_is_no_failure(subject, matches, monotone):
    report = check(subject, checks=["moves", "positive", "monotone"])
    assert (report.ok, report.matches, report.monotone) == (True, matches, monotone)
    assert ("regret.trace" in report.bounds) == bool(monotone)
    assert ("regret.variation" in report.bounds) == (monotone is not None)


def test_a_step_uphill_has_no_positive_h_and_no_bound():
    report = check(lambda params, lr: plain.SGD(params, -lr), checks="positive")
    assert (report.ok, report.positive, report.bounds) == (True, False, [])
    assert "put it here" in report.findings[0].source


def test_a_falling_h_fails_a_spec_that_promises_otherwise():
    report = check(plain.AMSGrad, "amsgrad", variant="max-after", checks="monotone")
    assert (report.ok, [failure.check for failure in report.failures]) == (False, ["monotone"])


def test_a_subject_that_raises_is_a_finding_unless_it_declares_that_input():
    report = check(faulty.empty_tensor_raises, "adam", checks=QUICK)
    assert report.verdicts == {"shapes": "holds", "empty": "violated", "resume": "holds"}
    assert "ValueError: zero-size array" in str(report)
    assert "add 'empty' to refuses" in str(report)
    assert check(faulty.empty_tensor_raises, "adam", checks=QUICK, refuses=["empty"]).ok


def test_refusing_an_input_does_not_excuse_a_wrong_answer_on_it():
    assert not check(faulty.empty_tensor_ends_the_step, "adam", checks="empty", refuses="empty").ok


def test_a_subject_that_always_exits_fails_every_check():
    report = check(lambda params, lr: sys.exit("no\x1b[2J\n'''"), "sgd", dtypes="float32")
    assert set(report.verdicts.values()) == {"violated"}
    assert (report.monotone, "\x1b" in str(report)) == (None, False)


def test_a_check_in_which_nothing_applied_fails():
    assert not check(correct.OneBuffer, checks="resume").ok
    report = check(plain.SGD, "sgd", options={"lr": 0.0}, checks=["reference", "empty"])
    assert (report.ok, report.verdicts["reference"]) == (False, "undecided")


def test_memory_that_runs_out_skips_the_large_check_and_does_not_pass():
    def greedy(params):
        raise MemoryError

    report = check(greedy, "sgd", large=2**23 + 1, dtypes="float16", checks="large")
    assert (report.ok, report.verdicts) == (False, {"large": "skipped"})


def test_only_what_is_in_the_signature_and_not_in_the_options_is_drawn():
    seen = []

    def make(params, lr, betas=(0.9, 0.999), other=1):
        seen.append((lr, betas, other))
        return plain.Adam(params, lr, betas)

    report = check(make, "adam", options={"lr": 0.5, "other": 2}, checks="shapes", timeout=None)
    rates, betas, others = map(set, zip(*seen, strict=True))
    assert (report.ok, rates, others, len(betas) > 9) == (True, {0.5}, {2}, True)
    assert "Drawn: beta1, beta2. Taken as fixed: lr=0.5, eps=1e-08" in str(report)


def test_a_seed_fixes_the_trials():
    def trials(seed):
        settings = {"seed": seed, "out": False, "timeout": None}
        calls = []
        unseeded(
            lambda params, lr: calls.append(lr) or plain.SGD(params, lr),
            "sgd",
            checks="shapes",
            **settings,
        )
        return calls

    assert trials(1) == trials(1) != trials(2)


def adam(theta, g, state, lr, betas, eps, weight_decay):
    g = g + weight_decay * theta if weight_decay != 0 else g
    state.m += (1 - betas[0]) * (g - state.m)
    state.v = betas[1] * state.v + (1 - betas[1]) * np.square(g)
    root = (state.v / (1 - betas[1] ** state.t)) ** 0.5
    return theta + -lr * state.m / (1 - betas[0] ** state.t) * (1 / (root + eps))


def test_a_function_is_a_spec():
    own = partial(check, spec=adam, checks="shapes")
    assert (own(plain.Adam).ok, own(faulty.slightly_short_step).ok) == (True, False)
    assert not own(plain.AdamW).ok


@pytest.mark.parametrize(
    ("subject", "settings", "message"),
    [
        (plain.Adam, {"spec": "adom"}, "spec must be a function or one of sgd"),
        (plain.Adam, {"spec": "adam", "variant": "max-after"}, "adam has no variant 'max-after'"),
        (plain.Adam, {"spec": "amsgrad", "variant": "max-after, max-before"}, "exclude"),
        (plain.Adam, {"variant": "max-after"}, "a variant needs"),
        (plain.Adam, {"options": {"fused": True}}, "no option 'fused'"),
        (plain.Adam, {"options": {"betas": 0.9}}, "a pair"),
        (plain.Adam, {"spec": "adam", "options": {"lr": abs}}, "schedules=True"),
        (plain.Adam, {"dtypes": ["int8"]}, "dtypes must be"),
        (plain.Adam, {"refuses": ["views"]}, "refuses must be"),
        (plain.Adam, {"checks": ["large"]}, "checks must be"),
        (plain.Adam, {"seed": -1}, "seed must be"),
        (plain.Adam, {"timeout": 0}, "timeout must be"),
        (plain.Adam, {"library": "jax"}, "library must be"),
        (plain.Adam, {"out": __file__}, "cannot write to"),
        (plain.Adam, {"spec": lambda theta: theta}, "theta, g and state"),
        (plain.Adam, {"spec": lambda theta, g, state: np.tanh(g)}, "cannot use np.tanh"),
        (plain.Adam([]), {}, "got an instance of Adam"),
        (lambda params, depth: None, {}, "needs 'depth'"),
        ("zoo.plain.Adam", {}, "expected MODULE:NAME"),
        ("zoo.plain:Adom", {}, "cannot import"),
    ],
)
def test_a_wrong_call_gets_its_cause(subject, settings, message):
    with pytest.raises(InputError, match=message):
        check(subject, **settings)


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "optax", None)
    for subject, settings in [("optax:adam", {}), (plain.Adam, {"library": "optax"})]:
        with pytest.raises(InputError, match=r"install majorant\[optax\]"):
            check(subject, **settings)


def test_saved_failures_are_tried_first_and_only_on_their_own_subject(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    again = partial(unseeded, spec="adam", checks="reference")
    first = again(faulty.step_clipped, seed=0)
    [failure] = first.failures
    assert (first.results[0].cases > 1, failure.counterexample.parts[0]) == (True, ".majorant")
    assert failure.script.read_text("utf-8") == failure.source
    (failure.counterexample.parent / "reference-cut.json").write_text("{")

    second = again(faulty.step_clipped, seed=1)
    assert (second.results[0].cases, second.failures[0].script) == (1, failure.script)
    assert "Not tried: " in str(second)
    [law] = json.loads((second.folder / "report.json").read_bytes())["laws"]
    assert (law["verdict"], second.folder / law["counterexample"]) == (
        "violated",
        failure.counterexample,
    )
    other = again(plain.Adam, seed=1, dtypes="float64", out=second.folder)
    assert other.results[0].cases == 200


def test_names_and_options_stay_text_in_a_script():
    class Hostile(faulty.scalar_never_moves):
        def __init__(self, params, lr, **anything):
            super().__init__(params, lr)

    Hostile.__qualname__ = "x\nraise SystemExit"
    options = {"a=exit(), b": "'); exit() #", "thing": object()}
    [failure] = check(Hostile, "adam", options=options, checks="shapes").failures
    source = failure.source.replace("Subject = ...", "")
    with pytest.raises(AssertionError):
        exec(source, {"Subject": Hostile})


def test_the_manual_lists_every_check(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "checks.md").read_text("utf-8")
    assert [id for id in CHECKS if f"| `{id}` |" not in page] == []

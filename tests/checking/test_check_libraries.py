"""`check` on the real torch.optim and optax, and on a stand-in for CuPy."""

import sys
import types
from functools import partial

import numpy as np
import pytest

import majorant as mj
from majorant_verify import InputError
from majorant_verify import check as unseeded
from zoo import plain

torch = pytest.importorskip("torch")
optax = pytest.importorskip("optax")

check = partial(unseeded, seed=0, out=False)


def fails(finding):
    try:
        with pytest.raises(AssertionError):
            exec(finding.source, {})
    finally:
        sys.modules["jax"].config.update("jax_enable_x64", False)  # A script may have turned it on.


@pytest.mark.parametrize(
    ("subject", "spec", "matches"),
    [
        (torch.optim.Adam, "adam", "adam"),
        (torch.optim.AdamW, "adamw", "adamw"),
        (torch.optim.Adagrad, "adagrad", "adagrad"),
        (torch.optim.RMSprop, "rmsprop", "rmsprop"),
        (torch.optim.SGD, "sgd", "sgd"),
        (optax.adam, "adam", "adam"),
        (optax.adamw, "adamw", "adamw"),
        (optax.adagrad, "adagrad", "adagrad (eps-inside-root, initial-accumulator)"),
        (optax.rmsprop, "rmsprop", "rmsprop (eps-inside-root)"),
        (optax.sgd, "sgd", "sgd"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_the_plain_optimizers_pass(subject, spec, matches):
    report = check(subject, spec, schedules=True)
    assert report.ok, str(report)
    assert (report.matches, report.monotone) == (matches, spec in ("sgd", "adagrad"))


def test_fused_adam_misses_an_element_of_a_view_and_writes_outside_it():
    report = check(torch.optim.Adam, "adam", options={"fused": True})
    assert [failure.check for failure in report.failures] == ["layout", "outside"]
    for failure in report.failures:
        assert (failure.steps, failure.elements <= 4) == (1, True)
        assert "numpy" not in failure.source
        fails(failure)


def test_adam_is_not_finite_in_float16():
    [failure] = check(torch.optim.Adam, "adam", dtypes=[torch.float16], checks="finite").failures
    assert (failure.steps, failure.elements) == (1, 1)
    fails(failure)


def test_adam_stops_forgetting_in_bfloat16():
    [failure] = check(torch.optim.Adam, "adam", dtypes="bfloat16", checks="memory").failures
    fails(failure)


def test_the_two_amsgrads_are_told_apart():
    few = partial(check, spec="amsgrad", checks=["reference", "positive", "monotone"])
    torchs = partial(torch.optim.Adam, amsgrad=True)
    theirs, others = few(torchs), few(optax.amsgrad)
    assert (theirs.ok, theirs.matches, theirs.monotone) == (True, "amsgrad (max-before)", False)
    assert (others.ok, others.matches, others.monotone) == (True, "amsgrad (max-after)", True)
    assert ("regret.trace" in theirs.bounds, "regret.trace" in others.bounds) == (False, True)
    [falls] = theirs.findings
    assert (falls.steps, falls.elements) == (2, 1)
    fails(falls)

    theirs, others = few(torchs, variant="max-after"), few(optax.amsgrad, variant="torch")
    assert [failure.check for failure in theirs.failures] == ["reference", "monotone"]
    assert (theirs.matches, others.matches) == ("amsgrad (max-before)", "amsgrad (max-after)")
    fails(others.failures[0])


@pytest.mark.parametrize(
    ("subject", "options", "matches"),
    [
        (torch.optim.AdamW, {"amsgrad": True}, "adamw (max-before)"),
        (torch.optim.Adagrad, {"initial_accumulator_value": 2.0}, "adagrad (initial-accumulator)"),
        (lambda params, lr: torch.optim.SGD(params, lr), {}, "sgd"),
        (torch.optim.Adamax, {}, None),
        (optax.rmsprop, {"eps_in_sqrt": False}, "rmsprop"),
        (optax.adam(0.1, b1=0.5), {"lr": 0.1, "betas": (0.5, 0.999)}, "adam"),
        (mj.RMSProp, {"monotone": True}, "rmsprop (max-after)"),
    ],
)
def test_the_rule_is_named_and_its_convention_is_recognised(subject, options, matches):
    assert check(subject, options=options, checks="moves").matches == matches
    if matches:
        assert check(
            subject, matches.split()[0], options=options, checks="reference", dtypes="float64"
        ).ok


def doubled(inner):
    def update(grads, state, params):
        updates, state = inner.update(grads, state, params)
        return [2 * u for u in updates], state

    return optax.GradientTransformation(inner.init, update)


built = partial(check, checks="shapes", dtypes="float64")


@pytest.mark.parametrize(
    ("subject", "spec"),
    [
        (optax.adamw(1e-3), "adamw"),
        (optax.rmsprop(1e-3), "rmsprop"),
        (optax.adagrad(1e-3), "adagrad"),
        (optax.amsgrad(0.1, b2=0.9), "amsgrad"),
        (optax.sgd(1, momentum=0.8), "sgd"),
        (optax.adamw(0.3, 0.5, 0.6, 1e-3, weight_decay=0.2), "adamw"),
        (optax.rmsprop(0.1, 0.5, initial_scale=2.0, eps_in_sqrt=False), "rmsprop"),
        (optax.chain(optax.scale_by_adam(0.5), optax.scale(0.1), optax.scale(-1)), "adam"),
        (optax.inject_hyperparams(optax.adamw)(0.1), "adamw"),
        (lambda learning_rate: optax.adagrad(learning_rate), "adagrad"),
    ],
)
def test_a_built_transformation_is_held_to_what_it_was_built_with(subject, spec):
    report = built(subject, spec)
    assert report.ok, str(report)


def test_a_built_transformation_can_still_fail():
    assert built(optax.adamw(1e-3), "adam").failures
    assert built(optax.adamw(1e-3), "adamw", options={"weight_decay": 0.01}).failures
    assert built(optax.chain(optax.scale_by_adam(), optax.scale(0.1)), "adam").failures
    assert built(doubled(optax.sgd(0.1)), "sgd").failures
    assert "Assumed: lr, momentum, weight_decay." in str(built(forgetful(0.1), "sgd"))
    with pytest.raises(InputError, match="pass its factory and schedules=True"):
        built(optax.adam(optax.cosine_decay_schedule(0.1, 10)), "adam")


def test_a_method_for_matrices_passes_once_it_declares_what_it_refuses():
    muon = partial(
        check, torch.optim.Muon, checks=["shapes", "layout", "monotone"], dtypes="float32"
    )
    assert "add 'non-matrix' to refuses" in str(muon().failures[0])
    report = muon(refuses="non-matrix")
    assert report.verdicts == {"shapes": "holds", "layout": "holds", "monotone": "not-applicable"}


def forgetful(learning_rate):
    """It counts its steps outside its state."""
    steps = []

    def update(grads, state, params):
        steps.append(None)
        return [-learning_rate * g / len(steps) for g in grads], state

    return optax.GradientTransformation(lambda params: (), update)


def test_optax_state_that_is_not_in_the_state_is_found():
    [failure] = check(forgetful, checks="resume").failures
    fails(failure)


def test_cupy_arrays_go_through_the_adapter_for_step_objects(monkeypatch):
    class OnDevice(np.ndarray):
        pass

    cupy = types.ModuleType("cupy")
    cupy.full = lambda *arguments: np.full(*arguments).view(OnDevice)
    cupy.asarray, cupy.asnumpy = np.asarray, np.array
    strided = partial(np.lib.stride_tricks.as_strided, subok=True)
    cupy.lib = types.SimpleNamespace(stride_tricks=types.SimpleNamespace(as_strided=strided))
    monkeypatch.setitem(sys.modules, "cupy", cupy)

    def make(params, lr):
        assert all(isinstance(param, OnDevice) for param in params)
        return plain.SGD(params, lr)

    assert check(make, "sgd", library="cupy", checks=["shapes", "outside", "resume"]).ok


def test_a_rule_on_whole_tensors_is_optaxs():
    report = check("optax:lamb", "lamb", checks="reference", seed=0)
    assert report.ok, report
    assert check("optax:lamb", "adamw", checks="reference", seed=0).matches == "lamb"

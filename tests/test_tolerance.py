"""The error bounds are wide enough for real rounding, and not much wider."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import majorant_strategies as ms
from majorant_verify.oracles import losses, matrices
from majorant_verify.rules import RULES
from majorant_verify.rules.recurrences import Reference
from majorant_verify.tolerance import Rounded

UNIT = 2.0**-24


def precise(values):
    return Rounded.of(values, precise=True, dtype=np.float32)


def root(x):
    return x.sqrt() if isinstance(x, Rounded) else np.sqrt(x)


EXPRESSIONS = [
    lambda a, b: (a + b) * (a - b) - a * a,
    lambda a, b: (a * b).sum() - a.sum() * b.max(),
    lambda a, b: root(abs(a * a - b)) / (1 + b * b),
    lambda a, b: (1 - (a / 5) ** 7) * b,
    lambda a, b: (a * 3 - b / 7).max(),
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
@given(numbers=ms.real_arrays(2, 5, dtype=np.float32), scale=st.sampled_from([1, 1e-10, 1e-22]))
def test_float32_stays_within_the_bound(expression, numbers, scale):
    a, b = numbers * np.float32(scale)
    exact = expression(precise(a), precise(b))
    assert (abs(expression(a, b) - exact.floats) <= exact.error).all()


def test_the_bound_follows_dtype_and_size():
    for size in (1e-20, 1.0, 1e15):
        product = precise(size) * 3
        assert product.error == pytest.approx(3 * size * UNIT, rel=1e-6, abs=0)
    assert (Rounded.of(1, False) * 3).error == pytest.approx(3 * 2.0**-53, rel=1e-6, abs=0)


def test_overflow_and_a_divisor_that_may_be_zero_are_unbounded():
    assert not (precise(1e30) * 1e30).bounded
    assert not (precise(1) / precise(1e-9).widened(1e-8)).bounded


def test_a_maximum_ignores_the_error_of_a_term_far_below():
    terms = precise([1, -1000]).widened(np.array([1e-7, 1e-3]))
    assert terms.max().error == terms[0].maximum(terms[1]).error == 1e-7


@pytest.mark.parametrize("beta", [0.9, 0.999, 0.9999])
def test_a_hyperparameter_rounded_to_float32_is_allowed_for(beta):
    options = {"betas": [0.0, beta], "eps": 1e-8, "weight_decay": 0.0}
    step = Reference(RULES["adam"], options, precise([0])).step(
        precise([0]), precise([1]), precise(1)
    )
    # The gain is rounded from float64, and the bias correction is computed in float32.
    theta = -1 / np.sqrt(np.float32(1 - beta) / (1 - np.float32(beta)))
    assert abs(theta - step.theta.floats) <= step.theta.error <= 3 * UNIT / (1 - beta)


@given(ms.psd_sequences(st.integers(1, 3)))
def test_the_matrix_oracles_agree_in_both_arithmetics(H):
    for oracle in (matrices.positive_variation, matrices.envelope):
        fast, exact = (oracle(Rounded.of(H, is_precise), False) for is_precise in (False, True))
        assert (abs(fast.floats - exact.floats) <= 2 * exact.error).all()


@given(ms.convex_losses(2), ms.real_arrays(2))
def test_the_loss_oracle_agrees_with_the_strategies(loss, theta):
    scores = losses.scores(Rounded.of(theta, True), loss.slopes, loss.offsets)
    exact = losses.loss(loss.kind, scores)
    assert (abs(loss.value(theta, np.arange(len(exact))) - exact.floats) <= 2 * exact.error).all()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant.schedules import linear_decay, rates_from_weights, weights_from_rates


def test_constant_weights_are_linear_decay():
    assert weights_from_rates([3 / 4, 1 / 2, 1 / 4]) == pytest.approx([1, 1, 1, 1])
    assert rates_from_weights([1, 1, 1, 1]).tolist() == [3 / 4, 1 / 2, 1 / 4, 0]
    assert linear_decay(1, 4).tolist() == [3 / 4, 1 / 2, 1 / 4, 0]


@given(ms.weight_sequences(st.integers(1, 30)), ms.scales(200))
def test_rates_to_weights_and_back(positive, scale):
    rates = np.append(positive * scale, 0)
    weights = weights_from_rates(rates)
    assert weights[-1] == pytest.approx(weights[-2], rel=1e-14, abs=0)
    assert rates_from_weights(weights) == pytest.approx(rates, rel=1e-13, abs=0)


def test_a_schedule_drives_an_optimizer():
    theta = np.zeros(1)
    opt = mj.SGD(theta, lr=linear_decay(1, 4))
    for _ in range(4):
        opt.step(np.ones(1))
    assert theta[0] == -1.5


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (rates_from_weights, [[1, 0, 1]], r"weights\[1\] is 0"),
        (rates_from_weights, [[]], "non-empty"),
        (weights_from_rates, [[1, 0, 0]], r"rates\[1\] is 0"),
        (weights_from_rates, [[np.inf]], "finite"),
        (linear_decay, [1, 0], "steps"),
        (linear_decay, [-1, 5], "weight"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_refine_of_constant_q_is_linear_decay():
    refined = mj.schedules.refine(np.full(1000, 4.0), scale=9)
    np.testing.assert_allclose(refined, mj.schedules.linear_decay(3 / 2 / 1000**0.5, 1000))


@pytest.mark.parametrize("zeros", [0, 0.5])
def test_refine_is_near_the_best_schedule_for_noisy_q(zeros):
    random, mean = np.random.default_rng(0), np.geomspace(10, 1, 4000)
    noise = random.chisquare(1, len(mean)) * (random.random(len(mean)) >= zeros) / (1 - zeros)
    w = mj.schedules.refined_weights(mean * noise)
    assert (1 + w**2 @ mean) / (2 * w.sum()) <= 1.02 * np.sum(1 / mean) ** -0.5


@pytest.mark.parametrize("q", [[0], [0, 0, 0], [1, 0, 4], [1, 1, 1e-300], [1e300, 1e300]])
def test_refine_gives_no_step_a_runaway_weight(q):
    w = mj.schedules.refined_weights(q)
    assert 0 < w.max() <= 100.001 * w.min()


@pytest.mark.parametrize("q", [[], [1, -1], [1, np.nan], [[1.0]]])
def test_refine_refuses_bad_q(q):
    with pytest.raises(ValueError, match="q"):
        mj.schedules.refine(q)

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

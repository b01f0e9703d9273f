import numpy as np
import pytest

import majorant as mj

H = np.array([[2.0, 1], [1, 2]])


def test_known_projections():
    assert mj.Box(-1, 1).project([3, 0]).tolist() == [1, 0]
    assert mj.Box(-1, 1).project([3, 0], [1, 9], diagonal=True).tolist() == [1, 0]
    np.testing.assert_allclose(mj.Box(-1, 1).project([2, 0], H), [1, 0.5])
    np.testing.assert_allclose(mj.Ball(5, center=1).project([7, 9]), [4, 5])
    # (H + I)⁻¹Hy for H = diag(1, 3).
    np.testing.assert_allclose(mj.Ball(5).project([6, 16 / 3], [1, 3], diagonal=True), [3, 4])


@pytest.mark.parametrize("preset", [mj.Adam, mj.FullRMSProp, mj.Shampoo])
def test_one_ball_holds_all_tensors(preset):
    params = [np.zeros((2, 3)), np.zeros(4, np.float32)[::2], np.zeros(())]
    centers = [np.ones(3), np.zeros(2), np.array(2.0)]
    preset(params, 9.0, domain=mj.Ball(0.5, centers)).step([np.ones_like(p) for p in params])
    distance = np.sqrt(sum(((p - c) ** 2).sum() for p, c in zip(params, centers, strict=True)))
    assert distance == pytest.approx(0.5, rel=1e-6)


@pytest.mark.parametrize("preset", [mj.SGD, mj.FullAdaGrad, mj.Shampoo])
def test_float32_stays_inside_a_box_that_it_cannot_represent(preset):
    theta = np.zeros(2, np.float32)
    preset(theta, 9.0, domain=mj.Box(-0.1, [0.1, np.inf])).step(np.float32([1, -1]))
    assert -0.1 <= float(theta[0]) < -0.0999999
    assert theta[1] > 1


def test_diameters():
    assert mj.Box(0, [3, 4]).diameter(np.zeros(2)) == 5
    assert mj.Box(0, 1).diameter([np.zeros(2), np.zeros((1, 2))]) == 2
    assert mj.Box(0, np.inf).diameter(np.zeros(2)) == np.inf
    assert mj.Ball(3).diameter(np.zeros(2)) == 6


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mj.SGD(np.zeros(2), domain=mj.Box(1, 0)), ValueError, "at most upper"),
        (lambda: mj.SGD(np.zeros(2), domain=mj.Box(np.zeros(3), 1)), ValueError, r"params\[0\]"),
        (lambda: mj.SGD(np.zeros(2), domain=mj.Box([H, H], 9)), ValueError, "2 arrays for 1"),
        (lambda: mj.SGD(np.zeros(2), domain=mj.Ball(1, np.inf)), ValueError, "finite"),
        (lambda: mj.SGD(np.zeros(2), domain=(0, 1)), TypeError, "Box or"),
        (lambda: mj.Box(np.nan, 1), ValueError, "a number"),
        (lambda: mj.Box(None, 1), TypeError, "real numbers"),
        (lambda: mj.Ball(0), ValueError, "radius"),
        (lambda: mj.Ball(1).project([1, 2], -H), ValueError, "positive definite"),
        (lambda: mj.Ball(1).project([1, 2], np.triu(H)), ValueError, "not symmetric"),
        (lambda: mj.Ball(1).project([1, 2, 3], H), ValueError, "shape"),
        (lambda: mj.Shampoo(np.zeros((40, 40)), domain=mj.Box(0, 1)), ValueError, "block_size"),
        (lambda: mj.LastIterate(mj.SGD, np.ones(2), [1], domain=mj.Ball(1)), ValueError, "outside"),
        (lambda: mj.LastIterate(mj.SGD, np.ones(2), [1], lr=1), TypeError, "no lr"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_last_iterate_without_a_domain_is_the_method_at_its_rates():
    weights, random = np.array([1.0, 3, 2, 5]), np.random.default_rng(0)
    led = mj.LastIterate(mj.RMSProp, np.ones(3), weights)
    plain = mj.RMSProp(np.ones(3), mj.schedules.rates_from_weights(weights))
    for grad in random.standard_normal((4, 3)):
        led.step(grad)
        plain.step(grad)
    np.testing.assert_allclose(led.params, plain.params, rtol=1e-13)
    with pytest.raises(ValueError, match="no step 5"):
        led.step(grad)

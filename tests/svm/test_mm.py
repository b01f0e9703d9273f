import numpy as np
import pytest

from majorant import mm


def square(z):
    return (z - 3) ** 2


def bound(curvature):
    def majorize(v):
        slope = 2 * (v - 3)
        return mm.Surrogate(
            lambda z: square(v) + slope * (z - v) + curvature * (z - v) ** 2 / 2,
            lambda: v - slope / curvature,
        )

    return majorize


def test_it_converges_and_records_its_history():
    points = []
    result = mm.minimize(square, bound(4), 7.0, on_step=points.append)
    assert (result.converged, result.point) == (True, pytest.approx(3))
    assert result.history[:3].tolist() == [16, 4, 1]
    assert result.history[1:].tolist() == [square(point) for point in points]


def test_it_says_when_it_ran_out_of_steps():
    result = mm.minimize(square, bound(4), 7.0, max_steps=2)
    assert (result.converged, result.point) == (False, 4)


def test_majorize_can_end_the_run():
    result = mm.minimize(square, lambda v: bound(4)(v) if v > 4 else None, 7.0, tol=None)
    assert (result.converged, result.point) == (True, 4)


@pytest.mark.parametrize(
    ("majorize", "cause"),
    [
        (bound(0.5), "does not lie above"),
        (lambda v: mm.Surrogate(square, lambda: v + 1), "was not lowered"),
    ],
)
def test_a_step_uphill_names_its_cause(majorize, cause):
    with pytest.raises(mm.AscentError, match=f"step 1 raised.*{cause}"):
        mm.minimize(square, majorize, 7.0)


def test_a_rise_at_rounding_level_is_convergence():
    result = mm.minimize(square, lambda v: mm.Surrogate(square, lambda: v + 4e-16), 3.0)
    assert result.converged


def test_nan_is_an_error():
    with pytest.raises(FloatingPointError, match="nan after step 1"):
        mm.minimize(square, lambda v: mm.Surrogate(square, lambda: np.nan), 7.0)


def test_a_float32_point_is_allowed_float32_rounding():
    def majorize(v):
        return mm.Surrogate(square, lambda: np.nextafter(v, np.float32(9)))

    assert mm.minimize(lambda z: float(square(z)), majorize, np.float32(7)).converged

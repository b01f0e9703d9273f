import numpy as np
import pytest
from hypothesis import strategies as st

from majorant import mm
from majorant_verify import check_majorizer


def objective(z):
    return np.log1p(z * z).sum()


def bound(curvature=2.0, slope=1.0, offset=0.0, stride=1.0):
    def majorize(v):
        gradient = slope * 2 * v / (1 + v * v)
        return mm.Surrogate(
            lambda z: (
                objective(v) + offset + np.sum((gradient + curvature * (z - v) / 2) * (z - v))
            ),
            lambda: v - stride * gradient / curvature,
        )

    return majorize


def failed(report):
    assert bool(report) == report.ok == (not report.failures)
    return {failure.property for failure in report.failures}


@pytest.mark.parametrize("example", [0.0, np.zeros(3), np.ones((2, 2), np.float32)], ids=repr)
def test_a_true_surrogate_passes(example):
    report = check_majorizer(objective, bound(), example)
    assert not failed(report)
    assert str(report).count("holds at 200 points") == 3


@pytest.mark.parametrize(
    ("fault", "properties"),
    [
        ({"offset": 1e-9}, {"touching"}),
        ({"curvature": 1.9}, {"dominance"}),
        ({"slope": 1.001, "curvature": 5}, {"dominance"}),
        ({"stride": 2.1}, {"descent"}),
        ({"curvature": 0.5}, {"dominance", "descent"}),
        ({"offset": np.nan}, {"touching", "dominance", "descent"}),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value),
)
def test_each_fault_fails_its_own_property(fault, properties):
    assert failed(check_majorizer(objective, bound(**fault), np.zeros(2))) == properties


def test_a_failure_is_shrunk_and_shown():
    report = check_majorizer(objective, bound(stride=2.1), np.zeros(3))
    (failure,) = report.failures
    assert sorted(abs(failure.at)) == [0, 0, 1]
    assert "descent fails: expected g(z; v) ≤ g(v; v)" in str(report)
    assert f"v = {failure.at!r}" in str(report)


def test_terms_that_cancel_raise_no_false_alarm():
    def majorize(v):  # z⁴ − 10⁴z² is a difference of convex functions, and zero at 100.
        return mm.Surrogate(
            lambda z: z**4 + 1e4 * v * v - 2e4 * v * z, lambda: float(np.cbrt(5e3 * v))
        )

    near_zero = st.floats(99.99999, 100.00001)
    assert not failed(check_majorizer(lambda z: z**4 - 1e4 * z * z, majorize, near_zero))


def test_points_may_be_of_any_type():
    def majorize(v):
        return mm.Surrogate(lambda z: len(z | v), lambda: v)

    assert not failed(check_majorizer(len, majorize, st.frozensets(st.integers())))
    assert "dominance" in failed(
        check_majorizer(
            len, lambda v: mm.Surrogate(lambda z: len(v), lambda: v), st.lists(st.none())
        )
    )


def test_code_that_steps_in_place_is_judged_on_copies():
    def majorize(v):
        def minimize():
            v[...] *= 3
            return v

        return mm.Surrogate(objective, minimize)

    assert failed(check_majorizer(objective, majorize, np.zeros(2))) == {"descent"}


def test_points_outside_the_domain_are_passed_over():
    def majorize(v):  # log z lies below its tangent.
        return mm.Surrogate(lambda z: np.log(v) + z / v - 1, lambda: v / 2)

    report = check_majorizer(np.log, majorize, 1.0)
    assert not failed(report)
    assert 0 < report.cases["touching"] < 200


def test_an_exception_is_a_finding():
    report = check_majorizer(abs, lambda v: mm.Surrogate(abs, lambda: 0 / v), 0.0)
    assert "ZeroDivisionError" in str(report)
    assert [failure.at for failure in report.failures] == [0]


def test_a_check_that_never_applied_is_no_pass():
    report = check_majorizer(objective, lambda v: None, 0.0)
    assert not report.ok
    assert "touching was not checked" in str(report)


def test_one_point_in_the_domain_is_no_pass():
    report = check_majorizer(objective, lambda v: None if v else bound()(v), st.floats(-1, 1))
    assert (report.ok, report.cases["touching"] > 0, report.failures) == (False, True, [])


def test_more_points_are_drawn_for_a_small_domain():
    def majorize(v):
        return mm.Surrogate(lambda z: np.sum(np.log(v) + z / v - 1), lambda: v / 2)

    assert check_majorizer(lambda z: np.log(z).sum(), majorize, np.zeros(3)).ok


def test_a_tolerance_as_large_as_the_values_is_no_pass():
    report = check_majorizer(objective, bound(curvature=0.5), 0.0, scale=1e30)
    assert (report.ok, len(report.undecided)) == (False, 3)
    assert "`scale` may be too large" in str(report)


def test_bad_arguments():
    with pytest.raises(TypeError, match="Hypothesis strategy"):
        check_majorizer(objective, bound(), "points")
    with pytest.raises(ValueError, match="cases must be"):
        check_majorizer(objective, bound(), 0.0, cases=0)

import numpy as np
import pytest

import majorant as mj
from majorant import bounds
from majorant_verify.law import all_laws
from majorant_verify.verifying.judge import judge


def run_of(preset, lr=(0.75, 0.5, 0.25, 0.0), **options):
    optimizer = preset(np.zeros(2), lr, record=True, **options)
    for _ in range(4):
        optimizer.step(np.array([3.0, 4]))
    return optimizer.run


def test_known_values():
    run = run_of(mj.SGD)
    assert run.q.tolist() == [25] * 4
    assert (run.variation, run.trace) == (1, 2)
    assert bounds.regret(run, 2) == (4 + 25 * 0.875) / 2
    assert bounds.regret(run, 2, trace=True) == (8 + 25 * 0.875) / 2
    assert bounds.average(run, 2) == bounds.regret(run, 2) / 1.5
    assert bounds.last_implicit(run, 2) == pytest.approx((4 + 100) / 8)
    assert bounds.last_explicit(run, 2) == pytest.approx(4 / 6 + 25 * (3 / 16 + 1 / 4 + 1 / 4))


def test_a_last_iterate_brings_its_weights():
    run = run_of(lambda *a, **k: mj.LastIterate(mj.SGD, *a, **k), [1, 2, 3, 4], domain=mj.Ball(1))
    assert bounds.last_implicit(run, 2) == pytest.approx((4 + 25 * 30) / 20)


@pytest.mark.parametrize(
    ("bound", "preset", "options", "message"),
    [
        (bounds.average, mj.Adam, {}, "momentum"),
        (bounds.last_implicit, mj.SGD, {"momentum": 0.5}, "momentum"),
        (bounds.last_explicit, mj.AdaGrad, {"weight_decay": 0.1}, "weight decay"),
        (bounds.regret, mj.AdamW, {}, "decoupled"),
        (bounds.last_implicit, mj.SGD, {"domain": mj.Ball(1)}, "projection"),
        (bounds.momentum, mj.Adam, {"lr": 1.0, "domain": mj.Ball(1)}, "projection"),
        (bounds.momentum, mj.Adam, {}, "rate of zero"),
        (bounds.momentum, mj.RMSProp, {}, "no momentum"),
        (bounds.average, mj.SGD, {"lr": 0.0}, "all zero"),
        (bounds.last_explicit, mj.SGD, {"lr": [0, 1, 1, 1]}, "rate of zero"),
        (lambda *a: bounds.regret(*a, trace=True), mj.RMSProp, {}, "monotone"),
        (lambda *a: bounds.last_implicit(*a, [1, 2, 3, 4]), mj.SGD, {}, "rates_from_weights"),
        (lambda run, _: bounds.regret(run, -1), mj.SGD, {}, "radius"),
    ],
)
def test_a_run_that_the_theorem_does_not_cover_is_refused(bound, preset, options, message):
    with pytest.raises(ValueError, match=message):
        bound(run_of(preset, **options), 1.0)


def test_a_run_needs_recording():
    with pytest.raises(AttributeError, match="record=True"):
        _ = mj.SGD(np.zeros(1), track=True).run


def arrays(**values):
    return {k: np.array(v, float) if isinstance(v, list) else v for k, v in values.items()}


KINK = {"loss": "max-affine", "start": [1], "comparator": [0], "diagonal": True}
ONE_SAMPLE = KINK | {"offsets": [[0, 0]]}

# fmt: off
WITNESSES = [
    ("false.regret-without-monotone", 8 / 2, 5 / 2, arrays(
        H=[[[4]], [[1]]], start=[1], comparator=[0], rates=[1, 1], gradients=[[4], [0]])),
    ("false.radius-of-theta", 4, 11 / 3, arrays(
        **ONE_SAMPLE, slopes=[[[1], [-2]]], weights=[6, 6], H=[[1], [4]])),
    ("false.last-pathwise", 1, 1 / 2, arrays(
        **KINK, offsets=[[0, 0]] * 2, slopes=[[[0], [0]], [[2], [-2]]], weights=[1], H=[[1]])),
    ("false.last-rate-counted", 3 / 4, 0.2525, arrays(
        **ONE_SAMPLE, slopes=[[[1], [-1]]], rates=[0.25, 100], H=[[1], [1]])),
    ("false.euclidean-projection", 41.6, 28.5, arrays(
        heights=[1, 4], gradient=[1, 1], rate=0.1, steps=1000)),
    ("false.envelope-global", 12, 32 / 3, arrays(
        H=[[[0, 0], [0, 4]], [[4, 0], [0, 0]], [[4, -4], [-4, 4]]],
        S=[[16 / 3, -8 / 3], [-8 / 3, 16 / 3]])),
    ("false.envelope-least", 0.25, 0, arrays(
        H=[[[1, 0], [0, 0]], [[0, 0], [0, 1]]], S=[[3, 2.25], [2.25, 3]])),
    ("false.amsgrad-max-first", 1, 0.7073, arrays(gradients=[[1], [0.001]], beta=0.999)),
]
# fmt: on


@pytest.mark.parametrize(("law", "left", "right", "case"), WITNESSES, ids=lambda v: str(v)[:30])
def test_the_known_witnesses_refute_the_false_claims(law, left, right, case):
    failure = judge(all_laws()[law], case).failure
    assert failure.cause == "statement"
    assert (failure.left, failure.right) == pytest.approx((left, right), rel=1e-3)


@pytest.mark.parametrize(("monotone", "end"), [(False, 1), (True, -1)])
def test_reddis_example(monotone, end):
    theta, options = np.ones(1), {"alpha": 1 / 17, "eps": 1e-30, "domain": mj.Box(-1, 1)}
    optimizer = mj.RMSProp(theta, lambda t: 0.5 / t**0.5, monotone=monotone, **options)
    for grad in np.tile([4.0, -1, -1], 1000):
        optimizer.step(np.array([grad]))
    assert abs(theta[0] - end) <= 0.005

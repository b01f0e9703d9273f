import copy
import pickle
import re

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power

import majorant as mj
from majorant.optim import rank_one

DENSE = [mj.FullAdaGrad, mj.FullRMSProp, mj.Shampoo]


def stream(shapes, steps, dtype=np.float64):
    random = np.random.default_rng(0)
    return [[random.standard_normal(s).astype(dtype) for s in shapes] for _ in range(steps)]


@pytest.mark.parametrize("rank", [3, 8])
@pytest.mark.parametrize(
    ("preset", "decay", "gain", "eps"),
    [(mj.FullAdaGrad, 1, 1, 1e-10), (mj.FullRMSProp, 0.99, 0.01, 1e-8)],
)
def test_ten_thousand_steps_stay_accurate(preset, decay, gain, eps, rank):
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.standard_normal((8, 8)))[0][:rank]
    theta, V, scales = np.zeros(8), np.zeros((rank, rank)), np.logspace(0, -2, rank)
    optimizer = preset(theta, 1.0)
    for t in range(10_000):
        g, theta[:] = scales * random.standard_normal(rank), 0
        V = decay * V + gain * np.outer(g, g)
        optimizer.step(g @ basis)
        if t % 100 == 99:
            values, vectors = np.linalg.eigh(V)
            step = vectors @ (g @ vectors / (np.sqrt(values) + eps)) @ basis
            assert np.linalg.norm(theta + step) <= 1e-10 * np.linalg.norm(step)


def test_shampoo_stays_accurate_for_ten_thousand_steps():
    theta, L, M = np.zeros((3, 4)), 1e-12 * np.eye(3), 1e-12 * np.eye(4)
    optimizer = mj.Shampoo(theta, 1.0)
    for (G,) in stream([(3, 4)], 10_000):
        theta[...], L, M = 0, L + G @ G.T, M + G.T @ G
        optimizer.step(G)
    left, right = (fractional_matrix_power(side, -0.25) for side in (L, M))
    np.testing.assert_allclose(theta, -left @ G @ right, rtol=0, atol=1e-13)


@pytest.mark.parametrize("scale", [1e-140, 1.0, 1e140])
def test_a_repeated_gradient_moves_along_itself_at_any_scale(scale):
    theta, g = np.zeros(5), np.array([1.0, 2, 3, 4, 5])
    optimizer = mj.FullAdaGrad(theta, 1.0, eps=1e-200)
    for _ in range(100):
        optimizer.step(scale * g)
    distance = np.sum(np.arange(1, 101) ** -0.5)
    np.testing.assert_allclose(theta, -distance * g / np.linalg.norm(g), rtol=1e-12)


def test_a_spike_does_not_silence_other_directions():
    theta = np.zeros(2)
    optimizer = mj.FullAdaGrad(theta, 1.0)
    optimizer.step(np.array([1e30, 0]))
    optimizer.step(np.array([0, 1.0]))
    np.testing.assert_allclose(theta, [-1, -1], rtol=1e-9)


def test_the_general_solver_takes_over_when_the_secular_one_gives_up(monkeypatch):
    def run():
        optimizer = mj.FullRMSProp(np.zeros(6), 1.0, eps=0.01)
        for grads in stream([6], 20):
            optimizer.step(grads)
        return optimizer.params[0]

    expected = run()
    monkeypatch.setattr(rank_one, "decompose", lambda *_: None)
    np.testing.assert_allclose(run(), expected, rtol=1e-11)


def test_blocks_of_one_are_the_diagonal_method():
    full, diagonal = mj.FullAdaGrad(np.zeros(7), block_size=1), mj.AdaGrad(np.zeros(7))
    for grads in stream([7], 10):
        full.step(grads)
        diagonal.step(grads)
    np.testing.assert_allclose(full.params, diagonal.params, rtol=1e-13)


@pytest.mark.parametrize("preset", DENSE)
def test_a_size_that_cannot_fit_is_refused_with_one_that_can(preset):
    theta = np.zeros((1_000_000, 2), np.float32)
    with pytest.raises(ValueError, match=r"GiB.*block_size=\d+ would fit") as refusal:
        preset(theta)
    suggested = int(re.search(r"block_size=(\d+)", str(refusal.value))[1])
    preset(theta[: 2 * suggested], block_size=suggested).step(theta[: 2 * suggested] + 1)


@pytest.mark.parametrize("preset", DENSE)
@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        (np.array([1, np.nan]), FloatingPointError, r"grads\[1\] contains NaN"),
        (np.array([1, np.inf]), FloatingPointError, r"grads\[1\] contains infinity"),
        (np.array([1, 1e300]), FloatingPointError, r"grads\[1\] is too large"),
        (np.ones(3), ValueError, r"grads\[1\] has shape"),
        (np.ones(2, np.float32), TypeError, r"grads\[1\] has dtype"),
    ],
)
def test_a_refused_step_modifies_nothing(preset, bad, error, message):
    optimizer = preset([np.ones((2, 2)), np.ones(2)], record=True)
    optimizer.step([np.ones((2, 2)), np.ones(2)])
    before = copy.deepcopy((optimizer.params, optimizer.state_dict()))
    with pytest.raises(error, match=message):
        optimizer.step([np.ones((2, 2)), bad])
    np.testing.assert_equal((optimizer.params, optimizer.state_dict()), before)


def last_iterate(params, **options):
    return mj.LastIterate(mj.FullRMSProp, params, np.ones(80), **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("domain", [None, mj.Ball(0.05), mj.Box(-0.02, 0.02)])
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (mj.FullAdaGrad, {"block_size": 4}),
        (mj.FullRMSProp, {"monotone": True}),
        (mj.Shampoo, {"block_size": 2}),
        (mj.Adam, {}),
        (last_iterate, {}),
    ],
)
def test_resuming_is_bit_identical(make, options, domain, dtype, tmp_path):
    shapes, options = [(3, 3), (), (0, 2), (2, 1, 2)], options | {"record": True, "domain": domain}
    grads, unbroken = (
        stream(shapes, 40, dtype),
        make([np.zeros(s, dtype) for s in shapes], **options),
    )
    for step in grads[:20]:
        unbroken.step(step)
    np.savez(tmp_path / "state.npz", **unbroken.state_dict())
    resumed = make([param.copy() for param in unbroken.params], **options)
    with np.load(tmp_path / "state.npz") as saved:
        resumed.load_state_dict(saved)
    others = [resumed, pickle.loads(pickle.dumps(unbroken)), copy.deepcopy(unbroken)]
    for step in grads[20:]:
        for optimizer in [unbroken, *others]:
            optimizer.step(step)
    for other in others:
        np.testing.assert_equal(other.params, unbroken.params)
        np.testing.assert_equal(other.state_dict(), unbroken.state_dict())


def test_state_of_another_block_size_is_refused():
    state = mj.FullAdaGrad(np.zeros(4), block_size=2).state_dict()
    with pytest.raises(ValueError, match="lacks"):
        mj.FullAdaGrad(np.zeros(4)).load_state_dict(state)


@pytest.mark.parametrize("preset", [mj.SGD, mj.AdaGrad, mj.AMSGrad, mj.FullAdaGrad, mj.Shampoo])
def test_the_envelope_leaves_a_monotone_method_as_it_is(preset):
    plain, monotone = preset(np.zeros((2, 2))), preset(np.zeros((2, 2)), monotone=True)
    for grads in stream([(2, 2)], 5):
        plain.step(grads)
        monotone.step(grads)
    np.testing.assert_equal(plain.params, monotone.params)


@pytest.mark.parametrize("tiny", [0.0, 5e-324, 4e-320, 1e-308, 1e-170, 1e-40])
def test_a_root_near_underflow_is_updated_as_zero_is(tiny):
    values, row = np.array([0.25, tiny, 0.5]), np.array([0.6, 1e-13, -0.3])
    (roots,), (rotation,) = rank_one.decompose(values[None], row[None])
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-15)
    assert roots.prod() == pytest.approx(0.25 * 1e-13 * 0.5, rel=1e-14, abs=0)  # The determinant.


def test_the_basis_stays_orthogonal_beside_a_root_that_dwarfs_the_others():
    random = np.random.default_rng(0)
    for _ in range(2000):
        values, row = 10 ** random.uniform(-3, 16, (1, 6)), 10 ** random.uniform(0, 9, (1, 6))
        if found := rank_one.decompose(values, row):
            assert abs(found[1][0] @ found[1][0].T - np.eye(6)).max() < 1e-14


@pytest.mark.parametrize("preset", DENSE)
def test_no_extreme_option_makes_an_ordinary_step_fail(preset):
    random, small = np.random.default_rng(0), [5e-324, 1e-320, 2e-309, 1e-300, 1e-160, 1e-40]
    for _ in range(60):
        tiny = iter(random.choice(small, 5))
        options = {
            "eps": random.choice([np.finfo(float).tiny, 1e-8, 1.0, 1e150]),
            "weight_decay": next(tiny),
            "monotone": random.random() < 0.5,
            "domain": random.choice([None, mj.Ball(next(tiny)), mj.Box(0, next(tiny))]),
        }
        if preset is mj.FullRMSProp:
            options["alpha"] = random.choice([0, next(tiny), 0.5, 1 - 2**-53])
        optimizer = preset(np.zeros((2, 2)), random.choice([next(tiny), 1, 1e5]), **options)
        for _ in range(6):
            optimizer.step(
                random.normal(size=(2, 2)) * random.choice([0, 0, 1e-13, 1, 1e8], (2, 2))
            )
        optimizer.load_state_dict(optimizer.state_dict())
        assert optimizer.steps == 6

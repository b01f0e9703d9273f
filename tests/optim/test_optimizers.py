"""The optimizers' interface. The laws check their arithmetic."""

import copy
import itertools
import pickle
import tracemalloc
from contextlib import nullcontext

import numpy as np
import pytest

import majorant as mj
from majorant._team import TEAM
from majorant.optim import arguments, kernels

ALL = [mj.SGD, mj.AdaGrad, mj.RMSProp, mj.Adam, mj.AdamW, mj.AMSGrad]


def snapshot(opt):
    return pickle.dumps([[p.tolist() for p in opt.params], opt.state_dict()])


def train(opt, seed=0, steps=5):
    random = np.random.default_rng(seed)
    for _ in range(steps):
        opt.step([random.standard_normal(p.shape).astype(p.dtype) for p in opt.params])
    return opt


def test_adam_by_hand():
    theta = np.zeros(2)
    opt = mj.Adam(theta, lr=2, betas=(0.5, 0.0), eps=1, track=True)
    opt.step(np.array([1.0, -3.0]))  # H = (2, 4)
    assert theta.tolist() == [-1, 1.5]
    opt.step(np.array([4.0, 0.0]))  # H = (5, 1), direction (3, −1)
    assert theta == pytest.approx([-2.2, 3.5])
    assert opt.variation == 4 + 3
    assert opt.energy == pytest.approx(4 * (1 / 2 + 9 / 4 + 9 / 5 + 1))


def test_amsgrad_is_monotone_adam():
    first, second = np.zeros(9), np.zeros(9)
    train(mj.AMSGrad(first))
    train(mj.Adam(second, monotone=True))
    assert np.array_equal(first, second)


def test_variation_takes_one_maximum_over_tensors_of_both_dtypes():
    opt = mj.AdaGrad([np.zeros(1, np.float32), np.zeros(1)], eps=1, track=True)
    opt.step([np.float32([3]), np.array([2.0])])
    assert opt.variation == 4


def test_untracked_totals_say_how_to_get_them():
    with pytest.raises(AttributeError, match="track=True"):
        _ = mj.Adam(np.zeros(1)).variation


BAD_GRADS = [
    (np.ones(4, np.float32), ValueError, r"grads\[1\] has shape \(4,\)"),
    (np.ones(3), TypeError, r"grads\[1\] has dtype float64"),
    (np.ones(3, ">f4"), TypeError, r"grads\[1\] must be native"),
    ([1.0, 1.0, 1.0], TypeError, r"grads\[1\] must be a NumPy or CuPy array"),
    (None, TypeError, r"grads\[1\] must be a NumPy or CuPy array"),
    (np.ma.ones(3, np.float32), TypeError, r"grads\[1\] must be a NumPy or CuPy array"),
    (np.float32([1, 1, np.nan]), FloatingPointError, r"grads\[1\] contains NaN"),
    (-np.float32([1, np.nan, 1]), FloatingPointError, r"grads\[1\] contains NaN"),
    (np.float32([-np.inf, 1, 1]), FloatingPointError, r"grads\[1\] contains infinity"),
    (np.float32([1, 3e38, 1]), FloatingPointError, r"grads\[1\].*overflow float32"),
]


@pytest.mark.parametrize("make", ALL)
@pytest.mark.parametrize(("grad", "error", "message"), BAD_GRADS)
def test_a_bad_gradient_is_named_and_changes_nothing(make, grad, error, message):
    opt = train(make([np.zeros((2, 4))[:, ::2], np.zeros(3, np.float32)], lr=10, track=True))
    before = snapshot(opt)
    with pytest.raises(error, match=message):
        opt.step([np.ones((2, 2)), grad])
    assert snapshot(opt) == before


@pytest.mark.parametrize("position", [0, 99_999, 100_000, 200_002])
def test_nan_is_found_in_any_threads_part(position):
    theta, grad = np.zeros(200_003, np.float32), np.ones(200_003, np.float32)
    grad[position] = np.nan
    with pytest.raises(FloatingPointError, match="NaN"):
        mj.Adam(theta).step(grad)
    assert not theta.any()


@pytest.mark.parametrize("make", ALL)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exactly_the_steps_that_overflow_are_refused(make, dtype):
    random, top = np.random.default_rng(1), np.log10(np.finfo(dtype).max)
    outcomes = set()
    for _ in range(40):
        options = {"lr": 10 ** random.uniform(-3, 3), "weight_decay": random.choice([0, 0.5])}
        start = np.array([10 ** (top * random.choice([0, 0.5, 0.99]))], dtype)
        checked, size = make(start.copy(), **options), top * random.choice([0.1, 0.49, 0.52, 0.999])
        unchecked = make(start.copy(), check_finite=False, **options)
        for _ in range(20):
            grad = np.array([10**size * random.uniform(-1, 1)], dtype)
            unchecked.step(grad)
            finite = all(
                np.isfinite(a).all() for a in [*unchecked.params, *unchecked.state_dict().values()]
            )
            outcomes.add(finite)
            if not finite:
                with pytest.raises(FloatingPointError):
                    checked.step(grad)
                break
            checked.step(grad)
    assert outcomes == {True, False}


def test_overflow_that_builds_up_is_refused_after_a_resume():
    grad, first = np.float32([4e18]), mj.AdaGrad(np.zeros(1, np.float32))
    for _ in range(21):
        first.step(grad)
    resumed = mj.AdaGrad(np.zeros(1, np.float32))
    resumed.load_state_dict(first.state_dict())
    for opt in (first, resumed):
        with pytest.raises(FloatingPointError, match="overflow"):
            opt.step(grad)


def test_an_energy_that_would_overflow_is_refused():
    opt = mj.SGD(np.zeros(1), lr=1, track=True)
    opt.step(np.array([1e154]))
    with pytest.raises(FloatingPointError, match=r"grads\[0\].*overflow"):
        opt.step(np.array([-1e154]))


def test_weight_decay_on_a_nan_parameter_names_the_parameter():
    with pytest.raises(FloatingPointError, match=r"non-finite params\[0\]"):
        mj.Adam(np.array([np.nan]), weight_decay=0.1).step(np.ones(1))


def test_without_the_check_nan_gets_through_and_shows():
    theta = np.zeros(20)
    opt = mj.Adam(theta, check_finite=False, track=True)
    opt.step(np.where(np.arange(20) == 3, np.nan, 1.0))
    assert np.flatnonzero(np.isnan(theta)).tolist() == [3]
    assert np.isnan(opt.energy)
    assert np.isnan(copy.deepcopy(opt).energy)


def test_read_only_parameters_are_refused_then_and_later():
    first, second = np.zeros(2), np.zeros(2)
    opt = mj.SGD([first, second])
    second.flags.writeable = False
    with pytest.raises(ValueError, match=r"params\[1\] is read-only"):
        opt.step([np.ones(2), np.ones(2)])
    with pytest.raises(ValueError, match=r"params\[1\] is read-only"):
        mj.SGD([first, second])
    assert not first.any()


SHARED = np.zeros(6)


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ([], ValueError, "params is empty"),
        ({"w": SHARED}, TypeError, "params must be a NumPy or CuPy array, or a list"),
        (3.0, TypeError, "params must be a NumPy or CuPy array, or a list"),
        ([SHARED, np.zeros(2, int)], TypeError, r"params\[1\].*int64"),
        (np.zeros(2, np.float16), TypeError, r"params\[0\].*float16"),
        ([SHARED[:4], SHARED[3:]], ValueError, r"params\[0\] and params\[1\] share memory"),
        (np.lib.stride_tricks.as_strided(SHARED, (3, 3), (8, 8)), ValueError, "share memory"),
    ],
)
def test_bad_parameters(params, error, message):
    with pytest.raises(error, match=message):
        mj.Adam(params)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (mj.SGD, "lr", -1),
        (mj.SGD, "lr", np.nan),
        (mj.SGD, "lr", "0.1"),
        (mj.SGD, "lr", 1e39),
        (mj.SGD, "lr", [0.1, -0.1]),
        (mj.SGD, "lr", [[0.1]]),
        (mj.SGD, "momentum", 1),
        (mj.SGD, "weight_decay", -1),
        (mj.SGD, "track", "no"),
        (mj.AdaGrad, "eps", 0),
        (mj.AdaGrad, "eps", 1e-50),
        (mj.RMSProp, "alpha", 1.5),
        (mj.Adam, "betas", 0.9),
        (mj.Adam, "betas", (0.9, 1.0)),
    ],
)
def test_bad_hyperparameters_are_named(make, name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        make(np.zeros(1, np.float32), **{name: value})


@pytest.mark.parametrize(
    ("lr", "message"), [([1.0], "none for step 2"), (lambda t: 2.0 - t**2, r"lr\(2\)")]
)
def test_a_schedule_that_fails_changes_nothing(lr, message):
    opt = train(mj.Adam(np.zeros(2), lr), steps=1)
    before = snapshot(opt)
    with pytest.raises(ValueError, match=message):
        train(opt)
    assert snapshot(opt) == before


def test_the_number_of_gradients_must_match():
    with pytest.raises(ValueError, match="got 1 grads for 2 params"):
        mj.SGD([np.zeros(2), np.zeros(2)]).step(np.ones((2, 2)))


def test_gradients_may_be_views_of_parameters():
    x, y = np.arange(40.0), np.ones(40)
    grads = [y, x]
    mj.SGD([x, y], lr=1).step(grads)
    assert np.array_equal(x, np.arange(40) - 1)
    assert np.array_equal(y, 1 - np.arange(40))
    assert grads[0] is y


def test_unusual_arrays():
    matrix, scalar = np.zeros((3, 4, 5)), np.array(1.0)
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float64)
    params = [matrix[0].T, matrix[1, ::2], matrix[1, 1::2], scalar, unaligned, np.zeros((0, 3))]
    grads = [np.broadcast_to(1.0, p.shape) for p in params]
    grads[3] = 2 * scalar
    mj.SGD(iter(params), lr=1).step(iter(grads))
    assert (matrix[:2] == -1).all()
    assert not matrix[2].any()
    assert (scalar, unaligned.tolist()) == (-1, [-1, -1])


@pytest.mark.parametrize("param", [np.zeros(10**6), np.zeros(2 * 10**6)[::2]])
def test_a_step_allocates_no_array(param):
    opt, grad = mj.AMSGrad(param, track=True), np.ones(10**6)
    opt.step(grad)
    tracemalloc.start()
    opt.step(grad)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000


@pytest.mark.parametrize("make", ALL)
def test_resuming_is_bit_identical(make, tmp_path):
    unbroken = train(make([np.zeros((3, 4), order="F"), np.zeros(5, np.float32)], track=True))
    np.savez(tmp_path / "state.npz", **unbroken.state_dict())
    loaded = make([p.copy(order="C") for p in unbroken.params], track=True)
    with np.load(tmp_path / "state.npz") as state:
        loaded.load_state_dict(state)
    copies = [loaded, copy.deepcopy(unbroken), pickle.loads(pickle.dumps(unbroken))]
    train(unbroken, seed=1)
    for other in copies:
        train(other, seed=1)
        assert all(map(np.array_equal, other.params, unbroken.params))
        assert (other.steps, other.variation) == (10, unbroken.variation)


def test_state_of_format_1_opens():
    theta = np.array([-1.0])
    opt = mj.AMSGrad(theta, lr=2, betas=(0.5, 0.0), eps=1, track=True)
    arrays = {"momentum.0": [0.5], "squares.0": [1.0], "envelope.0": [2.0]}
    opt.load_state_dict({"format": 1, "steps": 1, "variation": 2.0, "energy": 2.0} | arrays)
    opt.step(np.array([4.0]))
    assert (theta[0], opt.variation) == pytest.approx((-2.2, 5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "format"),
        ({"steps": -1}, "steps"),
        ({"envelope.0": np.ones(2)}, "does not keep"),
        ({"squares.0": np.ones(3)}, "squares.0 is float64 of shape"),
        ({"squares.0": -np.ones(2)}, "non-negative"),
        ({"squares.0": np.array([1, np.nan])}, "finite"),
    ],
)
def test_bad_state_changes_nothing(change, message):
    opt = train(mj.Adam(np.zeros(2)))
    before = snapshot(opt)
    with pytest.raises(ValueError, match=message):
        opt.load_state_dict(mj.Adam(np.zeros(2)).state_dict() | change)
    assert snapshot(opt) == before


def test_interleaved_parameters_are_not_compared_in_pairs(monkeypatch):
    monkeypatch.setattr(np, "shares_memory", None)
    columns = list(np.zeros((8, 500)).T)
    assert len(mj.SGD(columns).params) == 500
    with pytest.raises(ValueError, match=r"params\[7\] and params\[500\] share memory"):
        mj.SGD([*columns, columns[7][3:4].view(np.float32)[1:]])


@pytest.mark.parametrize("elements_per_pair", [0, 10**6])
def test_both_searches_for_shared_memory_agree_with_numpy(elements_per_pair, monkeypatch):
    monkeypatch.setattr(arguments, "_ELEMENTS_PER_PAIR", elements_per_pair)
    random, buffer, outcomes = np.random.default_rng(0), np.zeros((6, 8)), set()
    for _ in range(300):
        views = []
        for _ in range(random.integers(1, 5)):
            row, column = random.integers(7, size=2)
            down, across = random.choice([-3, 2, 5], 2)
            views.append(buffer.view(random.choice(["f4", "f8"]))[row::down, column::across])
        shared = any(itertools.starmap(np.shares_memory, itertools.combinations(views, 2)))
        outcomes.add(shared)
        with pytest.raises(ValueError, match="share memory") if shared else nullcontext():
            arguments.checked_params(views)
    assert outcomes == {True, False}


def test_a_step_visits_each_tensor_a_fixed_number_of_times(monkeypatch):
    params, visits = list(np.ones((200, 2))), []
    optimizer, search, run = mj.SGD(params, lr=0.5), kernels.next_shared_grad, TEAM.run

    def counted_search(table, after, *rest):
        row = search(table, after, *rest)
        visits.append((len(table) if row < 0 else row) - after)
        return row

    def counted_run(task, table, *rest):
        visits.append(len(table))
        return run(task, table, *rest)

    monkeypatch.setattr(kernels, "next_shared_grad", counted_search)
    monkeypatch.setattr(TEAM, "run", counted_run)
    optimizer.step(params)
    with pytest.raises(FloatingPointError, match=r"grads\[199\]"):
        optimizer.step([*params[:-1], np.full(2, np.nan)])
    assert (np.array(params) == 0.5).all()
    assert sum(visits) < 10 * 200

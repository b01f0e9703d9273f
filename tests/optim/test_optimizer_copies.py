"""Copies, pickles and saved states of the optimizers."""

import copy
import itertools
import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import majorant as mj
import stored_optimizers as stored
from majorant.optim.saving import RULES

COPIERS = {
    "deepcopy": copy.deepcopy,
    "pickle-4": lambda value: pickle.loads(pickle.dumps(value, 4)),
    "pickle-5": lambda value: pickle.loads(pickle.dumps(value, 5)),
}
MAKERS = {
    "adam": partial(mj.Adam, lr=0.1, record=True, domain=mj.Box(-0.25, 9)),
    "shampoo": partial(mj.Shampoo, lr=0.1),
    "last-iterate": lambda params: mj.LastIterate(mj.Adam, params, np.ones(9)),
}
LAYOUTS = {
    "slices": (lambda: np.zeros(9), lambda b: [b[:6].reshape(2, 3), b[7:]]),
    "reshaped": (lambda: np.zeros(12).reshape(3, 4), lambda b: [b[::-1, 1], b[1:, 2:].T]),
    "fortran": (lambda: np.zeros((3, 4), order="F"), list),
    "bytes": (
        lambda: np.frombuffer(bytearray(24), np.uint8),
        lambda b: [b[:16].view(np.float64), b[16:].view(np.float32)],
    ),
}


def step(optimizer):
    optimizer.step([np.ones_like(param) for param in optimizer.params])


@pytest.mark.parametrize(
    ("copier", "make", "layout", "order"),
    [
        *itertools.product(COPIERS, ["adam"], LAYOUTS, [1]),
        *itertools.product(COPIERS, MAKERS, ["reshaped"], [-1]),
    ],
)
def test_a_buffer_that_is_copied_with_its_optimizer_is_trained(copier, make, layout, order):
    new_buffer, views_of = LAYOUTS[layout]
    buffer = new_buffer()
    views = views_of(buffer)
    optimizer = MAKERS[make](views)
    step(optimizer)
    other_buffer, other = COPIERS[copier]((buffer, optimizer)[::order])[::order]
    for view in views + views_of(other_buffer):
        view += 1
    for each in (optimizer, other):
        each.step([np.ones_like(view) for view in views])
    assert np.array_equal(other_buffer, buffer)
    assert not np.shares_memory(other_buffer, buffer)
    np.testing.assert_equal(other.state_dict(), optimizer.state_dict())


def test_a_copy_of_a_copy_and_two_optimizers_keep_to_one_buffer():
    model = SimpleNamespace(flat=np.zeros(3))
    model.optimizers = [mj.SGD(model.flat[:1], 1.0), mj.SGD(model.flat[1:], 2.0)]
    other = COPIERS["pickle-5"](copy.deepcopy(model))
    for optimizer in other.optimizers:
        step(optimizer)
    assert (model.flat.tolist(), other.flat.tolist()) == ([0, 0, 0], [-1, -2, -2])


@pytest.mark.parametrize("copier", COPIERS)
def test_views_that_are_copied_without_their_buffer_are_trained(copier):
    model = SimpleNamespace(flat=np.zeros(4))
    views = [model.flat[::2], model.flat[1::2]]
    others, other = COPIERS[copier]((views, mj.SGD(views, 1.0)))
    step(other)
    assert (np.array(others) == -1).all()
    assert not model.flat.any()


@pytest.mark.parametrize("make", ["adam", "last-iterate"])
def test_a_copy_that_has_parted_a_buffer_from_its_views_refuses_to_step(make):
    model = SimpleNamespace(flat=np.zeros(4))
    model.weights = model.flat[:2]
    model.optimizer = MAKERS[make](model.weights)
    step(model.optimizer)
    other = copy.deepcopy(model)
    with pytest.raises(ValueError, match=r"params\[0\] was a view of a buffer.*separate array"):
        step(other.optimizer)
    np.testing.assert_equal(other.optimizer.state_dict(), model.optimizer.state_dict())
    assert np.array_equal(other.weights, model.weights)


def test_a_buffer_with_gaps_is_refused():
    buffer = np.zeros((3, 4))[:, :2]
    _buffer, other = copy.deepcopy((buffer, mj.SGD(list(buffer))))
    with pytest.raises(ValueError, match="laid out differently"):
        step(other)


DATA = np.zeros(10_000)


def test_a_pickle_leaves_out_a_buffer_that_no_object_holds():
    local = np.zeros(10_000)
    assert len(pickle.dumps(mj.SGD([DATA[:2], local[:2]]))) < 2000


@pytest.mark.parametrize("name", stored.MAKERS)
def test_a_shallow_copy_shares_the_parameters_and_nothing_else(name):
    optimizer = stored.train(stored.new(name), range(2))
    before, twin = optimizer.state_dict(), copy.copy(optimizer)
    stored.train(twin, range(2, 4))
    assert all(a is b for a, b in zip(twin.params, optimizer.params, strict=True))
    np.testing.assert_equal(optimizer.state_dict(), before)
    np.testing.assert_equal(
        twin.state_dict(), stored.train(stored.new(name), range(4)).state_dict()
    )


@pytest.mark.parametrize(("theirs", "ours"), list(itertools.permutations(RULES, 2)))
def test_the_state_of_another_rule_is_refused(theirs, ours):
    state = getattr(mj, theirs)(np.zeros(2)).state_dict()
    with pytest.raises(ValueError, match=f"the state is of {theirs}, but this optimizer is {ours}"):
        getattr(mj, ours)(np.zeros(2)).load_state_dict(state)


@pytest.mark.parametrize(
    ("name", "key", "spoil", "message"),
    [
        ("shampoo", "left_basis.0.3x2", np.zeros_like, "orthonormal"),
        ("shampoo", "right_basis.0.3x2", np.ones_like, "orthonormal"),
        ("full-rmsprop", "basis.0.1x4", lambda basis: 1.01 * basis, "orthonormal"),
        ("full-rmsprop", "basis.0.1x4", lambda basis: 1e300 * basis, "orthonormal"),
        ("full-rmsprop", "root_envelope.0.1x4", np.zeros_like, "at least the root"),
        ("full-rmsprop", "root_envelope.0.1x4", np.triu, "not symmetric"),
        ("amsgrad", "rule", lambda _: 99, "unknown rule"),
    ],
)
def test_a_state_that_no_run_leads_to_is_refused(name, key, spoil, message):
    state, optimizer = stored.train(stored.new(name), range(4)).state_dict(), stored.new(name)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(state | {key: spoil(state[key])})
    np.testing.assert_equal(optimizer.state_dict(), stored.new(name).state_dict())


@pytest.mark.parametrize("name", stored.MAKERS)
def test_states_and_pickles_of_release_0_2_resume(name):
    unpickled, loaded = (
        pickle.loads((stored.FOLDER / f"{name}.pickle").read_bytes()),
        stored.new(name),
    )
    for target, source in zip(loaded.params, unpickled.params, strict=True):
        target[...] = source
    with np.load(stored.FOLDER / f"{name}.npz") as state:
        loaded.load_state_dict(state)
        for optimizer in (loaded, unpickled):
            np.testing.assert_equal(
                {key: optimizer.state_dict()[key] for key in state}, dict(state)
            )
    with np.load(stored.FOLDER / f"{name}-after-8-steps.npz") as expected:
        for optimizer in (loaded, unpickled):
            stored.train(optimizer, range(4, 8))
            for param, old in zip(optimizer.params, expected.values(), strict=True):
                np.testing.assert_allclose(param, old, rtol=1e3 * np.finfo(old.dtype).eps)

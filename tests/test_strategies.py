"""The strategies make valid values, reach the hard cases often, and shrink to small numbers."""

from functools import cache

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from scipy.optimize import linprog

import majorant_strategies as ms

MATRICES, SEQUENCES = ms.psd_matrices(st.integers(2, 5)), ms.psd_sequences(st.integers(2, 5))
MONOTONE = ms.psd_sequences(st.integers(2, 5), monotone=True)
STREAMS, RATES, WEIGHTS = ms.gradient_streams(), ms.rate_schedules(), ms.weight_sequences()
LOSSES, DATA = ms.convex_losses(), ms.labelled_data()
DTYPES = st.sampled_from([np.float32, np.float64])


@cache
def sample(strategy):
    values = []

    @settings(max_examples=600)
    @given(strategy)
    def collect(value):
        values.append(value)

    collect()
    return values


def spectrum(matrices):
    """Scaled so that the largest entry is 1."""
    return np.linalg.eigvalsh(matrices / (np.abs(matrices).max() or 1))


def off_diagonal(matrix):
    return np.any(np.abs(np.triu(matrix, 1)) > 1e-3 * np.abs(matrix).max())


def commutator(H):
    unit = H / (np.abs(H).max() or 1)
    return np.abs(unit[:-1] @ unit[1:] - unit[1:] @ unit[:-1]).max(initial=0)


def repeated(matrix):
    values = spectrum(matrix)
    return off_diagonal(matrix) and np.any((np.diff(values) < 1e-13) & (values[1:] > 0.1))


def separable(data):
    rows = data.y[:, None] * np.c_[data.X, np.ones(len(data.y))]
    return linprog(np.zeros(rows.shape[1]), -rows, -np.ones(len(rows)), bounds=(None, None)).success


def spread(values):
    sizes = np.log10(np.abs(values[values != 0]))
    return np.ptp(sizes) if sizes.size else 0


HARD_CASES = {
    "singular": (MATRICES, lambda m: off_diagonal(m) and spectrum(m)[0] < 1e-15),
    "ill-conditioned": (MATRICES, lambda m: 1e-14 < spectrum(m)[0] < 1e-5),
    "repeated eigenvalues": (ms.psd_matrices(4), repeated),
    "huge": (MATRICES, lambda m: m.max() > 1e20),
    "tiny": (MATRICES, lambda m: 0 < m.max() < 1e-20),
    "non-commuting": (SEQUENCES, lambda H: commutator(H) > 0.01),
    "not monotone": (SEQUENCES, lambda H: len(H) > 1 and spectrum(np.diff(H, axis=0)).min() < -0.1),
    "monotone and non-commuting": (MONOTONE, lambda H: commutator(H) > 0.01),
    "zero step": (STREAMS, lambda g: g.any() and not g.any(axis=1).all()),
    "sign flip": (STREAMS, lambda g: np.any((g[1:] == -g[:-1]).all(1) & g[1:].any(1))),
    "spike then quiet": (
        STREAMS,
        lambda g: np.any((abs(g[:-1]) > 100 * abs(g[1:])) & (g[1:] != 0)),
    ),
    "wide scales": (STREAMS, lambda g: spread(g) > 20),
    "zero first rate": (RATES, lambda eta: eta[0] == 0 and eta.any()),
    "uneven weights": (WEIGHTS, lambda w: spread(w) > 3),
    "separable": (DATA, lambda data: len(data.y) > 5 and separable(data)),
    "overlapping": (DATA, lambda data: not separable(data)),
    "duplicate rows": (DATA, lambda data: len(np.unique(data.X, axis=0)) < len(data.y)),
    "zero weight": (DATA, lambda data: not data.weights.all()),
} | {kind: (LOSSES, lambda loss, kind=kind: loss.kind == kind) for kind in ms.LOSS_KINDS}


@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_cases_are_common(name):
    strategy, is_hard = HARD_CASES[name]
    assert np.mean([bool(is_hard(value)) for value in sample(strategy)]) >= 0.01


@pytest.mark.parametrize(
    ("strategy", "condition"),
    [
        (ms.psd_matrices(), off_diagonal),
        (ms.psd_matrices(definite=True), off_diagonal),
        (ms.psd_sequences(), lambda H: commutator(H) > 0.01),
        (ms.psd_sequences(monotone=True), lambda H: commutator(H) > 0.01),
        (STREAMS, lambda g: g.max() > 0 > g.min()),
        (RATES, lambda eta: len(eta) > 2),
        (WEIGHTS, lambda w: len(set(w)) > 1),
        (LOSSES.map(lambda loss: loss.slopes), lambda slopes: slopes.min() < 0),
        (DATA.map(lambda data: data.X), lambda X: len(np.unique(X)) > 2),
    ],
)
def test_shrinking_ends_at_a_few_small_integers(strategy, condition):
    smallest = find(strategy, condition, settings=settings(max_examples=1000))
    assert np.array_equal(smallest, np.round(smallest))
    assert np.abs(smallest).max() <= 4
    assert np.count_nonzero(smallest) <= 10


@given(st.data(), DTYPES, st.booleans(), st.booleans())
def test_sequences_are_what_was_asked_for(data, dtype, monotone, definite):
    H = data.draw(ms.psd_sequences(3, 4, monotone=monotone, definite=definite, dtype=dtype))
    epsilon, unit = np.finfo(dtype).eps, H.astype(float) / (float(H.max()) or 1)
    assert (H.shape, H.dtype) == ((4, 3, 3), dtype)
    assert np.array_equal(H, H.mT)
    assert np.linalg.eigvalsh(unit).min() >= (epsilon**0.5 / 2 if definite else -10 * epsilon)
    assert not monotone or np.linalg.eigvalsh(np.diff(unit, axis=0)).min() >= -10 * epsilon


@given(ms.orthogonal_matrices())
def test_orthogonal_matrices(Q):
    assert np.abs(Q @ Q.T - np.eye(len(Q))).max() < 1e-14


@given(DTYPES.flatmap(lambda dtype: ms.gradient_streams(dtype=dtype)))
def test_squares_of_gradients_are_normal_numbers(g):
    assert np.isfinite((g * g).sum())
    assert ((g * g)[g != 0] >= np.finfo(g.dtype).tiny).all()


@given(LOSSES, st.data())
def test_subgradients_give_planes_below_the_loss(loss, data):
    here, there = data.draw(ms.real_arrays(2, loss.slopes.shape[-1]))
    for sample in [None, 0]:
        plane = loss.value(here, sample) + loss.subgradient(here, sample) @ (there - here)
        assert plane <= loss.value(there, sample) + 1e-10


@given(ms.labelled_data(2, 7))
def test_both_classes_have_weight(data):
    assert data.X.shape == (7, 2)
    assert set(data.y[data.weights > 0]) == {-1, 1}


@pytest.mark.parametrize(
    "strategy",
    [ms.psd_matrices(0), ms.gradient_streams(dtype=int), ms.convex_losses(kinds=["cubic"])],
)
def test_bad_arguments(strategy):
    with pytest.raises(InvalidArgument):
        find(strategy, lambda _: True)


@given(ms.real_arrays(st.integers(1, 3), 2))
def test_a_size_of_an_array_may_be_a_strategy(array):
    assert array.shape in [(1, 2), (2, 2), (3, 2)]

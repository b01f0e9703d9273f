"""The default fit under wrong labels."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.datasets import load_digits, load_iris, make_moons
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.preprocessing import scale
from sklearn.svm import SVC, LinearSVC

from majorant.svm import HingeSVC, TruncatedSVC
from svm_data import noisy


def first_outliers(X, y, weights=None, **options):
    stages = []
    TruncatedSVC(**options).fit(X, y, weights, on_stage=stages.append)
    return stages[0].outliers


def spoiled(X, y, share, far=1.0):
    random, classes = np.random.default_rng(0), y.max() + 1
    wrong = random.random(len(y)) < share
    moved = np.where(wrong[:, None], X.mean(axis=0) + far * (X - X.mean(axis=0)), X)
    return moved, (y + wrong * random.integers(1, classes, len(y))) % classes


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_the_first_stage_drops_what_the_weighted_squared_hinge_gets_wrong(kernel):
    X, y = noisy(151)
    X[:20] *= 4
    trust = np.ones(len(y))
    for _ in range(3):
        distances = np.linalg.norm(X - np.average(X, axis=0, weights=trust), axis=1)
        trust = np.minimum(np.median(distances) / distances, 1)

    def objective(z):
        residuals = np.maximum(1 - y * (X @ z[:-1] + z[-1]), 0)
        losses = np.where(residuals < 2, residuals**2, 4 * residuals - 4)
        return z[:-1] @ z[:-1] / 2 + trust**2 @ losses

    z = optimize.minimize(objective, np.zeros(7)).x
    found = first_outliers(X, y, kernel=kernel, degree=1, gamma=1)
    assert np.array_equal(found, y * (X @ z[:-1] + z[-1]) < 0)


@pytest.mark.parametrize("seed", range(5))
def test_the_start_follows_the_rows_and_not_their_form(seed):
    random, (X, y) = np.random.default_rng(seed), noisy(80)
    counts, turn = random.integers(4, size=80), np.linalg.qr(random.standard_normal((6, 6)))[0]
    rows = random.permutation(np.arange(80).repeat(counts))
    changed = first_outliers(sparse.csr_array(X[rows] @ turn + 1e3), -y[rows])
    assert np.array_equal(changed, first_outliers(X, y, counts)[rows])


def test_a_class_that_no_plane_parts_from_the_rest_is_kept():
    X, y = load_iris(return_X_y=True)
    ours, plain = (cross_val_score(make(), scale(X), y) for make in (TruncatedSVC, HingeSVC))
    assert ours.mean() > plain.mean() - 0.02 > 0.88


@pytest.mark.parametrize(("share", "far", "gain"), [(0.4, 1, 0), (0.2, 4, 0.2)])
def test_it_beats_the_squared_hinge_on_spoiled_digits(share, far, gain):
    X, y = load_digits(return_X_y=True)
    X, test, y, truth = train_test_split(X / 16, y, random_state=0)
    models = (make().fit(*spoiled(X, y, share, far)) for make in (TruncatedSVC, LinearSVC))
    ours, theirs = (model.score(test, truth) for model in models)
    assert ours > theirs + gain


def test_a_kernel_fit_beats_svc_on_wrong_labels():
    X, y = make_moons(3000, noise=0.15, random_state=0)
    models = (
        make(kernel="rbf").fit(*spoiled(X[:600], y[:600], 0.3)) for make in (TruncatedSVC, SVC)
    )
    ours, theirs = (model.score(X[600:], y[600:]) for model in models)
    assert ours > theirs

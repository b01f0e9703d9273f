"""Data and checks that the tests of the SVMs share."""

import lzma
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file, make_classification

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
PAPER = {"delta": 0, "init": "hinge"}


@cache
def benchmark_set(name, features=None):
    path = SHARED_DATA / f"{name}.xz"
    if not path.exists():
        pytest.skip(f"{path.name} is not beside this checkout")
    with lzma.open(path) as file:
        return load_svmlight_file(file, n_features=features, zero_based=False)


def noisy(rows=300, features=6):
    X, labels = make_classification(rows, features, flip_y=0.15, random_state=0)
    return X, 2.0 * labels - 1


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def flipped_blobs(classes, rows=400):
    """Well separated classes, their true labels, and labels of which every tenth is wrong."""
    truth = np.arange(rows) // 7 % classes
    X = 6 * np.eye(classes)[truth] + np.random.default_rng(0).standard_normal((rows, classes)) / 2
    return X, truth, (truth + (np.arange(rows) % 10 == 0)) % classes


def assert_proved_optimal(model, X, y):
    """Recompute the duality gap from the public attributes."""
    w, alpha = model.coef_[0], np.abs(model.dual_coef_[0])
    primal = w @ w / 2 + model.C * np.maximum(1 - y * model.decision_function(X), 0).sum()
    dual_w = X[model.support_].T @ model.dual_coef_[0]
    assert alpha.max() <= model.C
    if model.fit_intercept:
        assert abs(model.dual_coef_.sum()) <= 1e-13 * alpha.sum()
    else:
        assert model.intercept_ == 0
    assert primal == pytest.approx(model.objective_, rel=1e-10)
    assert primal - (alpha.sum() - dual_w @ dual_w / 2) <= model.tol * primal

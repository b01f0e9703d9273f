"""A hinge SVM at C = 1, beside LIBLINEAR as scikit-learn ships it. Each keeps its own tolerance."""

import lzma
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.svm import LinearSVC

from majorant.svm import HingeSVC

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
SYNTHETIC = "synthetic, 20,000 × 50 dense"


@cache
def load(name):
    if name == SYNTHETIC:
        X, labels = make_classification(20_000, 50, flip_y=0.05, random_state=0)
        return X, 2.0 * labels - 1
    if not (path := SHARED_DATA / f"{name}.xz").exists():
        pytest.skip(f"{path.name} is not beside this checkout")
    with lzma.open(path) as file:
        X, y = load_svmlight_file(file, zero_based=False)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def objective(model, X, y):
    return (model.coef_**2).sum() / 2 + np.maximum(1 - y * model.decision_function(X), 0).sum()


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.benchmark(min_rounds=3)
@pytest.mark.parametrize("name", ["majorant HingeSVC", "LinearSVC"])
@pytest.mark.parametrize("data", [SYNTHETIC, "a9a", "ijcnn1", "covtype.scale", "rcv1-subset"])
def test_hinge(data, name, measure):
    X, y = load(data)
    best = HingeSVC(tol=1e-10).fit(X, y).objective_
    model = LinearSVC(loss="hinge", random_state=0) if name == "LinearSVC" else HingeSVC()
    excess = objective(model.fit(X, y), X, y) / best - 1
    assert -1e-10 <= excess <= (0.1 if name == "LinearSVC" else model.tol)
    note = f"objective within {max(excess, 1e-10):.0e} of the optimum"
    measure(f"hinge SVM, {data}", name, lambda: model.fit(X, y), note=note)

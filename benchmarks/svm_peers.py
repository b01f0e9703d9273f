"""Linear SVMs over LIBLINEAR. Each is a function of (X, y) that returns w and b."""

import sys
from functools import partial
from importlib import import_module

import numpy as np
from scipy import sparse

# Both builds are named `liblinear`, so `nox -s bench` puts one in a folder of the environment.
sys.path.append(sys.prefix)


def with_liblinear(package, options, X, y):
    rows = sparse.csr_matrix(X) if sparse.issparse(X) else X
    model = import_module(f"{package}.liblinearutil").train(y, rows, f"-s 3 -B 1 -q {options}")
    weights = np.ctypeslib.as_array(model.w, (X.shape[1] + 1,)) * model.get_labels()[0]
    return weights[:-1], weights[-1]


def with_scikit_learn(X, y):
    # Imported here, so that a script with LIBLINEAR alone is not timed with scikit-learn's import.
    model = import_module("sklearn.svm").LinearSVC(loss="hinge", random_state=0).fit(X, y)
    return model.coef_[0], model.intercept_[0]


HINGE = {
    "LIBLINEAR": partial(with_liblinear, "liblinear", ""),
    "multi-core LIBLINEAR": partial(with_liblinear, "multicore.liblinear", "-m 2"),
    "LinearSVC": with_scikit_learn,
}


def objective(X, y, w, b, cap=np.inf):
    return w @ w / 2 + np.clip(1 - y * (X @ w + b), 0, cap).sum()


def truncated(solve, X, y):
    """The stages of `TruncatedSVC`: from the squared hinge, until F stops falling."""
    w, b = with_liblinear("liblinear", "-s 2", X, y)
    best, lowest, kept = None, np.inf, y * (X @ w + b) >= 0
    while (value := objective(X, y, *(found := solve(X[kept], y[kept])), cap=2)) < lowest:
        best, lowest = found, value
        kept = y * (X @ best[0] + best[1]) >= -1
    return best

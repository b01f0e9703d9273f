"""The default `TruncatedSVC` beside scikit-learn's, when training labels are wrong."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import scale

SEEDS = 5
# The share of the labels that are changed, and how many times as far from the mean those rows go.
SPOILINGS = {
    "clean": (0.0, 1),
    "10%": (0.1, 1),
    "20%": (0.2, 1),
    "30%": (0.3, 1),
    "40%": (0.4, 1),
    "15%, far": (0.15, 4),
}


class Gain(NamedTuple):
    """In points of accuracy."""

    peer: float
    mean: float
    error: float
    """The standard error of the mean, with all of the set's rows as the sample."""

    @property
    def falls_short(self):
        return self.mean < -max(1, 2 * self.error)

    def __str__(self):
        text = f"{self.peer:.1f} {self.mean:+.1f}"
        return f"**{text}**" if self.falls_short else text


def bundled_sets():
    """Those that come with scikit-learn."""
    sets = {
        name.replace("_", " "): getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("iris", "wine", "breast_cancer", "digits")
    }
    pixels, digits = sets.pop("digits")
    sets = {name: (scale(X), y) for name, (X, y) in sets.items()}
    return sets | {"digits": (pixels / 16, digits), "digit 8": (pixels / 16, digits == 8)}


def with_a_tenth_positive(X, y):
    positive = np.flatnonzero(y > 0)
    rows = np.r_[np.flatnonzero(y < 0), positive[: (len(y) - len(positive)) // 9]]
    return X[rows], y[rows]


def spoiled(X, y, share, far, random):
    classes, wrong = y.max() + 1, random.random(len(y)) < share
    labels = (y + wrong * random.integers(1, classes, len(y))) % classes
    factors = np.where(wrong, far, 1.0)
    if sparse.issparse(X):  # Away from zero, so that they stay sparse.
        return sparse.csr_array(X.multiply(factors[:, None])), labels
    mean = X.mean(axis=0)
    return mean + factors[:, None] * (X - mean), labels


def gain(ours, peer, X, y, share, far, most_rows):
    """Each seed trains on two thirds of the rows, or `most_rows`, and tests on as many others."""
    y, rights = np.unique(y, return_inverse=True)[1], []
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        order, count = random.permutation(len(y)), min(2 * len(y) // 3, most_rows)
        train, test = order[:count], order[count : 2 * count]
        rows = spoiled(X[train], y[train], share, far, random)
        rights.append([model.fit(*rows).predict(X[test]) == y[test] for model in (ours, peer)])
    mine, theirs = 100.0 * np.swapaxes(rights, 0, 1)
    over_rows = np.var(mine - theirs) / min(len(y), mine.size)
    over_seeds = np.var((mine - theirs).mean(axis=1), ddof=1) / SEEDS
    return Gain(theirs.mean(), (mine - theirs).mean(), max(over_rows, over_seeds) ** 0.5)


def rows(ours, peer, sets, most_rows):
    """A table of the peer's accuracy and our gain, and then the mean gain of each column."""
    yield "data", "rows", "classes", *SPOILINGS
    table = []
    for name, (X, y) in sets.items():
        table.append([gain(ours, peer, X, y, *how, most_rows) for how in SPOILINGS.values()])
        yield name, f"{len(y):,}", len(np.unique(y)), *table[-1]
    means = np.array(table)[..., 1]
    yield f"mean gain: {means.mean():+.1f}", "", "", *(f"{mean:+.1f}" for mean in means.mean(0))

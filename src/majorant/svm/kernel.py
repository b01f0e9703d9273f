"""Kernels, with the names and the parameters of scikit-learn's `SVC`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from majorant import _checks
from majorant._checks import Array
from majorant._loading import module

type KernelFunction = Callable[[Any, Any], Any]

FORMULAS = ("linear", "rbf", "poly", "sigmoid")

_BLOCK_ENTRIES = 2**20
_FULL_ENOUGH = 0.02
# Beyond this γ·v², a distance from inner products would lose more than three digits.
_CANCELLING = 1e3
# Beyond this ratio of the columns' offsets to their spreads, `SVC`'s γ makes the RBF constant.
_DWARFING, _ROUNDING = 100, 1e-26


@dataclass(frozen=True)
class Kernel:
    function: str | KernelFunction = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def semidefinite(self) -> bool:
        """Whether the kernel is known to be positive semidefinite on any rows."""
        return self.function in ("linear", "rbf") or (self.function == "poly" and self.coef0 >= 0)

    def vectors(self, X: Any, rows: Array) -> Any:
        """These training rows, in the form in which `matrix` and `expand` take them."""
        return rows if self.function == "precomputed" else X[rows]

    def matrix(self, X: Any, vectors: Any) -> Array:
        """k(x_i, v_j), as a dense array."""
        if self.function == "precomputed":
            values = X[:, vectors]
        elif callable(self.function):
            values = self.function(X, vectors)
        else:
            with np.errstate(over="ignore", invalid="ignore"):
                values = self._formula(X, vectors)
        return _finite(as_dense(values))

    def expand(self, X: Any, vectors: Any, coefficients: Array) -> Array:
        """Σ_j k(x_i, v_j)·c_j for each row of X, in bounded memory."""
        sums = np.zeros((X.shape[0], *coefficients.shape[1:]))
        if not len(coefficients):
            return sums
        X = X if isinstance(X, np.ndarray) else X.tocsr()
        height = _BLOCK_ENTRIES // len(coefficients) + 1
        for start in range(0, len(sums), height):
            block = X[start : start + height].astype(np.float64, copy=False)
            with np.errstate(over="ignore", invalid="ignore"):
                sums[start : start + height] = self.matrix(block, vectors) @ coefficients
        return _finite(sums)

    def _formula(self, X: Any, vectors: Any) -> Array:
        if self.function == "linear":
            return _products(X, vectors)
        if self.function == "rbf":
            values = _square_distances(X, vectors, _CANCELLING / self.gamma)
            values *= -self.gamma
            return np.exp(values, out=values)
        values = self.gamma * _products(X, vectors) + self.coef0
        return np.asarray(values**self.degree if self.function == "poly" else np.tanh(values))


def _square_distances(X: Any, vectors: Any, largest_square: float) -> Array:
    """From inner products, but for the columns in which a vector is large: those are subtracted."""
    lengths = _square_norms(vectors)
    if lengths.max() > largest_square:
        large = np.ravel(as_dense(abs(vectors).max(axis=0))) ** 2 > largest_square
        parts = as_dense(X[:, large]), as_dense(vectors[:, large])
        exact: Array = module("scipy.spatial.distance").cdist(*parts, "sqeuclidean")
        return exact + _square_distances(X[:, ~large], vectors[:, ~large], np.inf)
    values = _products(X, -2 * vectors)
    values += _square_norms(X)[:, None]
    values += lengths
    return np.maximum(values, 0, out=values)


def _products(X: Any, vectors: Any) -> Array:
    full = sparse.issparse(vectors) and vectors.nnz > _FULL_ENOUGH * np.prod(vectors.shape)
    return as_dense(X @ (as_dense(vectors) if full else vectors).T)


def _square_norms(X: Any) -> Array:
    return np.ravel(np.vecdot(X, X) if isinstance(X, np.ndarray) else X.multiply(X).sum(axis=1))


def _finite(values: Array) -> Array:
    if not np.isfinite(values).all():
        raise ValueError("the kernel is not finite on these rows; scale the features")
    return values


def as_dense(values: Any) -> Array:
    return np.asarray(values.toarray() if hasattr(values, "toarray") else values, np.float64)


def make_kernel(
    function: str | KernelFunction,
    gamma: float | str,
    degree: int,
    coef0: float,
    X: Any,
    weights: Array,
) -> Kernel:
    """Check an estimator's arguments against its training rows."""
    if not callable(function) and function not in (*FORMULAS, "precomputed"):
        raise ValueError(
            f"kernel must be one of {FORMULAS}, 'precomputed' or a function, got {function!r}"
        )
    if function == "precomputed" and (sparse.issparse(X) or X.shape[0] != X.shape[1]):
        raise ValueError(f"a precomputed kernel must be a dense square matrix, got {X.shape}")
    if function not in FORMULAS[1:]:
        return Kernel(function)
    degree = _checks.count("degree", degree, at_least=0)
    gamma = gamma_for(gamma, X, weights, function, X.shape[1])
    return Kernel(function, gamma, degree, _checks.number("coef0", coef0))


def gamma_for(gamma: float | str, X: Any, weights: Array, function: object, features: int) -> float:
    """The option "scale" is 1/(features × the variance of all entries), rows counted by weight.

    The RBF does not see the offset of a column, so offsets that dwarf the spreads are left out.
    X may lack features that are all zero.
    """
    if not isinstance(gamma, str):
        return _checks.number("gamma", gamma, above=0)
    if gamma not in ("scale", "auto"):
        raise ValueError(f"gamma must be 'scale', 'auto' or a number, got {gamma!r}")
    if gamma == "auto":
        return 1 / features
    within, means = spreads(X, weights)
    mean = means.sum() / features
    between = ((means - mean) ** 2).sum() + (features - len(means)) * mean**2
    # Rows that are all the same leave only the rounding of their mean.
    dwarfed = between > _DWARFING * within > _ROUNDING * between
    spread = within if function == "rbf" and dwarfed else within + between
    return 1 / float(spread) if spread > 0 else 1.0


def spreads(X: Any, weights: Array) -> tuple[float, Array]:
    """The sum of the variances of the columns, and their means."""
    shares = weights / weights.sum()
    means = X.T @ shares
    if not isinstance(X, np.ndarray):
        stored = np.repeat(shares, np.diff(X.indptr))
        # Counted, since 1 − Σ shares would leave a rounding, times a huge mean².
        has_zeros = np.bincount(X.indices, stored > 0, len(means)) < np.count_nonzero(shares)
        zeros = np.where(has_zeros, 1 - np.bincount(X.indices, stored, len(means)), 0)
        within = stored @ (X.data - means[X.indices]) ** 2 + zeros @ means**2
    else:
        within = shares @ _square_norms(X - means)
    return float(within), means

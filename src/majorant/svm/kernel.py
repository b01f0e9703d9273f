"""Kernels, with the names and the parameters of scikit-learn's `SVC`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from majorant import _checks
from majorant._checks import Array

type KernelFunction = Callable[[Any, Any], Any]

FORMULAS = ("linear", "rbf", "poly", "sigmoid")

_BLOCK_ENTRIES = 2**20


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

    def largest_norm(self, X: Any) -> float:
        """max √k(x_i, x_i), or infinity for a kernel that may not be positive semidefinite."""
        if not self.semidefinite:
            return np.inf
        longest = X[[row_norms(X).argmax()]]
        return float(np.sqrt(self.matrix(longest, longest).item()))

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
            with np.errstate(over="ignore", invalid="ignore"):  # `expand` reports it.
                values = self._formula(X, vectors)
        return as_dense(values)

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
        if not np.isfinite(sums).all():
            raise ValueError("the kernel is not finite on these rows; scale the features")
        return sums

    def _formula(self, X: Any, vectors: Any) -> Array:
        values = np.asarray(safe_sparse_dot(X, vectors.T, dense_output=True))
        if self.function == "linear":
            return values
        if self.function == "rbf":
            values *= 2
            values -= row_norms(X, squared=True)[:, None]
            values -= row_norms(vectors, squared=True)
            values *= self.gamma
            return np.asarray(np.exp(np.minimum(values, 0, out=values), out=values))
        values = self.gamma * values + self.coef0
        return np.asarray(values**self.degree if self.function == "poly" else np.tanh(values))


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
    return Kernel(function, gamma_for(gamma, X, weights), degree, _checks.number("coef0", coef0))


def gamma_for(gamma: float | str, X: Any, weights: Array) -> float:
    """The option "scale" is 1/(features × the variance of all entries), rows counted by weight."""
    if not isinstance(gamma, str):
        return _checks.number("gamma", gamma, above=0)
    if gamma not in ("scale", "auto"):
        raise ValueError(f"gamma must be 'scale', 'auto' or a number, got {gamma!r}")
    features = int(X.shape[1])
    if gamma == "auto":
        return 1 / features
    mean = np.average(np.ravel(X.sum(axis=1)), weights=weights) / features
    if sparse.issparse(X):
        spread = np.average(row_norms(X, squared=True), weights=weights) - features * mean**2
    else:
        spread = np.average(row_norms(X - mean, squared=True), weights=weights)
    return 1 / float(spread) if spread > 0 else 1.0

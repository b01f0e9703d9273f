"""One large matrix at a time, by LAPACK's routines for just the eigenpairs that are needed.

Once an envelope has settled, a step has few positive eigenvalues or none, and then the reduction to
tridiagonal form is nearly all of the work. Everything stays in SciPy's BLAS, whose threads would
fight with those of NumPy's.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from majorant._checks import Array
from majorant._loading import module

# Up to this share of the spectrum, finding eigenpairs one by one beats finding them all.
_FEW = 1 / 16
_BY_VALUE, _BY_INDEX = 1, 2
_WORK_COLUMNS = 64


class _Reduced(NamedTuple):
    """matrix = scale·Q·T·Qᵀ."""

    scale: float
    reflectors: Array
    diagonal: Array
    beside: Array
    factors: Array

    def values(self, kind: int, tolerance: float = 0.0) -> tuple[Array, Array, Array]:
        """The positive eigenvalues of T, or its largest, with the blocks that it splits into."""
        d = len(self.diagonal)
        count, values, blocks, splits = _call(
            "stebz", self.diagonal, self.beside, kind, 0.0, 2.0 * d, d, d, tolerance, "B"
        )
        return values[:count], blocks, splits


def largest_eigenvalue(matrix: Array) -> float:
    reduced = _reduced(matrix)
    return float(reduced.values(_BY_INDEX)[0].max()) * reduced.scale


def positive_part(matrix: Array) -> Array:
    """`matrix` is exactly symmetric."""
    reduced, d = _reduced(matrix), len(matrix)
    scale, reflectors, diagonal, beside, factors = reduced
    # With a tolerance as wide as the spectrum, bisection only counts.
    if not (positives := len(reduced.values(_BY_VALUE, 4.0 * d)[0])):
        return np.zeros_like(matrix)
    if positives <= _FEW * d:
        values, blocks, splits = reduced.values(_BY_VALUE)
        (rough,) = _call("stein", diagonal, beside, values, blocks, splits)
        vectors = _call("orgqr", *_call("geqrf", rough)[:2])[0]
        sign = 1.0
    else:
        values, vectors = _call("stevd", diagonal, beside)
        # [S]₊ = S + [−S]₊, so the smaller side of the spectrum will do.
        sign = 1.0 if 2 * positives <= d else -1.0
        side = sign * values > 0
        values, vectors = abs(values[side]), np.asfortranarray(vectors[:, side])
    part = np.zeros_like(matrix) if sign > 0 else matrix.copy()
    if len(values):
        vectors *= np.sqrt(values)
        room = _WORK_COLUMNS * (d + _WORK_COLUMNS + 1)
        vectors[1:] = _call("ormqr", "L", "N", reflectors[1:, :-1], factors, vectors[1:], room)[0]
        lower = _routine("blas", "syrk", matrix.dtype)(scale, vectors, lower=True)
        part += lower
        np.fill_diagonal(lower, 0)
        part += lower.T
    return part


def _reduced(matrix: Array) -> _Reduced:
    scale = max(float(matrix.max()), -float(matrix.min())) or 1.0
    if not scale < np.inf:
        raise FloatingPointError
    room = _WORK_COLUMNS * len(matrix)
    found = _call("sytrd", (matrix / scale).T, lower=True, lwork=room, overwrite_a=True)
    return _Reduced(scale, *found)


def _call(name: str, *arguments: Any, **options: Any) -> Any:
    dtype = arguments[2 if name == "ormqr" else 0].dtype
    *results, failed = _routine("lapack", name, dtype)(*arguments, **options)
    if failed:
        raise np.linalg.LinAlgError(f"LAPACK's {name} did not converge")
    return results


@cache
def _routine(library: str, name: str, dtype: np.dtype[Any]) -> Any:
    return getattr(module(f"scipy.linalg.{library}"), ("s" if dtype == np.float32 else "d") + name)

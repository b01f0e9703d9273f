"""The Newton direction, by whichever linear solver is cheapest for the shape of the data.

The factorisations call only SciPy's BLAS. NumPy ships another, and where the two take turns, the
idle threads of one spin on the cores that the other needs.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dsyr, dsyr2
from scipy.linalg.lapack import dposv
from scipy.sparse.linalg import LinearOperator, cg

from majorant._arrays import to_host
from majorant._checks import Array
from majorant.svm.passes import inner
from majorant.svm.rows import Rows

# A factorisation of this order is always affordable, and beyond the second never.
_SMALL_ORDER, _LARGEST_ORDER = 600, 8192
# About as many dense flops take as long as conjugate gradients spend on one stored entry.
_FLOPS_PER_ENTRY = 5000
_CG_TOLERANCE, _CG_STEPS = 0.1, 1000
_DAMPINGS = 10.0 ** np.arange(-15, 1, 3)


def newton_direction(
    data: Rows, free: Array, curvatures: Array, gradient_w: Array, gradient_b: float, centred: bool
) -> tuple[Array, float]:
    """Solve (diag(I, 0) + Σ c_i (x_i, 1)(x_i, 1)ᵀ)(dw, db) = −gradient over the free rows.

    Eliminating db centres the rows on their weighted mean, and leaves I + Σ c_i x̄_i x̄_iᵀ. A model
    without an intercept is not `centred`.
    """
    total = float(curvatures.sum())
    mean = data.combine(free, curvatures / total) if centred else np.zeros(data.features)
    right_side = gradient_b * mean - gradient_w
    order = min(len(free), data.features)
    entries = data.entries * len(free) / data.count
    affordable = order <= _LARGEST_ORDER and order**3 / 3 <= _FLOPS_PER_ENTRY * entries
    solve: Callable[[Rows, Array, Array, Array, Array], Array]
    if order > _SMALL_ORDER and not affordable:
        solve = _by_conjugate_gradients
    elif data.features <= max(len(free), _SMALL_ORDER // 4):
        solve = _over_features
    else:
        solve = _over_rows
    dw = solve(data, free, curvatures, mean, right_side)
    return dw, -gradient_b / total - inner(mean, dw)


def _over_features(data: Rows, free: Array, c: Array, mean: Array, right_side: Array) -> Array:
    gram = data.gram(free, c).T
    sizes = gram.diagonal().copy()
    gram = dsyr(-float(c.sum()), mean, lower=True, a=gram, overwrite_a=True)
    return _solve_plus_identity(gram, sizes, right_side)


def _over_rows(data: Rows, free: Array, c: Array, mean: Array, right_side: Array) -> Array:
    """(I + AᵀA)⁻¹ = I − Aᵀ(I + AAᵀ)⁻¹A, where A has the rows √c_i x̄_i."""
    products, free, c = data.inner_products(free).T, to_host(free), to_host(c)
    roots, square = np.sqrt(c), inner(mean, mean)
    sizes = c * (products.diagonal() + square)
    with_mean, ones = data.dot(free, mean) - square / 2, np.ones(len(c))
    products = dsyr2(-1.0, with_mean, ones, lower=True, a=products, overwrite_a=True)
    products *= roots
    products *= roots[:, None]
    image = roots * (data.dot(free, right_side) - inner(mean, right_side))
    weights = roots * _solve_plus_identity(products, sizes, image)
    return np.asarray(right_side - data.combine(free, weights) + weights.sum() * mean)


def _by_conjugate_gradients(
    data: Rows, free: Array, c: Array, mean: Array, right_side: Array
) -> Array:
    def product(v: Array) -> Array:
        weights = c * (data.dot(free, v) - float(mean @ v))  # These sum to zero.
        return np.asarray(v + data.combine(free, weights))

    # Columns that are far more common than others, as with one-hot features, are scaled down.
    diagonal = 1 + float(c.mean()) * data.column_squares(free)
    shape = (data.features, data.features)
    hessian = LinearOperator(shape, matvec=product, dtype=np.float64)
    scaling = LinearOperator(shape, matvec=lambda v: v / diagonal, dtype=np.float64)
    return np.asarray(cg(hessian, right_side, rtol=_CG_TOLERANCE, maxiter=_CG_STEPS, M=scaling)[0])


def _solve_plus_identity(lower: Array, sizes: Array, right_side: Array) -> Array:
    """Solve (I + M)x = right_side for M ⪰ 0, whose diagonal was summed from terms of `sizes`."""
    diagonal = np.einsum("ii->i", lower)
    undamped = diagonal + 1
    # Rounding can leave M indefinite. Any definite neighbour still gives a descent direction.
    for damping in _DAMPINGS:
        diagonal[:] = undamped + damping * sizes
        _, solution, failed = dposv(lower, right_side, lower=True)
        if not failed:
            return np.asarray(solution)
    raise FloatingPointError("the Newton system overflowed; scale the features or lower C")

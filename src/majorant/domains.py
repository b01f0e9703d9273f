"""Convex sets to stay in. A point is projected onto them in the norm of a preconditioner."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from majorant import _checks
from majorant._arrays import beside, decomposed, to_host, widened, write_back
from majorant._checks import Array
from majorant._interrupts import at_once
from majorant._loading import module
from majorant._metric import Metric, norm, transposed

__all__ = ["Ball", "Box", "Domain"]

type Bound = ArrayLike | Sequence[Array]
type Limits = tuple[Array, ...]
type Metrics = list[Metric] | Callable[[], list[Metric]]
"""One for each point. Diagonal ones may come as a function, to be built only if needed."""

_EPSILON = float(np.finfo(np.float64).eps)
_HARD = 1e-3
# Scaled, the two bounds of a narrower side could underflow to one number.
_NARROWEST = 1e-300


class Domain(ABC):
    """A closed convex set for all the parameters of an optimizer together."""

    @abstractmethod
    def limits(self, params: list[Array]) -> list[Limits]:
        """The arrays that describe the set, in the shape of each parameter."""

    @abstractmethod
    def confine(self, points: list[Array], limits: list[Limits], metrics: Metrics | None) -> None:
        """Project in place, in the Euclidean norm if there are no metrics."""

    @abstractmethod
    def diameter(self, params: Array | Sequence[Array]) -> float:
        """The largest distance between two points of the set, for parameters of these shapes."""

    def project(self, x: ArrayLike, H: ArrayLike | None = None, diagonal: bool = False) -> Array:
        """Return the point of the set that is nearest the vector `x` in the norm of H ≻ 0."""
        point = _checks.real_array("x", x, anywhere=True).copy()
        if point.ndim != 1:
            raise ValueError(f"x must be a vector, got shape {point.shape}")
        limits = tuple(limit[None, None] for limit in self.limits([point])[0])
        metrics = None if H is None else [_metric_of(H, diagonal, point)]
        self.confine([point[None, None]], [limits], metrics)
        return point


class Box(Domain):
    """lower ≤ θ ≤ upper. A bound may be infinite.

    Each bound is a number, an array that broadcasts to every parameter, or a list of NumPy arrays
    with one for each parameter.
    """

    def __init__(self, lower: Bound, upper: Bound) -> None:
        self._lower, self._upper = _bound("lower", lower), _bound("upper", upper)

    def limits(self, params: list[Array]) -> list[Limits]:
        lowers = _each("lower", self._lower, params, math.inf)
        uppers = _each("upper", self._upper, params, -math.inf)
        for index, (lower, upper) in enumerate(zip(lowers, uppers, strict=True)):
            if ((lower > upper) | (lower == math.inf) | (upper == -math.inf)).any():
                raise ValueError(
                    f"the box holds no {lower.dtype} value for params[{index}]; "
                    "lower must be at most upper"
                )
        return list(zip(lowers, uppers, strict=True))

    def confine(self, points: list[Array], limits: list[Limits], metrics: Metrics | None) -> None:
        for piece, (point, bounds) in enumerate(zip(points, limits, strict=True)):
            wide, lower, upper = map(widened, (point, *bounds))
            # In a diagonal norm the projection is the clip, and `metrics` is not worth calling.
            if isinstance(metrics, list) and not (metric := metrics[piece]).diagonal:
                outside = ((wide < lower) | (wide > upper)).any(axis=(1, 2))
                for i in np.flatnonzero(outside).tolist():
                    problem = map(to_host, (metric.factor(i), wide[i], lower[i], upper[i]))
                    wide[i] = beside(point, _nearest_in_box(*problem))
            at_once(clips([wide], [(lower, upper)]))
            write_back(wide, point)

    def diameter(self, params: Array | Sequence[Array]) -> float:
        limits = self.limits([params] if not isinstance(params, Sequence) else list(params))
        return math.hypot(
            *(norm(widened(upper).astype(np.float64) - widened(lower)) for lower, upper in limits)
        )


class Ball(Domain):
    """‖θ − center‖ ≤ radius, with one norm over all the parameters.

    `center` takes the same forms as a bound of a `Box`.
    """

    def __init__(self, radius: float, center: Bound = 0.0) -> None:
        self._radius = _checks.number("radius", radius, above=0)
        self._center = _bound("center", center)

    def limits(self, params: list[Array]) -> list[Limits]:
        centers = _each("center", self._center, params)
        for center, param in zip(centers, params, strict=True):
            _checks.require("center", center, abs(center) <= np.finfo(param.dtype).max, "finite")
        return [(center,) for center in centers]

    def confine(self, points: list[Array], limits: list[Limits], metrics: Metrics | None) -> None:
        offsets = [widened(point) - center for point, (center,) in zip(points, limits, strict=True)]
        distance = math.hypot(*map(norm, offsets))
        if not self._radius < distance < math.inf:
            return
        if metrics is not None:
            built = metrics if isinstance(metrics, list) else metrics()
            offsets = _nearest_in_ball(built, offsets, self._radius)
            distance = max(math.hypot(*map(norm, offsets)), self._radius)
        for point, offset, (center,) in zip(points, offsets, limits, strict=True):
            write_back(center + offset / distance * self._radius, point)

    def diameter(self, params: Array | Sequence[Array]) -> float:
        return 2 * self._radius


def clips(points: list[Array], limits: list[Limits]) -> list[Callable[[], object]]:
    """The calls that clip the points to a box, in place."""
    return [
        partial(clip, point, limit, out=point)
        for point, bounds in zip(points, limits, strict=True)
        for clip, limit in zip((np.maximum, np.minimum), bounds, strict=True)
    ]


def _nearest_in_ball(metrics: list[Metric], offsets: list[Array], radius: float) -> list[Array]:
    """x = (H + μI)⁻¹Hy, with μ from Newton's method on 1/‖x‖, which is concave in μ."""
    parts = [metric.coordinates(offset) for metric, offset in zip(metrics, offsets, strict=True)]
    heights = np.concatenate([metric.values.ravel() for metric in metrics], dtype=np.float64)
    x = y = np.concatenate([part.ravel() for part in parts])
    shift, shifted = 0.0, heights
    with np.errstate(under="ignore"):
        while (length := norm(x)) > radius * (1 + 4 * _EPSILON):
            unit = x / length
            larger = shift + (length / radius - 1) / float(unit @ (unit / shifted))
            if not shift < larger < math.inf:
                break
            shift, shifted = larger, heights + larger
            x = y * (heights / shifted)
    pieces = np.split(x, np.cumsum([part.size for part in parts])[:-1].tolist())
    return [m.points(z.reshape(m.values.shape)) for m, z in zip(metrics, pieces, strict=True)]


def _nearest_in_box(factor: Array, point: Array, lower: Array, upper: Array) -> Array:
    """A bounded least-squares problem, posed from the clipped point and scaled to order one."""
    y, lower, upper = (array.astype(np.float64).ravel() for array in (point, lower, upper))
    x = np.clip(y, lower, upper)
    scale, factor = abs(y - x).max(), factor / abs(factor).max()
    with np.errstate(over="ignore", under="ignore"):
        free = (upper - lower) / scale > _NARROWEST
    # The solver stops when its cost no longer falls, and a far-off coordinate drowns the others'
    # part of that. So they are solved for again without those that press hard on a bound.
    while free.any():
        with np.errstate(over="ignore", under="ignore"):
            room = ((lower - x)[free] / scale, (upper - x)[free] / scale)
            basis, triangle = np.linalg.qr(factor[:, free])
            target = basis.T @ (factor @ ((y - x) / scale))
            found = module("scipy.optimize").lsq_linear(
                triangle, target, room, "bvls", tol=_EPSILON**2, max_iter=10 * len(y)
            )
            x[free] += scale * found.x
            pressure = found.active_mask * (triangle.T @ (target - triangle @ found.x))
        pressed = pressure > _HARD * abs(pressure).max()
        if not pressed.any():
            break
        free[free] = ~pressed
    return x.reshape(point.shape)


def _metric_of(H: ArrayLike, diagonal: bool, point: Array) -> Metric:
    matrix, size = beside(point, _checks.real_array("H", H, anywhere=True)), len(point)
    shape = (size,) if _checks.flag("diagonal", diagonal) else (size, size)
    if matrix.shape != shape:
        raise ValueError(f"H must have shape {shape} for this x, got {matrix.shape}")
    if diagonal:
        _checks.require("H", matrix, matrix > 0, "positive")
        return Metric(matrix[None, None])
    _checks.require_symmetric("H", matrix)
    values, vectors = decomposed(np.linalg.eigh, widened(matrix).astype(np.float64))
    if not (values > 0).all():
        raise ValueError(f"H must be positive definite, but has the eigenvalue {values[0]}")
    return Metric(values[None, None], None, transposed(vectors)[None])


def _bound(name: str, bound: Any) -> Array | list[Array]:
    if isinstance(bound, list | tuple) and any(
        isinstance(to_host(item), np.ndarray) for item in bound
    ):
        return [_numbers(f"{name}[{index}]", item) for index, item in enumerate(bound)]
    return _numbers(name, bound)


def _numbers(name: str, values: ArrayLike) -> Array:
    array = np.asarray(to_host(values))
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must hold real numbers, got {values!r}")
    _checks.require(name, array, ~np.isnan(array), "a number")
    return array.astype(np.float64)


def _each(
    name: str, bound: Array | list[Array], params: list[Array], inwards: float | None = None
) -> list[Array]:
    """The bound in each parameter's shape. With `inwards`, in its dtype and rounded that way."""
    bounds = bound if isinstance(bound, list) else [bound] * len(params)
    if len(bounds) != len(params):
        raise ValueError(f"{name} holds {len(bounds)} arrays for {len(params)} params")
    shaped = []
    for index, (exact, param) in enumerate(zip(bounds, params, strict=True)):
        values = exact
        if inwards is not None:
            with np.errstate(over="ignore", under="ignore"):
                values = exact.astype(param.dtype)
                outside = values < exact if inwards > 0 else values > exact
                values = np.where(outside, np.nextafter(values, inwards), values)
        try:
            shaped.append(np.broadcast_to(beside(param, values), param.shape))
        except ValueError:
            shapes = f"{exact.shape}, which does not fit params[{index}] of shape {param.shape}"
            raise ValueError(f"{name} has shape {shapes}") from None
    return shaped

"""Projections onto a box or a ball in the norm of H, for a batch of points."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from majorant_verify.oracles import matrices
from majorant_verify.tolerance import Array, Rounded, projection_error, spectral_error

_BISECTIONS = {False: 64, True: 180}


@dataclass(frozen=True)
class Box:
    lower: Array
    upper: Array

    def diameter(self, like: Rounded) -> Rounded:
        sides = Rounded.of(self.upper, like.precise) - self.lower
        return (sides * sides).sum().sqrt()

    def inside(self, point: Array) -> Array:
        return np.asarray(np.clip(point, self.lower, self.upper))

    def excess(self, points: Rounded) -> Rounded:
        """At most zero for points of the set."""
        return (-points + self.lower).maximum(points - self.upper).max(-1)

    def project(self, y: Rounded, H: Rounded, diagonal: bool) -> Rounded:
        if diagonal:
            return y.maximum(self.lower).minimum(self.upper)
        return _projected(self, y, H, diagonal)

    def nearest(self, y: Rounded, H: Rounded, diagonal: bool) -> Array:
        """Hold each coordinate at a bound or free, and keep the choice that is stationary."""
        d = len(y)
        choices = np.array(list(itertools.product(range(3), repeat=d)))
        free = choices == 0
        # Stored H may be singular, and any matrix within its error will do.
        A = H.value + float(spectral_error(H.exact())) * np.eye(d, dtype=int)
        A = A / abs(A).max()
        held = np.where(free, 0, np.where(choices == 1, self.lower, self.upper) - y.value)
        systems = Rounded(np.where(free[:, :, None] & free[:, None], A, np.eye(d, dtype=int)))
        pulls = np.where(free, -held @ A, 0)
        moves = (matrices.inverse(systems) @ pulls[..., None])[..., 0] + held
        x = np.clip(y.value + moves, self.lower, self.upper)
        descended = np.clip(x - (x - y.value) @ A, self.lower, self.upper)
        return np.asarray(x[np.argmin(abs(x - descended).max(-1))])


@dataclass(frozen=True)
class Ball:
    center: Array
    radius: float

    def diameter(self, like: Rounded) -> Rounded:
        return Rounded.of(2 * self.radius, like.precise)

    def inside(self, point: Array) -> Array:
        """With room to spare for rounding."""
        offset = point - self.center
        reach = self.radius * (1 - 2.0**-10)
        return np.asarray(self.center + offset * reach / max(np.linalg.norm(offset), reach))

    def excess(self, points: Rounded) -> Rounded:
        offsets = points - self.center
        return (offsets * offsets).sum(-1).sqrt() - self.radius

    def project(self, y: Rounded, H: Rounded, diagonal: bool) -> Rounded:
        return _projected(self, y, H, diagonal)

    def nearest(self, y: Rounded, H: Rounded, diagonal: bool) -> Array:
        """x = (H + μI)⁻¹Hy, with μ bisected between its values for λ_min·I and λ_max·I."""
        if diagonal:
            h, basis = H.value, np.eye(len(y), dtype=int)
        else:
            h, basis = matrices.eigenpairs(H)
            h = np.maximum(h, float(spectral_error(H.exact())))
        z, h = (y.value - self.center) @ basis / self.radius, h / h.max()
        stretch = max((z @ z) ** 0.5 - 1, 0 * z[0])
        low, high = stretch * h.min(), stretch
        for _ in range(_BISECTIONS[y.precise]):
            middle = low**0.5 * high**0.5
            x = z * (h / (h + middle))
            low, high = (middle, high) if x @ x > 1 else (low, middle)
        return np.asarray(self.center + self.radius * (basis @ x))


Domain = Box | Ball


def domain_of(case: dict[str, Any]) -> Domain | None:
    if "lower" in case:
        return Box(case["lower"].astype(float), case["upper"].astype(float))
    return Ball(case["center"], case["radius"]) if "radius" in case else None


def _projected(domain: Domain, y: Rounded, H: Rounded, diagonal: bool) -> Rounded:
    excess = domain.excess(y)
    x = y.value.copy()
    for i in np.flatnonzero(excess.value > 0):
        x[i] = domain.nearest(y[i], H[i], diagonal)
    diameter = float(domain.diameter(y).floats)
    spectra = matrices.eigenvalues(H, diagonal)
    error = projection_error(y, np.asarray(x, float), spectra, diameter)
    surely_inside = excess.floats + excess.error < 0
    return Rounded(x, np.where(surely_inside[:, None], y.error, error[:, None]), y.dtype)

"""Convex losses of affine scores."""

from majorant_verify.tolerance import Array, Rounded


def scores(theta: Rounded, slopes: Array, offsets: Array) -> Rounded:
    """Points (..., d) against slopes (..., k, d) and offsets (..., k)."""
    return (theta[..., None, :] * slopes).sum(-1) + offsets


def loss(kind: str, s: Rounded) -> Rounded:
    match kind:
        case "max-affine":
            return s.max(-1)
        case "absolute":
            terms = abs(s)
        case "hinge":
            terms = s.maximum(0)
        case "quadratic":
            terms = s * s / 2
        case "huber":
            inner = abs(s).minimum(1)
            terms = inner * inner / 2 + (abs(s) - 1).maximum(0)
        case "logistic":
            terms = s.maximum(0) + (-abs(s)).exp().log1p()
        case _:
            raise ValueError(f"unknown loss {kind!r}")
    return terms.sum(-1)

"""Boxes and balls over several tensors, in every form that their bounds may take."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, law, none_of
from majorant_verify.oracles.domains import Ball, Box
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import Array


@composite
def _cases(draw: st.DrawFn) -> Case:
    d, dtype = draw(st.integers(2, 4)), draw(cases.DTYPES)
    return {
        "start": draw(ms.real_arrays(d, dtype=dtype)),
        # Thirds are not exact in float32.
        "center": (draw(ms.real_arrays(d)) + 1) / 3,
        "size": draw(among(1.0, 0.1, 3.0)),
        "box": draw(st.booleans()),
        "uniform": draw(st.booleans()),
        "split": draw(st.integers(0, d)),
        "exponent": draw(among(0, 600, -600)) if dtype is np.float64 else 0,
    }


def _beyond_squares(case: Case) -> Case:
    """A ball whose offsets, zero or negative, have squares that float64 cannot hold."""
    start = np.append(0.0, -abs(case["start"]) - 1)
    ball = {"box": False, "center": 0 * start, "exponent": case["exponent"] or 600}
    return case | ball | {"start": start}


@law(
    "step.domain",
    "A box or a ball holds all the tensors together, with bounds that are numbers or lists of "
    "arrays, at any scale. A step of SGD ends at its nearest point, and never outside a box.",
    Search(_cases(), share=0.5),
    Search(_cases().map(_beyond_squares), share=0.05),
    about="code",
)
def domain(
    arithmetic: Arithmetic,
    start: Array,
    center: Array,
    size: float,
    box: bool,
    uniform: bool,
    split: int,
    exponent: int,
) -> Sides:
    """The library sees every length times 2^exponent, and a vector as two tensors."""
    scale, center = 2.0**exponent, np.full_like(center, center[0]) if uniform else center

    def bound(values: Array) -> Any:
        return float(values[0] * scale) if uniform else np.split(values * scale, [split])

    if box:
        defined: Box | Ball = Box(center - size, center + size)
        subject: mj.Box | mj.Ball = mj.Box(bound(center - size), bound(center + size))
    else:
        defined, subject = Ball(center, size), mj.Ball(size * scale, bound(center))
    params = [piece.copy() for piece in np.split(start * scale, [split])]
    on_backend(mj.SGD)(params, 0.0, domain=subject).step([0 * piece for piece in params])
    end = np.concatenate(params).astype(np.float64) / scale

    point = arithmetic.given(start[None], start.dtype)
    nearest = defined.project(point, arithmetic.given(np.ones((1, len(start)))), diagonal=True)
    yield Comparison("θ = the nearest point", arithmetic.given(end), "=", nearest[0].stored())
    diameter = defined.diameter(point)
    if box:
        yield none_of("elements outside the box", defined.inside(end) != end)
        # Each face moves inwards to a number of the dtype.
        faces = arithmetic.given([center - size, center + size], start.dtype).stored()
        diameter = diameter.widened(faces.error.sum())
    yield from arithmetic.checked("diameter", lambda: subject.diameter(params) / scale, diameter)

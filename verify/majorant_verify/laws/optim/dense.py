"""Every step of the dense optimizers, against their definitions."""

import math
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Search, Sides, law, none_of
from majorant_verify.laws.optim.tensors import Tensors
from majorant_verify.laws.optim.trajectory import SQUARABLE, Trajectory
from majorant_verify.oracles import matrices
from majorant_verify.oracles.dense import blocks_of
from majorant_verify.tolerance import Array, stack

_METHODS = cases.methods(cases.DENSE, columns=False)


@composite
def _small(draw: st.DrawFn, /, sides: st.SearchStrategy[int], tensors: int, **fixed: Any) -> Case:
    shapes = draw(st.lists(st.lists(sides, max_size=2), min_size=1, max_size=tensors))
    d, dtype = max(sum(map(math.prod, shapes)), 1), draw(cases.DTYPES)
    # Fewer directions than coordinates keep the sum of outer products singular for good.
    rank = draw(among(d, 1, 2))
    widest = draw(among(2, 10, 10 if dtype is np.float32 else cases.CUBED_EXPONENT))
    gradients = draw(ms.gradient_streams(rank, max_exponent=widest))
    gradients = gradients if rank == d else gradients @ draw(cases.small_arrays(rank, d))
    return draw(_METHODS) | {
        "shapes": shapes if any(map(math.prod, shapes)) else [*shapes, []],
        "block_size": draw(among(None, 2, 3, 1)),
        "transposed": draw(st.booleans()),
        "theta": draw(cases.or_zero(d, dtype)),
        "stream": gradients.astype(dtype),
        "rates": draw(ms.rate_schedules(len(gradients))),
        **fixed,
    }


@composite
def _large(draw: st.DrawFn, steps: st.SearchStrategy[int], sides: st.SearchStrategy[int]) -> Case:
    """Too many numbers to draw one by one, with a spectrum that is flat, graded or singular."""
    shape, count = [draw(sides), draw(sides)], draw(steps)
    random, d = np.random.default_rng(draw(st.integers(0, 2**32))), math.prod(shape)
    spectrum = np.logspace(0, -draw(among(0, 4, 12)), d)
    if draw(st.booleans()):
        spectrum[draw(st.integers(1, d)) :] = 0
    basis = np.linalg.qr(random.standard_normal((d, d)))[0]
    stream = (random.standard_normal((count, d)) * spectrum @ basis).astype(draw(cases.DTYPES))
    case = {"shapes": [shape], "block_size": None, "transposed": False, "stream": stream}
    return draw(_METHODS) | case | {"theta": 0 * stream[0], "rates": np.full(count, 0.125)}


@law(
    "step.dense",
    "Every step of FullAdaGrad, FullRMSProp and Shampoo, whole or in blocks, equals its rule, and "
    "so do the tracked Λ_T, trace and energy. One case in twenty is evaluated in mpmath.",
    Search(_small(st.integers(0, 3), tensors=2), share=0.93),
    Search(_small(st.integers(1, 2), tensors=1, in_mpmath=True), share=0.05),
    Search(_large(st.integers(20, 70), st.integers(3, 7)), share=0.02),
    Search(_large(st.just(400), st.integers(2, 3)), share=0.004),
    about="code",
)
def dense(
    arithmetic: Arithmetic,
    shapes: list[list[int]],
    block_size: int | None,
    transposed: bool,
    theta: Array,
    stream: Array,
    rates: Array,
    in_mpmath: bool = False,
    **method: Any,
) -> Sides:
    arithmetic = Arithmetic.PRECISE if in_mpmath else arithmetic
    tensors = Tensors.cut(theta, shapes, "fortran" if transposed else "c")
    layout: dict[str, Any] = {"tensors": tensors, "block_size": block_size, "largest": SQUARABLE}
    run = Trajectory(arithmetic, theta, arithmetic.given(rates), method, **layout)
    yield from (step.compared() for step in run.along(stream))
    yield none_of("elements written outside the parameters", tensors.stray_writes())

    size = trace = matrices.trace(run.H[0, -1], False)
    if method["optimizer"] != "shampoo":
        blocks = blocks_of(method["optimizer"], tensors.places, block_size)
        changes = (matrices.increments(run.H[0][:, at.T, at], False) for at in blocks)
        rises = stack([matrices.eigenvalues(change, False).max(-1) for change in changes])
        size = rises.max(0).maximum(0).sum()
    for name, defined in [("trace", trace), ("variation", size), ("energy", run.energy)]:
        yield from arithmetic.checked(f"the {name}", partial(getattr, run.subject, name), defined)

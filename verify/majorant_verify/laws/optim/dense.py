"""Every step of the dense optimizers, against their definitions."""

import math
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.optim.trajectory import IN_RANGE
from majorant_verify.laws.optim.walk import DENSE
from majorant_verify.oracles import matrices
from majorant_verify.oracles.dense import DenseReference
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import RESOLVED, Array, Rounded, allowance, stack

_METHODS = cases.methods(tuple(DENSE)).map(
    lambda case: case | {"options": {k: v for k, v in case["options"].items() if k != "columns"}}
)


@st.composite
def _small(draw: st.DrawFn, /, sides: st.SearchStrategy[int], tensors: int, **fixed: Any) -> Case:
    shapes = draw(st.lists(st.lists(sides, max_size=2), min_size=1, max_size=tensors))
    d, dtype = max(sum(map(math.prod, shapes)), 1), draw(cases.DTYPES)
    # Fewer directions than coordinates keep the sum of outer products singular for good.
    rank = draw(st.sampled_from([d, 1, 2]))
    widest = draw(st.sampled_from([2, 10, 10 if dtype is np.float32 else cases.CUBED_EXPONENT]))
    gradients = draw(ms.gradient_streams(rank, max_exponent=widest))
    gradients = gradients if rank == d else gradients @ draw(cases.small_arrays(rank, d))
    return draw(_METHODS) | {
        "shapes": shapes if any(map(math.prod, shapes)) else [*shapes, []],
        "block_size": draw(st.sampled_from([None, 2, 3, 1])),
        "transposed": draw(st.booleans()),
        "theta": draw(ms.real_arrays(d, dtype=dtype)) * draw(st.booleans()),
        "stream": gradients.astype(dtype),
        "rates": draw(ms.rate_schedules(len(gradients))),
        **fixed,
    }


@st.composite
def _large(draw: st.DrawFn, steps: st.SearchStrategy[int], sides: st.SearchStrategy[int]) -> Case:
    """Too many numbers to draw one by one, with a spectrum that is flat, graded or singular."""
    shape, count = [draw(sides), draw(sides)], draw(steps)
    random, d = np.random.default_rng(draw(st.integers(0, 2**32))), math.prod(shape)
    spectrum = np.logspace(0, -draw(st.sampled_from([0, 4, 12])), d)
    spectrum[draw(st.integers(1, d)) :] *= draw(st.booleans())
    basis = np.linalg.qr(random.standard_normal((d, d)))[0]
    stream = (random.standard_normal((count, d)) * spectrum @ basis).astype(draw(cases.DTYPES))
    case = {"shapes": [shape], "block_size": None, "transposed": False, "stream": stream}
    return draw(_METHODS) | case | {"theta": 0 * stream[0], "rates": np.full(count, 0.125)}


def _blocks(optimizer: str, shapes: list[list[int]], size: int | None) -> list[Array]:
    """For each block, the matrix of its places among all the elements."""
    blocks, first = [], 0
    for shape in shapes:
        places = first + np.arange(math.prod(shape))
        first += len(places)
        if len(places):
            matrix = places.reshape(shape[0] if shape and optimizer == "shampoo" else 1, -1)
            rows, columns = (range(0, side, size or side) for side in matrix.shape)
            blocks += [
                matrix[i : i + rows.step, j : j + columns.step] for i in rows for j in columns
            ]
    return blocks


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
    optimizer: str,
    options: dict[str, Any],
    shapes: list[list[int]],
    block_size: int | None,
    transposed: bool,
    theta: Array,
    stream: Array,
    rates: Array,
    in_mpmath: bool = False,
) -> Sides:
    arithmetic = Arithmetic.PRECISE if in_mpmath else arithmetic
    blocks = _blocks(optimizer, shapes, block_size)
    references = [DenseReference(optimizer, options, *block.shape) for block in blocks]

    def tensors(flat: Array) -> list[Array]:
        pieces = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        order: Any = "F" if transposed else "C"
        return [p.reshape(shape).copy(order) for p, shape in zip(pieces, shapes, strict=True)]

    params = tensors(theta)
    subject = on_backend(DENSE[optimizer])(
        params, rates, block_size=block_size, track=True, **options
    )
    terms: list[list[Rounded]] = []
    energy = arithmetic.given(0.0)
    for t, grad in enumerate(stream, 1):
        rate = arithmetic.given(rates[t - 1])
        before, g = arithmetic.given(theta, theta.dtype), arithmetic.given(grad)
        moves = [
            reference.step(before[block.ravel()][None], g[block.ravel()][None], rate)
            for reference, block in zip(references, blocks, strict=True)
        ]
        if not all(move.theta.bounded for move in moves):
            break
        subject.step(tensors(grad))
        theta = np.concatenate([param.ravel() for param in params])
        for block, (expected, direction, scaled, _) in zip(blocks, moves, strict=True):
            after = arithmetic.observe(f"θ after step {t}", theta[block.ravel()].copy, expected[0])
            moved = abs(expected.floats - before.floats[block.ravel()])
            telling = bool((moved > RESOLVED * allowance(after.exact(), expected)).any())
            yield Comparison(f"θ after step {t} = reference", after.exact(), "=", expected, telling)
            energy = energy + rate * rate * (direction * scaled).sum()
        terms.append([move.H[0] for move in moves])
    if not terms:
        raise NotApplicable(IN_RANGE)

    sequences = [stack(block) for block in zip(*terms, strict=True)]
    size = trace = stack([matrices.trace(H[-1], False) for H in sequences]).sum()
    if optimizer != "shampoo":
        rises = [
            matrices.eigenvalues(matrices.increments(H, False), False).max(-1) for H in sequences
        ]
        size = stack(rises).max(0).maximum(0).sum()
    for name, defined in [("trace", trace), ("variation", size), ("energy", energy)]:
        yield from arithmetic.checked(f"the {name}", partial(getattr, subject, name), defined)

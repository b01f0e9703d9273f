"""One float64 step of each dense optimizer, beside one that takes an `eigh` of each factor."""

import itertools

import numpy as np
import pytest
import torch

import majorant as mj

EPS = 1e-6
PEERS = {"NumPy eigh": np, "torch eigh": torch}
WORK = [
    (mj.FullAdaGrad, (16,), None),
    (mj.FullAdaGrad, (256,), 2),
    (mj.FullRMSProp, (256,), 2),
    (mj.FullAdaGrad, (700,), 2),
    (mj.FullRMSProp, (1024,), 2),
    (mj.Shampoo, (128, 64), None),
]


def with_eigh(library, preset, shape):
    def array(values):
        return torch.from_numpy(values) if library is torch else values

    def power(matrix, exponent):
        values, vectors = library.linalg.eigh(matrix)
        return (vectors * (values + EPS) ** exponent) @ vectors.T

    theta, sums = array(np.zeros(shape)), [array(np.zeros((side, side))) for side in shape]
    decay, gain = (0.99, 0.01) if preset is mj.FullRMSProp else (1, 1)

    def step(grad, update=True):
        g = array(grad)
        for total, rows in zip(sums, [g.T, g] if g.ndim == 2 else [g[None]], strict=True):
            total *= decay
            total += gain * rows.T @ rows
        if update and g.ndim == 2:
            theta[...] -= power(sums[0], -0.25) @ g @ power(sums[1], -0.25)
        elif update:
            values, vectors = library.linalg.eigh(sums[0])
            theta[...] -= vectors @ (g @ vectors / (values.clip(min=0) ** 0.5 + EPS))

    return theta, step


@pytest.fixture(scope="module", params=WORK, ids=lambda work: f"{work[0].__name__}{work[1]}")
def prepared(request):
    """Each code after enough gradients to fill the rank, and checked against the others."""
    preset, shape, least = request.param
    count = shape[0] + 20 if len(shape) == 1 else 10
    *earlier, last = grads = np.random.default_rng(0).standard_normal((count, *shape))
    ours = preset(np.zeros(shape), 1.0, eps=EPS)
    codes = {name: with_eigh(library, preset, shape) for name, library in PEERS.items()}
    for grad in earlier:
        ours.step(grad)
        for _, step in codes.values():
            step(grad, update=False)
    ours.params[0][...] = 0
    codes["majorant"] = (ours.params[0], ours.step)
    for _, step in codes.values():
        step(last)
    assert all(np.allclose(theta, ours.params[0]) for theta, _ in codes.values())
    return f"{preset.__name__}, {' × '.join(map(str, shape))}", codes, grads, least


@pytest.mark.benchmark(min_rounds=5, max_time=0.25, warmup=True, warmup_iterations=2)
@pytest.mark.parametrize("name", ["majorant", *PEERS])
def test_dense(prepared, name, measure):
    work, codes, grads, least = prepared
    stream, step = itertools.cycle(grads), codes[name][1]
    measure(work, name, lambda: step(next(stream)), least)

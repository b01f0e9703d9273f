"""One step of each diagonal optimizer, through the call that users make."""

import itertools
from functools import lru_cache, partial

import jax
import numpy as np
import pytest

import diagonal_peers as peers

OURS = "majorant"
PLAIN = {
    OURS: partial(peers.with_majorant, check_finite=False),
    "torch fused": partial(peers.with_torch, fused=True),
    "majorant, with the finite check": peers.with_majorant,
    "torch foreach": partial(peers.with_torch, foreach=True),
    "optax": peers.with_optax,
}
TRACKED = {
    OURS: partial(peers.with_majorant, check_finite=False, track=True),
    "torch compiled": partial(peers.tracked_with_torch, compiled=True),
    "JAX": peers.tracked_with_jax,
    "torch eager": partial(peers.tracked_with_torch, compiled=False),
}
# The sizes of the tensors, their dtype, and the least speed-up without tracking.
WORK = {
    "1e3": ([1000], np.float32, 2),
    "1e5": ([100_000], np.float32, 2),
    "1e6": ([1_000_000], np.float32, 1.5),
    "3e7": ([30_000_000], np.float32, 0.95),
    "200 tensors": (np.geomspace(10, 10_000, 200).astype(int).tolist(), np.float32, 2),
    "30,011 in float64": ([30_011], np.float64, 2),
}
TRACKED_TARGET = 3
CASES = [
    (method, work, tracked)
    for tracked, method, work in itertools.product((False, True), peers.METHODS, WORK)
    if method == "Adam" or WORK[work][1] is np.float32
]


@lru_cache(maxsize=1)
def prepared(method, work, tracked):
    """A step of each code, once two of them have given the results of ours."""
    sizes, dtype, _ = WORK[work]
    random, steps, expected = np.random.default_rng(0), {}, None
    normal = (random.standard_normal(size, dtype) for size in sizes)
    # Near zero, it would show that optax's AdaGrad has its ε inside the root.
    grads = [values + np.copysign(dtype(0.01), values) for values in normal]
    with jax.enable_x64(dtype is np.float64):
        for name in _codes(method, tracked):
            steps[name], results = (TRACKED if tracked else PLAIN)[name](method, grads)
            steps[name]()
            steps[name]()
            expected = expected or results()
            for actual, wanted in zip(results(), expected, strict=True):
                # A peer sums its 3e7 terms of the energy in float32.
                assert np.allclose(np.asarray(actual), wanted, 1e-4 if np.ndim(wanted) else 1e-2)
    return steps


def _codes(method, tracked):
    unfused = method == "RMSProp"
    return [n for n in (TRACKED if tracked else PLAIN) if not (unfused and n == "torch fused")]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
@pytest.mark.benchmark(min_rounds=3, min_time=2e-4, max_time=0.04)
@pytest.mark.parametrize(
    ("method", "work", "tracked", "name"),
    [(*case, name) for case in CASES for name in (3 if case[2] else 5) * _codes(case[0], case[2])],
)
def test_step(method, work, tracked, name, measure):
    step = prepared(method, work, tracked)[name]
    least = (TRACKED_TARGET if tracked else WORK[work][2]) if name == OURS else None
    with jax.enable_x64(WORK[work][1] is np.float64):
        measure(f"{method}{', tracked' * tracked}, {work}", name, step, least)

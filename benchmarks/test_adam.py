"""One float32 Adam step, through the call that users make."""

import itertools
from functools import partial

import jax
import numpy as np
import optax
import pytest
import torch

import majorant as mj

TORCH, OURS = "torch fused", "majorant, check_finite=False"

# The sizes of the tensors, and the least speed-up over torch.
WORK = {
    "1e3 elements": ([1000], 2),
    "1e5 elements": ([100_000], 2),
    "1e6 elements": ([1_000_000], None),
    "3e7 elements": ([30_000_000], 0.95),
    "200 small tensors": (np.geomspace(10, 10_000, 200).astype(int).tolist(), None),
}


def with_majorant(grads, **options):
    params = [np.zeros_like(grad) for grad in grads]
    return partial(mj.Adam(params, **options).step, grads), lambda: params


def with_torch(grads):
    params = [torch.zeros(len(grad), requires_grad=True) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = torch.tensor(grad)
    return torch.optim.Adam(params, fused=True).step, lambda: [p.detach().numpy() for p in params]


def with_optax(grads):
    adam, grads = optax.adam(1e-3), [jax.numpy.asarray(grad) for grad in grads]
    params = [jax.numpy.zeros_like(grad) for grad in grads]
    state = adam.init(params)

    @partial(jax.jit, donate_argnums=(0, 1))
    def update(params, state, grads):
        changes, state = adam.update(grads, state)
        return optax.apply_updates(params, changes), state

    def step():
        nonlocal params, state
        params, state = update(params, state, grads)
        params[-1].block_until_ready()

    return step, lambda: params


CODE = {
    OURS: partial(with_majorant, check_finite=False),
    TORCH: with_torch,
    "majorant, defaults": with_majorant,
    "majorant, check_finite=False, track=True": partial(
        with_majorant, check_finite=False, track=True
    ),
    "optax jitted": with_optax,
}


@pytest.fixture(scope="module", params=WORK)
def prepared(request):
    """The name of the work, and a step of each code that has been checked on it."""
    random, steps = np.random.default_rng(0), {}
    grads = [random.standard_normal(size, np.float32) for size in WORK[request.param][0]]
    for name, build in CODE.items():
        steps[name], params = build(grads)
        steps[name]()
        steps[name]()
        # With a constant gradient, bias correction makes every step η·g/(|g| + ε).
        for param, grad in zip(params(), grads, strict=True):
            assert np.allclose(param, -2e-3 * grad / (abs(grad) + 1e-8), rtol=1e-4, atol=0)
    return request.param, steps


@pytest.mark.benchmark(min_rounds=15, min_time=2e-4, max_time=0.1)
@pytest.mark.parametrize(("turn", "name"), list(itertools.product(range(11), CODE)))
def test_adam(prepared, turn, name, measure):
    work, steps = prepared
    least = WORK[work][1] if name == OURS else None
    measure(f"Adam, {work}", name, steps[name], (TORCH, least) if least else None)

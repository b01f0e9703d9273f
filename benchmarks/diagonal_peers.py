"""Steps that also keep Λ_T and the energy, each as a `Job` and a way to read what it has done."""

from functools import partial

import jax
import numpy as np
import torch

import majorant as mj
from majorant_verify.benching.timer import Job

RATE = 1e-3
STATE_SIZES = {"SGD": 1, "AdaGrad": 1, "RMSProp": 1, "Adam": 2, "AdamW": 2, "AMSGrad": 3}


def tracked_with_majorant(method, grads):
    params = [np.zeros_like(grad) for grad in grads]
    options = {"momentum": 0.9} if method == "SGD" else {}
    optimizer = getattr(mj, method)(params, RATE, check_finite=False, track=True, **options)
    job = Job(partial(optimizer.step, grads), lambda: None)
    return job, lambda: [*params, optimizer.variation, optimizer.energy]


def tracked_with_jax(method, grads):
    def init(params):
        size = STATE_SIZES[method]
        totals = [jax.numpy.zeros((), params[0].dtype) for _ in range(3)]
        return [[jax.numpy.zeros_like(p) for _ in range(size)] for p in params], *totals

    def update(params, state, grads):
        states, t, variation, energy = state
        moves = map(partial(_tracked, jax.numpy, method, t + 1), params, grads, states)
        params, states, rises, sums = map(list, zip(*moves, strict=True))
        rise, q = jax.numpy.stack(rises).max().clip(min=0), jax.numpy.stack(sums).sum()
        return params, (states, t + 1, variation + rise, energy + RATE**2 * q)

    grads = [jax.numpy.asarray(grad) for grad in grads]
    params = [jax.numpy.zeros_like(grad) for grad in grads]
    current, jitted = (params, init(params)), jax.jit(update, donate_argnums=(0, 1))

    def step():
        nonlocal current
        current = jitted(*current, grads)

    return Job(step, lambda: jax.block_until_ready(current)), lambda: [*current[0], *current[1][2:]]


def tracked_with_torch(method, grads, compiled):
    grads = [torch.tensor(grad) for grad in grads]
    params = [torch.zeros_like(grad) for grad in grads]
    states = [[torch.zeros_like(grad) for _ in range(STATE_SIZES[method])] for grad in grads]
    t, variation, energy = (torch.zeros((), dtype=grads[0].dtype) for _ in range(3))
    if compiled:
        torch.compiler.reset()  # Otherwise it stops compiling after a few shapes.
    move = torch.compile(_in_place, dynamic=len(grads) > 1) if compiled else _in_place

    def step():
        t.add_(1)
        rises, sums = zip(*map(partial(move, method, t), params, grads, states), strict=True)
        variation.add_(torch.stack(rises).max().clamp(min=0))
        energy.add_(torch.stack(sums).sum(), alpha=RATE**2)

    return Job(step, lambda: None), lambda: [*params, variation, energy]


def _in_place(method, t, param, grad, state):
    new, following, rise, q = _tracked(torch, method, t, param, grad, state)
    for target, value in zip([param, *state], [new, *following], strict=True):
        target.copy_(value)
    return rise, q


def _tracked(xp, method, t, param, grad, state):
    """The new θ and state, max(H_t − H_{t−1}) and q_t. H_{t−1} is recomputed, as ours is."""
    started = t > 1
    if method == "SGD":
        direction = 0.9 * state[0] + grad
        return param - RATE * direction, [direction], 1.0 * ~started, (direction**2).sum()
    if method in ("AdaGrad", "RMSProp"):
        decay, gain, eps = (1, 1, 1e-10) if method == "AdaGrad" else (0.99, 0.01, 1e-8)
        direction, following = grad, [decay * state[0] + gain * grad * grad]
        last, height = xp.sqrt(state[0]) + eps * started, xp.sqrt(following[0]) + eps
    else:
        following = [0.9 * state[0] + 0.1 * grad, 0.999 * state[1] + 0.001 * grad * grad]
        direction = following[0] * (1 / (1 - 0.9**t))
        height = xp.sqrt(following[1] * (1 / (1 - 0.999**t))) + 1e-8
        if method == "AMSGrad":
            last, height = state[2], xp.maximum(state[2], height)
            following.append(height)
        else:
            last = xp.sqrt(state[1] * (1 / (1 - 0.999 ** (t - 1 * started)))) + 1e-8 * started
    scaled, kept = direction / height, param * (1 - 1e-2 * RATE) if method == "AdamW" else param
    return kept - RATE * scaled, following, (height - last).max(), (direction * scaled).sum()

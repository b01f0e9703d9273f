"""One step of each diagonal optimizer, through the call that users make."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest

import diagonal_peers as peers
from majorant_verify.benching.api import bench
from majorant_verify.benching.codes import Peer, torch_paths
from majorant_verify.benching.devices import host_peak
from majorant_verify.benching.timer import in_turns

OURS = "majorant"
# What makes optax's rule the same as the others'.
OPTAX_OPTIONS = {
    "AdaGrad": {"initial_accumulator_value": 0.0, "eps": 1e-20},
    "RMSProp": {"eps_in_sqrt": False},
}
TRACKED = {
    OURS: peers.tracked_with_majorant,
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
TURNS = 7

pytestmark = [
    pytest.mark.filterwarnings("ignore::DeprecationWarning:torch"),
    pytest.mark.parametrize(
        ("method", "work"),
        [
            (method, work)
            for method in peers.STATE_SIZES
            for work in WORK
            if method == "Adam" or WORK[work][1] is np.float32
        ],
    ),
]


def test_step(method, work, record):
    (sizes, dtype, least), spec, ours = WORK[work], method.lower(), f"majorant:{method}"
    against = [Peer(ours, name=f"{OURS}, with the finite check")]
    against += [replace(peer, name=f"torch {path}") for path, peer in torch_paths(spec).items()]
    against.append(Peer(f"optax:{spec}", OPTAX_OPTIONS.get(method, {}), name="optax"))
    # The laws cover small tensors, which leaves the check at the timed sizes.
    settings = {"sizes": {work: sizes}, "dtype": dtype, "checks": (), "turns": TURNS, "out": False}
    report = bench(ours, spec, options={"check_finite": False}, against=against, **settings)
    assert report.ok, report
    subject, *others = report.parts[work].rows
    record(f"{method}, {work}", OURS, subject.timing, subject.step_bytes, least)
    for row in others:
        record(f"{method}, {work}", row.name, row.timing, row.step_bytes)


def test_tracked_step(method, work, record):
    """`bench` has no spec for Λ_T and the energy, so the peers are held to our results."""
    sizes, dtype, _ = WORK[work]
    random, jobs, expected = np.random.default_rng(0), {}, None
    normal = (random.standard_normal(size, dtype) for size in sizes)
    grads = [values + np.copysign(dtype(0.01), values) for values in normal]
    with jax.enable_x64(dtype is np.float64):
        for name, build in TRACKED.items():
            jobs[name], results = build(method, grads)
            jobs[name].call()
            jobs[name].call()
            expected = expected or results()
            for actual, wanted in zip(results(), expected, strict=True):
                # A peer sums its 3e7 terms of the energy in float32.
                assert np.allclose(np.asarray(actual), wanted, 1e-4 if np.ndim(wanted) else 1e-2)
        for name, timing in in_turns(jobs, turns=TURNS).items():
            peak = host_peak(lambda job=jobs[name]: (job.call(), job.wait()))
            least = TRACKED_TARGET if name == OURS else None
            record(f"{method}, tracked, {work}", name, timing, peak, least)

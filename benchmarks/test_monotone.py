"""The envelope and Λ_T, beside the plain use of a batched eigensolver."""

from functools import partial

import numpy as np
import pytest
import torch

import majorant as mj

PEERS = {"NumPy": np, "torch": torch}


def unrelated(sequences, steps, d):
    factors = np.random.default_rng(0).standard_normal((sequences, steps, d, d))
    return factors @ factors.mT


def settled(steps, d):
    """RMSProp's H_t with a memory of 4d steps, after the envelope of its earlier terms."""
    random, decay = np.random.default_rng(0), 1 - 1 / (4 * d)
    V, terms = np.eye(d), []
    # The earlier terms are far apart, so that a few of them stand for a long past.
    for count in [8 * d] * 12 + [1] * (steps - 1):
        weights = (1 - decay) * decay ** np.arange(count)
        G = random.standard_normal((count, d))
        V = decay**count * V + (G.T * weights) @ G
        values, vectors = np.linalg.eigh(V)
        terms.append((vectors * np.sqrt(values)) @ vectors.T)
    return np.array([[envelope_with(np, np.array([terms[:12]]))[0, -1], *terms[12:]]])


# How to make H, and the least speed-up of the envelope and of Λ_T.
INPUTS = {
    "10,000 sequences, T = 8, d = 3": (partial(unrelated, 10_000, 8, 3), 2, 2),
    "10,000 sequences, T = 4, d = 8": (partial(unrelated, 10_000, 4, 8), 2, 2),
    "100 sequences, T = 8, d = 24": (partial(unrelated, 100, 8, 24), 0.9, None),
    "one sequence, T = 500, d = 2": (partial(unrelated, 1, 500, 2), 0.9, None),
    "one sequence, T = 200, d = 12": (partial(unrelated, 1, 200, 12), 0.9, None),
    "one sequence, T = 60, d = 48": (partial(unrelated, 1, 60, 48), 0.9, None),
    "unrelated, T = 16, d = 256": (partial(unrelated, 1, 16, 256), 0.9, None),
    "settled, T = 64, d = 64": (partial(settled, 64, 64), 2, None),
    "settled, T = 16, d = 256": (partial(settled, 16, 256), 2, None),
    "settled, T = 4, d = 1,024": (partial(settled, 4, 1024), 2, None),
}


def envelope_with(library, H):
    terms = [H[:, 0]]
    for t in range(1, H.shape[1]):
        values, vectors = library.linalg.eigh(H[:, t] - terms[-1])
        terms.append(terms[-1] + (vectors * values.clip(min=0)[:, None]) @ vectors.mT)
    return library.stack(terms, 1)


def variation_with(library, H):
    rises = library.linalg.eigvalsh(H[:, 1:] - H[:, :-1])[..., -1].clip(min=0)
    return library.linalg.eigvalsh(H[:, 0])[..., -1] + rises.sum(1)


@pytest.fixture(scope="module", params=INPUTS)
def work(request):
    return request.param, INPUTS[request.param][0]()


@pytest.mark.benchmark(min_rounds=3, max_time=0.3, warmup=True, warmup_iterations=2)
@pytest.mark.parametrize("name", ["majorant", *PEERS])
@pytest.mark.parametrize(
    ("ours", "plain"), [(mj.envelope, envelope_with), (mj.positive_variation, variation_with)]
)
def test_monotone(work, ours, plain, name, measure):
    label, H = work
    terms = torch.from_numpy(H) if name == "torch" else H
    function = partial(plain, PEERS[name], terms) if name in PEERS else partial(ours, H)
    assert np.allclose(function(), plain(np, H))
    measure(
        f"{ours.__name__}, {label}", name, function, INPUTS[label][1 if ours is mj.envelope else 2]
    )

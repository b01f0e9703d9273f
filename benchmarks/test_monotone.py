"""The envelope and Λ_T, beside the plain use of a batched eigensolver."""

import numpy as np
import pytest
import torch

import majorant as mj

SHAPES = {"10,000 sequences, T = 8, d = 4": (10_000, 8, 4), "T = 16, d = 256": (1, 16, 256)}


def envelope_with(library, H):
    terms = [H[:, 0]]
    for t in range(1, H.shape[1]):
        values, vectors = library.linalg.eigh(H[:, t] - terms[-1])
        terms.append(terms[-1] + (vectors * values.clip(min=0)[:, None]) @ vectors.mT)
    return library.stack(terms, 1)


def variation_with(library, H):
    rises = library.linalg.eigvalsh(H[:, 1:] - H[:, :-1])[..., -1].clip(min=0)
    return library.linalg.eigvalsh(H[:, 0])[..., -1] + rises.sum(1)


@pytest.mark.parametrize("name", ["majorant", "NumPy", "torch"])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("ours", "plain"), [(mj.envelope, envelope_with), (mj.positive_variation, variation_with)]
)
def test_monotone(ours, plain, shape, name, measure):
    factors = np.random.default_rng(0).standard_normal((*SHAPES[shape], SHAPES[shape][-1]))
    H = factors @ factors.mT
    function = {
        "majorant": lambda: ours(H),
        "NumPy": lambda: plain(np, H),
        "torch": lambda: plain(torch, torch.from_numpy(H)).numpy(),
    }[name]
    assert np.allclose(function(), plain(np, H))
    measure(f"{ours.__name__}, {shape}", name, function)

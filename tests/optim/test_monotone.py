import pickle

import numpy as np
import pytest

import majorant as mj

KNOWN = [[[2, 0], [0, 1]], [[2, 1], [1, 1]], [[1, 0], [0, 3]]]


def test_known_answer():
    assert mj.positive_variation(KNOWN) == pytest.approx(3 + (1 + 13**0.5) / 2, rel=1e-14)
    assert mj.envelope(KNOWN)[1] == pytest.approx(np.array([[2.5, 0.5], [0.5, 1.5]]), rel=1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch", [(), (3,), (2, 0), (2, 1, 3)])
def test_batches_keep_their_shape_and_dense_agrees_with_diagonal(batch, dtype):
    diagonals = np.random.default_rng(0).integers(5, size=(*batch, 6, 3)).astype(dtype)
    dense = diagonals[..., None] * np.eye(3, dtype=dtype)
    dense.flags.writeable = diagonals.flags.writeable = False
    envelope, variation = mj.envelope(dense), mj.positive_variation(dense)
    assert (envelope.shape, envelope.dtype, variation.shape) == (dense.shape, dtype, batch)
    assert np.array_equal(envelope.diagonal(0, -2, -1), mj.envelope(diagonals, diagonal=True))
    assert np.array_equal(variation, mj.positive_variation(diagonals, diagonal=True))


@pytest.mark.parametrize("shape", [(3, 50_000, 7), (50_000, 3, 7), (2, 3, 200_000)])
def test_nothing_is_lost_between_blocks(shape):
    H = np.random.default_rng(0).integers(1000, size=shape)
    rises = np.diff(H, axis=1, prepend=0).max(axis=2).clip(min=0)
    assert np.array_equal(mj.positive_variation(H, diagonal=True), rises.sum(axis=1))


def test_a_large_dense_batch_equals_its_sequences_one_by_one():
    factors = np.random.default_rng(0).standard_normal((600, 3, 16, 2))
    H = factors @ factors.mT
    assert mj.envelope(H) == pytest.approx(np.array([mj.envelope(one) for one in H]), abs=1e-12)


@pytest.mark.parametrize("function", [mj.envelope, mj.positive_variation])
@pytest.mark.parametrize(
    ("H", "error", "message"),
    [
        (np.ones((4, 3)), ValueError, "pass diagonal=True"),
        (np.ones((4, 3, 2)), ValueError, r"\(4, 3, 2\)"),
        (np.ones((0, 2, 2)), ValueError, "T, d ≥ 1"),
        ([[np.eye(2), np.eye(2)], [np.eye(2), np.tri(2)]], ValueError, r"H\[1, 1\] is not symm"),
        ([np.eye(2), [[1, 0], [0, np.nan]]], ValueError, r"H\[1, 1, 1\] is nan"),
        (np.ones((1, 2, 2), complex), TypeError, "complex"),
        (np.float32([[[3, 3], [3, 3]], [[3, -3], [-3, 3]]]) * 1e38, OverflowError, "overflows"),
        ([1.5e308 * np.eye(9), np.full((9, 9), 8e307)], OverflowError, "overflows"),
        (
            [np.full((3, 3), 8e307), 1.7e308 * np.eye(3), np.full((3, 3), 1.7e308)],
            OverflowError,
            "overf",
        ),
    ],
)
def test_bad_input(function, H, error, message):
    with pytest.raises(error, match=message):
        function(H)


def test_the_full_eigensolver_takes_over_when_lapack_gives_up(monkeypatch):
    factors = np.random.default_rng(0).standard_normal((3, 4, 12, 12))
    H = factors @ factors.mT
    expected = mj.envelope(H), mj.positive_variation(H)
    monkeypatch.setattr("majorant._spectral.tridiagonal.reduce", lambda *_: None)
    assert np.allclose(mj.envelope(H), expected[0])
    assert np.allclose(mj.positive_variation(H), expected[1])


def test_asymmetry_from_rounding_is_accepted():
    H = np.array([[[2, 1], [1 + 1e-15, 2]]])
    assert mj.positive_variation(H) == pytest.approx(3)
    assert np.array_equal(mj.envelope(H), mj.envelope(H).mT)


@pytest.mark.parametrize("make", [mj.EnvelopeStream, mj.VariationStream])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [0, 1]], r"H\[2\] is not symmetric"),
        ([[1, 0], [0, np.nan]], r"H\[2\]\[1, 1\] is nan"),
        (np.ones((2, 3)), r"H\[2\] must have shape"),
        (np.eye(3), r"H\[2\] has shape"),
    ],
)
def test_a_stream_names_a_bad_term_and_goes_on(make, bad, message):
    stream = make()
    stream.update(np.eye(2))
    before = stream.update([[2, 1e-17], [0, 2]])
    with pytest.raises(ValueError, match=message):
        stream.update(bad)
    np.testing.assert_allclose(stream.update(np.eye(2)), before)
    assert stream.steps == 3


@pytest.mark.parametrize("make", [mj.EnvelopeStream, mj.VariationStream])
def test_a_stream_does_not_grow(make):
    stream, sizes = make(), []
    for t in range(200):
        stream.update(t * np.eye(8))
        sizes.append(len(pickle.dumps(stream)))
    assert sizes[-1] == sizes[2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 3, 8, 9, 64, 90])
def test_every_method_finds_the_positive_part_of_hard_spectra(d, dtype):
    random, few = np.random.default_rng(d), np.arange(d) < max(d // 20, 1)
    spectra = [
        random.standard_normal(d),
        np.zeros(d),
        np.ones(d),
        np.where(few, 1.0, -1.0),
        np.where(few, -1.0, 1.0),
        np.where(few, 1 + 1e-3 * np.arange(d), -1e-9),
        np.logspace(0, -20, d) * random.choice([-1, 1], d),
        few * 1.0,
    ]
    info = np.finfo(dtype)
    for scale in (1, info.max / 100 / d, info.tiny / info.eps):
        for basis in (np.eye(d), np.linalg.qr(random.standard_normal((d, d)))[0]):
            S = (basis * np.array(spectra)[:, None]) @ basis.T
            H = (np.stack([0 * S, S + S.mT], axis=1) / 2 * scale).astype(dtype)
            expected = (basis * np.maximum(spectra, 0)[:, None]) @ basis.T
            allowed = 8 * d * info.eps
            assert abs(mj.envelope(H)[:, 1] / scale - expected).max() <= allowed
            tops = np.maximum(spectra, 0).max(axis=1)
            assert abs(mj.positive_variation(H) / scale - tops).max() <= allowed


@pytest.mark.parametrize("huge", [np.float32(3e38), np.float64(1e308)])
@pytest.mark.parametrize("d", [3, 9])
def test_an_envelope_that_fits_is_found_though_its_eigenvalue_does_not(huge, d):
    H = np.array([np.zeros((d, d)), np.full((d, d), huge)], huge.dtype)
    np.testing.assert_allclose(mj.envelope(H), H, rtol=8 * np.finfo(huge.dtype).eps)
    if huge.dtype == np.float32:
        assert mj.positive_variation(H) == pytest.approx(d * float(huge))
    else:
        with pytest.raises(OverflowError, match="overflows"):
            mj.positive_variation(H)

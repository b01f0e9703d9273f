"""Each function of NumPy's that `Rounded` takes gives NumPy's result, within a useful bound."""

import numpy as np
import pytest

from majorant_verify.number.rounded import FUNCTIONS, Undecidable
from majorant_verify.tolerance import Rounded


def root_of(A):
    values, vectors = np.linalg.eigh(A @ A.T + np.eye(3, dtype="f4"))
    return (vectors * values**0.5) @ vectors.T


def polar(A):
    U, _, V = np.linalg.svd(A, full_matrices=False)
    return U @ V


PLAIN = np.arange(4, dtype="f4")
EXPRESSIONS = [
    lambda A, x: 0.1 * A - PLAIN / (2 + x * x) + PLAIN * +x,
    lambda A, x: abs(A) ** 0.3 + abs(x) ** -1.5 + 2**x + (1 + x * x) ** x + x**0,
    lambda A, x: np.exp(x) + np.log(abs(A)) + np.log1p(np.square(x)) + np.negative(np.abs(x)),
    lambda A, x: A @ x + A @ PLAIN + (PLAIN @ A.T).dot(A)[:3] + np.dot(x, x),
    lambda A, x: A.sum(0) + A.mean(axis=1, keepdims=True) + np.mean(A) + np.sum(x),
    lambda A, x: np.cumsum(A, axis=1) + x.cumsum() + np.diff(np.concatenate([PLAIN[:1], x])),
    lambda A, x: A.max(0) - np.min(A, axis=1)[:, None] + np.max(x) * x.min(),
    lambda A, x: np.minimum(A, x) + np.maximum(0.3, x) + np.clip(A, -0.5, x) + x.clip(max=0.2),
    lambda A, x: np.where((A > 0) & ~(x >= 0.5) | (x < -1), A, x) + np.sign(A) * (x <= 0),
    lambda A, x: np.where(PLAIN > 1, x, 0) * (x != 0) + (x == 0),
    lambda A, x: np.outer(x, x).trace() + np.trace(A.mT @ A) + np.triu(np.diag(x)).ravel()[:4],
    lambda A, x: np.stack([x, np.flip(x), np.roll(x, 1)]) * A.reshape(4, 3).T + np.ones_like(A),
    lambda A, x: np.linalg.norm(A) + np.linalg.norm(A, axis=0) + np.linalg.norm(x, np.inf),
    lambda A, x: np.linalg.norm(A, 2) + np.linalg.norm(A, "nuc") + np.linalg.norm(x, 1),
    lambda A, x: np.linalg.solve(A.T @ A + np.eye(4, dtype="f4"), x),
    lambda A, x: root_of(A) + np.linalg.eigvalsh(A @ A.T),
    lambda A, x: polar(A) + polar(A.T).T,
]


@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_float32_stays_within_the_bound(expression, precise):
    shares = []
    for seed in range(10):
        numbers = np.random.default_rng(seed).standard_normal((4, 4), np.float32)
        given = Rounded.of(numbers, precise, np.float32)
        plain, exact = (expression(each[:3], each[3]) for each in (numbers, given))
        assert (plain.dtype, exact.precise, exact.shape) == (np.float32, precise, plain.shape)
        assert (abs(plain - exact.floats) <= exact.error).all()
        shares.append(exact.error.max() / abs(plain).max())
    assert np.median(shares) < 1e-3


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_error_in_the_input_stays_within_the_bound(expression):
    random = np.random.default_rng(0)
    numbers = random.standard_normal((4, 4))
    given = Rounded(numbers, 1e-3)
    bounded = expression(given[:3], given[3])
    for _ in range(30):
        moved = numbers + 1e-3 * random.choice([-1, 1], numbers.shape)
        assert (abs(expression(moved[:3], moved[3]) - bounded.floats) <= bounded.error).all()


def test_a_condition_in_doubt_is_not_decided():
    x = Rounded([1e-9, 1.0], 1e-8)
    assert np.where(x > 0, 5, 1).error.tolist() == [4, 0]
    assert x[1] > 0
    with pytest.raises(Undecidable):
        bool(x[0] > 0)


def test_an_exact_zero_stays_exact_and_an_underflow_does_not():
    zero, tiny = Rounded.of(0, False), Rounded.of(1e-200, False)
    assert np.sign(np.sqrt(0.9 * zero + zero * tiny) / 3).error == 0
    assert np.sign(tiny * tiny).error == 2


@pytest.mark.parametrize("precise", [False, True])
def test_what_is_undefined_is_unbounded(precise):
    x = Rounded.of([0, -1], precise)
    with np.errstate(all="ignore"):
        for result in (1 / x[0], np.log(x), np.sqrt(x[1]), np.linalg.solve(np.outer(x, x), x)):
            assert np.isinf(result.error).all()


def test_any_other_ufunc_is_refused_by_name():
    x = Rounded.of([1.0], False)
    for name, function in vars(np).items():
        if isinstance(function, np.ufunc) and function not in FUNCTIONS:
            with pytest.raises(TypeError, match=f"cannot use np.{function.__name__} "):
                getattr(np, name)(*[x] * function.nin)

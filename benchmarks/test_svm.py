"""The SVMs beside LIBLINEAR, and the limits on memory and time."""

import tracemalloc
from functools import cache, partial
from pathlib import Path
from timeit import timeit

import numpy as np
import pytest
from liblinear import liblinearutil
from scipy import sparse
from scipy.ndimage import shift, zoom
from sklearn.datasets import load_digits, make_classification
from sklearn.svm import LinearSVC

import svm_sets
from majorant.svm import HingeSVC, TruncatedSVC
from svm_peers import HINGE, objective, truncated

LIMITS = Path(__file__).parents[1] / "reports" / "runs" / "svm-limits.md"
pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed to converge")


def drawn(rows, features, divisor=1, **options):
    X, labels = make_classification(rows, features, random_state=0, **options)
    return X / divisor, 2.0 * labels - 1


def odd_digits():
    X, digits = load_digits(return_X_y=True)
    return X / 16, 2.0 * (digits % 2) - 1


@cache
def large_digits():
    """Three copies of each digit, enlarged to 28 × 28 pixels and moved, as in MNIST."""
    random, digits = np.random.default_rng(0), load_digits()
    images = np.pad(zoom(digits.images / 16, (1, 2.5, 2.5), order=1), [(0, 0), (4, 4), (4, 4)])
    moved = [shift(image, random.normal(size=2), order=1) for image in [*images] * 3]
    X = np.reshape(moved, (-1, 784))
    return sparse.csr_matrix(X * (X > 0.35)), np.tile(digits.target, 3)


OTHER_SETS = {
    "odd large digits": lambda: (large_digits()[0], 2.0 * (large_digits()[1] % 2) - 1),
    "large 3s": lambda: (large_digits()[0], 2.0 * (large_digits()[1] == 3) - 1),
    "odd digits, 1,797 × 64": odd_digits,
    "700 rows of rcv1-subset.t": lambda: tuple(part[:700] for part in load("rcv1-subset.t")),
    "dense, 20,000 × 50": partial(drawn, 20_000, 50, flip_y=0.05),
    "dense, 8,000 × 450": partial(drawn, 8000, 450, divisor=20, n_informative=30),
    "5% positive, 100,000 × 20": partial(drawn, 100_000, 20, weights=[0.95], class_sep=1.5),
}
# The least speed-ups of the hinge and the truncated SVM. The other sets have none.
TARGETS = {"a9a": (2, 3), "ijcnn1": (2, 3), "rcv1-subset": (2, 3), "covtype.scale": (10, 15)}
FILES = [*TARGETS, "ijcnn1.t", "rcv1-subset.t"]
TARGETS |= dict.fromkeys(
    ["odd large digits", "large 3s", "rcv1-subset.t", "700 rows of rcv1-subset.t"], (2, None)
)
DATA = [*FILES, *OTHER_SETS]


@cache
def load(name):
    if name in OTHER_SETS:
        return OTHER_SETS[name]()
    if not (svm_sets.FOLDER / f"{name}.xz").exists():
        pytest.skip(f"{name}.xz is not beside this checkout")
    return svm_sets.load(name)


@cache
def hinge_excess(data, code):
    """How far above the optimum a peer ends, or `HingeSVC` with the tolerance `code`."""
    X, y = load(data)
    return objective(X, y, *hinge_solver(code)(X, y)) / optimum(data) - 1


@cache
def optimum(data):
    return HingeSVC(tol=1e-10).fit(*load(data)).objective_


def hinge_solver(code):
    return HINGE[code] if code in HINGE else partial(with_majorant, HingeSVC(tol=code))


def with_majorant(model, X, y):
    model.fit(X, y)
    return model.coef_[0], model.intercept_[0]


@pytest.mark.parametrize("name", ["majorant", "majorant, at the default tol", "peer"])
@pytest.mark.parametrize("peer", HINGE)
@pytest.mark.parametrize("data", [data for data in DATA if data != "covtype.scale"])
def test_hinge_to_the_objective_of_a_peer(data, peer, name, measure):
    reached, least = hinge_excess(data, peer), None
    assert -1e-10 <= reached <= 0.1
    reached = max(reached, 1e-10)  # The optimum is known no better.
    code = peer if name == "peer" else HingeSVC().tol
    if name == "majorant":
        tolerances = (10.0**-digits for digits in range(2, 11))
        code = next(tol for tol in tolerances if hinge_excess(data, tol) <= reached)
        least = TARGETS.get(data, [None])[0]
    assert name == "peer" or hinge_excess(data, code) <= code
    note = f"the peer is {reached:.0e} above the optimum" if name == "peer" else f"tol={code:g}"
    fit = partial(hinge_solver(code), *load(data))
    measure(
        f"HingeSVC, {data}, as low as {peer}",
        peer if name == "peer" else name,
        fit,
        least,
        note=note,
        rounds=5,
    )


@pytest.mark.parametrize("code", [1e-9, *HINGE])
def test_hinge_on_covtype(code, measure):
    X, y = load("covtype.scale")
    best, ours = optimum("covtype.scale"), code not in HINGE
    name, least = ("majorant", TARGETS["covtype.scale"][0]) if ours else (code, None)
    fit = partial(hinge_solver(code), X, y)
    found = measure("HingeSVC, covtype.scale, tol=1e-9", name, fit, least, rounds=5 if ours else 1)
    assert -1e-10 <= objective(X, y, *found) / best - 1 <= (code if ours else 0.1)


@pytest.mark.parametrize("name", ["majorant", "LIBLINEAR", "LinearSVC"])
def test_ten_classes(name, measure):
    fits = {
        "majorant": HingeSVC().fit,
        "LIBLINEAR": lambda X, y: liblinearutil.train(y.astype(float), X, "-s 3 -B 1 -q"),
        "LinearSVC": LinearSVC(loss="hinge", random_state=0).fit,
    }
    fit, least = partial(fits[name], *large_digits()), 1 if name == "majorant" else None
    measure(
        "HingeSVC, ten classes of large digits, all at their defaults", name, fit, least, rounds=3
    )


@pytest.mark.parametrize("name", ["majorant", "LIBLINEAR", "multi-core LIBLINEAR"])
@pytest.mark.parametrize("data", FILES)
def test_truncated(data, name, measure):
    X, y = load(data)
    ours = truncated_objective(data)
    solve = (
        partial(truncated, HINGE[name]) if name in HINGE else partial(with_majorant, TruncatedSVC())
    )
    least = None if name in HINGE else TARGETS.get(data, [None] * 2)[1]
    rounds = 1 if data == "covtype.scale" else 3
    found = measure(f"TruncatedSVC, {data}", name, partial(solve, X, y), least, rounds=rounds)
    assert ours <= 1.005 * objective(X, y, *found, cap=2)


@cache
def truncated_objective(data):
    return TruncatedSVC().fit(*load(data)).objective_


@pytest.fixture(scope="module")
def limit():
    """Write a ratio beside its limit into `LIMITS`, and fail if it is over."""
    lines = ["| quantity | measured | compared with | ratio | limit |", "| --- |" + " ---: |" * 4]

    def check(quantity, measured, reference, unit, most):
        sizes = f"{measured:,.1f} {unit} | {reference:,.1f} {unit}"
        lines.append(f"| {quantity} | {sizes} | {measured / reference:.2f} | {most} |")
        LIMITS.parent.mkdir(parents=True, exist_ok=True)
        LIMITS.write_text("\n".join(lines) + "\n", encoding="utf-8")
        assert measured <= most * reference

    return check


@pytest.mark.parametrize("method", ["mm", "cccp"])
def test_peak_memory(method, limit):
    """tracemalloc sees what NumPy and the compiled kernels allocate."""
    X, y = load("covtype.scale")
    HingeSVC().fit(X[:5000], y[:5000])  # Compiling allocates too.
    tracemalloc.start()
    TruncatedSVC(method=method).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    size = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes
    quantity = f"peak memory of a fit on covtype.scale ({method}), against its CSR arrays"
    limit(quantity, peak / 1e6, size / 1e6, "MB", most=3)


@pytest.mark.parametrize("C", [0.1, 1.0])
def test_a_stage_scales_with_the_rows(C, limit):
    """Ten copies at C = 0.1 are the same problem as one at C = 1. At C = 1 they are harder."""
    X, y = load("a9a")
    copies = (sparse.vstack([X] * 10, format="csr"), np.tile(y, 10))
    fits = [partial(HingeSVC(C).fit, *copies), partial(HingeSVC().fit, X, y)]
    many, few = 1e3 * np.median(
        [[timeit(fit, number=1) for fit in fits] for _ in range(11)], axis=0
    )
    quantity = f"one stage on ten copies of a9a at C = {C:g}, against one copy at C = 1"
    limit(quantity, many, few, "ms", most=12)

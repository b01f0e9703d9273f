"""A hinge SVM beside LIBLINEAR, each at its own tolerance, and the limits on memory and time."""

import tracemalloc
from functools import cache, partial
from pathlib import Path
from timeit import timeit

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.svm import LinearSVC

import svm_sets
from majorant.svm import HingeSVC, TruncatedSVC

LIMITS = Path(__file__).parents[1] / "reports" / "runs" / "svm-limits.md"
SYNTHETIC = "synthetic, 20,000 × 50 dense"


@cache
def load(name):
    if name == SYNTHETIC:
        X, labels = make_classification(20_000, 50, flip_y=0.05, random_state=0)
        return X, 2.0 * labels - 1
    if not (svm_sets.FOLDER / f"{name}.xz").exists():
        pytest.skip(f"{name}.xz is not beside this checkout")
    return svm_sets.load(name)


def objective(model, X, y):
    return (model.coef_**2).sum() / 2 + np.maximum(1 - y * model.decision_function(X), 0).sum()


@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.benchmark(min_rounds=3)
@pytest.mark.parametrize("name", ["majorant HingeSVC", "LinearSVC"])
@pytest.mark.parametrize("data", [SYNTHETIC, "a9a", "ijcnn1", "covtype.scale", "rcv1-subset"])
def test_hinge(data, name, measure):
    X, y = load(data)
    best = HingeSVC(tol=1e-10).fit(X, y).objective_
    model = LinearSVC(loss="hinge", random_state=0) if name == "LinearSVC" else HingeSVC()
    excess = objective(model.fit(X, y), X, y) / best - 1
    assert -1e-10 <= excess <= (0.1 if name == "LinearSVC" else model.tol)
    note = f"objective within {max(excess, 1e-10):.0e} of the optimum"
    measure(f"hinge SVM, {data}", name, lambda: model.fit(X, y), note=note)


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

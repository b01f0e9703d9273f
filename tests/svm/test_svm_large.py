"""The solver's methods for many rows and for many features."""

from functools import partial

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from majorant.svm import HingeSVC, TruncatedSVC
from majorant.svm.data import as_rows
from majorant.svm.problem import Boxes
from majorant.svm.products import Products
from majorant.svm.solver import LinearSolver
from majorant_verify.law import all_laws
from majorant_verify.verifying.search import PROFILES, check_law
from svm_data import assert_proved_optimal


def tall(noise, threshold, rows=110_000):
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, 4))
    X[:, 3] *= np.arange(rows) % 5000 == 0  # A feature that a sample may miss.
    return X, np.sign(X[:, 0] + noise * random.standard_normal(rows) - threshold)


def wide():
    """Rows of which a fifth nearly repeat others, and some exactly, with noisy labels."""
    random = np.random.default_rng(0)
    X = sparse.random_array((1000, 700), density=0.02, format="csr", rng=random)
    X = sparse.vstack([X, X[:250] + 0.02 * X[250:500], X[:20]], format="csr")
    return X, np.sign(X @ random.standard_normal(700) + random.standard_normal(X.shape[0]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("noise", "threshold"), [(1, 0), (0, 0), (1, 5)])
def test_a_tall_problem_is_solved(noise, threshold, form):
    X, y = tall(noise, threshold)
    assert_proved_optimal(HingeSVC().fit(form(X), y), X, y)


@pytest.mark.parametrize("method", ["mm", "cccp"])
def test_condensing_changes_no_stage(method, monkeypatch):
    X, y = tall(1, 0.3, rows=12_000)
    model = partial(TruncatedSVC, method=method, delta=-0.5, exact_stages=True)
    condensed = model().fit(X, y)
    monkeypatch.setattr("majorant.svm.descent._LEFT_OUT", np.inf)
    whole = model().fit(X, y)
    assert condensed.history_ == pytest.approx(whole.history_, rel=1e-6)
    assert np.array_equal(condensed.outliers_, whole.outliers_)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("C", [0.01, 1, 1000])
def test_a_wide_problem_with_rows_that_nearly_repeat_is_solved(C, dense):
    X, y = wide()
    assert_proved_optimal(HingeSVC(C).fit(X.toarray() if dense else X, y), X, y)


@pytest.mark.parametrize("method", ["mm", "cccp"])
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("data", [wide, partial(tall, 0.5, 0)], ids=["wide", "tall"])
def test_only_early_stages_may_be_rough(data, exact, method):
    stages, (X, y) = [], data()
    model = TruncatedSVC(0.3, method=method, exact_stages=exact).fit(X, y, on_stage=stages.append)
    assert model.duality_gap_ <= model.tol
    assert np.array_equal(model.outliers_, np.flatnonzero(y * model.decision_function(X) < -1))
    # Among 110,000 margins, one may be too near δ for a proof in float64.
    assert model.local_minimum_ or data is not wide
    assert all(stage.solution.gap <= model.tol for stage in stages) == exact
    assert (np.diff(model.history_) <= 0).all()


@pytest.mark.parametrize("stages", [1, 2])
def test_the_last_stage_that_is_allowed_is_exact(stages):
    with pytest.warns(ConvergenceWarning, match="max_stages"):
        model = TruncatedSVC(0.3, max_stages=stages).fit(*wide())
    assert model.duality_gap_ <= model.tol


def test_a_proof_solves_no_large_newton_system(monkeypatch):
    random = np.random.default_rng(0)
    X = sparse.random_array((1500, 5000), density=0.005, format="csr", rng=random)
    y, solver = random.choice([-1.0, 1.0], 1500), LinearSolver(as_rows(X), 1e-8, 5000)
    boxes = Boxes(y, 0 * y, y * y)
    found = solver.solve(boxes, solver.start_at(y, np.zeros(5000), 0.0), 0.0)
    monkeypatch.delattr("majorant.svm.newton.newton_direction")
    assert solver.sharpen(boxes, found, 1e-17, 0.0).gap < found.gap / 100


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_long_correlated_rows_that_are_mostly_zero(form, intercept):
    random = np.random.default_rng(0)
    X = np.maximum(random.standard_normal((1800, 30)) @ random.standard_normal((30, 320)) - 5, 0)
    y = np.sign(X @ random.standard_normal(320) + 20 * random.standard_normal(1800))
    model = HingeSVC(0.01, fit_intercept=intercept).fit(form(X), y)
    assert_proved_optimal(model, X, y)


def test_kept_inner_products_are_those_of_the_rows():
    random = np.random.default_rng(0)
    X, products, rows = random.standard_normal((60, 5)), Products(60), np.arange(20)
    for _ in range(200):
        rows = np.union1d(random.choice(rows, len(rows)), random.choice(60, random.integers(15)))
        assert products.of(X.__getitem__, rows) == pytest.approx(np.triu(X[rows] @ X[rows].T))


def test_both_ways_to_the_first_guess_agree():
    X, y = wide()
    solver = LinearSolver(as_rows(X), 1e-8, 5000)
    exact, rough = (solver.guess(y, np.ones(len(y)), exact) for exact in (True, False))
    assert np.linalg.norm(rough.w - exact.w) < 0.05 * np.linalg.norm(exact.w)


@pytest.mark.parametrize(
    ("law_id", "settings"),
    [
        ("svm.finite", {"ROUGH_ROWS": 0}),
        ("svm.classes", {"_FEW_ROWS": 0, "_LONG_ROW": 0}),
    ],
)
def test_the_methods_for_large_data_keep_the_laws_on_small_cases(law_id, settings, monkeypatch):
    """Ties and flat optima are common only in small cases."""
    for name, value in settings.items():
        monkeypatch.setattr(f"majorant.svm.solver.{name}", value)
    result = check_law(all_laws()[law_id], PROFILES["quick"], seed=1, data=None)
    assert result.verdict == "holds", result.reason

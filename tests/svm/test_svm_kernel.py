import numpy as np
import pytest
from hypothesis import given, settings
from scipy import sparse
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import majorant_strategies as ms
from majorant.svm import TruncatedSVC, kernel_solver
from svm_data import PAPER, noisy

X, LABELS = make_moons(300, noise=0.3, random_state=0)
Y = 2.0 * LABELS - 1


def assert_proved_fixed_point(model, X, y, costs):
    """Recompute the outliers, F and the duality gap with scikit-learn's own kernels."""
    kernel, beta, cap = model.kernel_, model.dual_coef_[0], 1 - model.delta
    options = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
    K = pairwise_kernels(X, metric=kernel.function, filter_params=True, **options)
    sums = K[:, model.support_] @ beta
    margins, half_norm = y * (sums + model.intercept_), beta @ sums[model.support_] / 2
    value = half_norm + (costs * np.clip(1 - margins, 0, cap)).sum()
    dual = np.abs(beta).sum() - half_norm + cap * costs[model.outliers_].sum()
    assert np.array_equal(model.outliers_, np.flatnonzero(margins < model.delta))
    assert (np.abs(beta) <= costs[model.support_] * (1 + model.tol)).all()
    assert abs(beta.sum()) <= 1e-13 * np.abs(beta).sum()
    assert value == pytest.approx(model.objective_, rel=1e-9)
    assert abs(value - dual) <= model.tol * value
    assert (np.diff(model.history_) <= 0).all()


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("C", [0.1, 1, 1e3])
@pytest.mark.parametrize("options", [PAPER, {"cache_size": 0.1}])
def test_the_last_stage_is_solved_to_tolerance(kernel, C, options):
    weights = np.random.default_rng(0).uniform(0.5, 2, len(Y))
    model = TruncatedSVC(C, kernel=kernel, coef0=1, **options).fit(X, Y, weights)
    assert_proved_fixed_point(model, X, Y, C * weights)
    assert model.local_minimum_


def test_more_rows_near_the_margin_than_one_block_holds(monkeypatch):
    monkeypatch.setattr(kernel_solver, "_LARGEST_BLOCK", 60)
    model = TruncatedSVC(kernel="rbf", gamma=1).fit(*noisy())
    assert len(model.support_) > 3 * 60
    assert_proved_fixed_point(model, *noisy(), np.ones(300))


def test_separable_data_with_a_huge_cost():
    rows, labels = load_breast_cancer(return_X_y=True)
    model = TruncatedSVC(1e4, kernel="poly").fit(scale(rows), labels)
    assert model.duality_gap_ <= model.tol
    assert model.score(scale(rows), labels) == 1


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid"])
@pytest.mark.parametrize("gamma", ["scale", "auto", 0.05])
def test_without_truncation_it_is_svc(kernel, gamma):
    options = {"kernel": kernel, "gamma": gamma, "degree": 2, "coef0": 0.5}
    ours = TruncatedSVC(delta=-1e9, init="hinge", **options).fit(sparse.csr_array(X), Y)
    theirs = SVC(tol=1e-7, **options).fit(X, Y)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-3)


@pytest.mark.filterwarnings("ignore:the model collapsed")
@settings(max_examples=60)
@given(ms.labelled_data(max_exponent=0))
def test_a_linear_kernel_matrix_gives_the_first_stage_of_the_linear_solver(data):
    values = []
    for kernel, rows in [("linear", data.X), ("precomputed", data.X @ data.X.T)]:
        stages = []
        model = TruncatedSVC(kernel=kernel, **PAPER).fit(
            rows, data.y, data.weights, on_stage=stages.append
        )
        assert (np.diff(model.history_) <= 1e-12 * model.history_[0]).all()
        values.append(stages[0].solution.value)
    assert values[0] == pytest.approx(values[1], rel=2e-8)


def test_a_kernel_may_be_named_precomputed_or_a_function():
    named = TruncatedSVC(kernel="rbf", gamma=0.5)
    function, matrix = TruncatedSVC(kernel=rbf_kernel), TruncatedSVC(kernel="precomputed")
    scores = cross_val_score(named, X, Y, cv=2).tolist()
    assert cross_val_score(function, X, Y, cv=2).tolist() == scores
    assert cross_val_score(matrix, rbf_kernel(X), Y, cv=2).tolist() == scores
    assert not matrix.fit(rbf_kernel(X), Y).local_minimum_  # It may be indefinite.


def test_truncation_leaves_fewer_support_vectors():
    model = TruncatedSVC(kernel="rbf").fit(X, Y)
    assert np.array_equal(model.support_vectors_, X[model.support_])
    assert len(model.support_) < len(SVC().fit(X, Y).support_)


def test_sparse_rows_with_64_bit_indices_stay_sparse():
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(np.int64)
    model, dense = TruncatedSVC(kernel="rbf").fit(rows, Y), TruncatedSVC(kernel="rbf").fit(X, Y)
    assert sparse.issparse(model.support_vectors_)
    assert model.decision_function(rows.tocsc()) == pytest.approx(dense.decision_function(X))


def test_a_refit_with_another_kernel_leaves_nothing_of_the_first():
    model = TruncatedSVC().fit(X, Y).set_params(kernel="rbf").fit(X, Y)
    assert not hasattr(model, "coef_")
    assert not hasattr(model.set_params(kernel="linear").fit(X, Y), "support_vectors_")


def test_it_warns_when_it_runs_out_of_steps():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        model = TruncatedSVC(1e4, delta=-1e9, kernel="poly", max_iter=1).fit(X, Y)
    assert not model.local_minimum_


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("gamma", ["scale", 2.0])
def test_an_offset_changes_nothing(form, gamma):
    rows = np.round((X - X.mean(axis=0)) * 2**20) / 2**20
    plain = TruncatedSVC(kernel="rbf", gamma=gamma).fit(rows, Y)
    for offset in (1e7, [1.7e9, 0]):
        model = TruncatedSVC(kernel="rbf", gamma=gamma).fit(form(rows + offset), Y)
        assert model.objective_ == pytest.approx(plain.objective_, rel=1e-7)
        assert np.array_equal(model.predict(form(rows + offset)), plain.predict(rows))


def test_rows_far_from_each_other_keep_their_distances():
    both = np.vstack([X, X + np.array([2.0**30, 0])])
    model = TruncatedSVC(kernel="rbf", gamma=2).fit(both, np.tile(Y, 2))
    alone = TruncatedSVC(kernel="rbf", gamma=2).fit(X, Y)
    assert model.objective_ == pytest.approx(2 * alone.objective_, rel=1e-5)


def test_compiled_code_returns_often_enough_for_ctrl_c(monkeypatch):
    expected, update = TruncatedSVC(100, kernel="rbf").fit(X, Y), kernel_solver._update_pairs
    work = []

    def watched(K, *rest):
        work.append(len(K) * rest[-1])
        return update(K, *rest)

    monkeypatch.setattr(kernel_solver, "_UNINTERRUPTED", 3000)
    monkeypatch.setattr(kernel_solver, "_update_pairs", watched)
    model = TruncatedSVC(100, kernel="rbf").fit(X, Y)
    assert max(work) <= 3000
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-9)


def test_many_rows_start_from_a_sample_and_take_rough_stages(monkeypatch):
    monkeypatch.setattr(kernel_solver, "_GUESSED_ROWS", 100)
    monkeypatch.setattr(kernel_solver, "ROUGH_ROWS", 100)
    model = TruncatedSVC(kernel="rbf", cache_size=0.1).fit(X, Y)
    assert_proved_fixed_point(model, X, Y, np.ones(300))
    assert model.score(X, Y) >= SVC().fit(X, Y).score(X, Y) - 0.01


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"kernel": "cubic"}, {}, "kernel must be"),
        ({"method": "cccp"}, {}, "needs kernel='linear'"),
        ({}, {"intercept_init": 0}, "need kernel='linear'"),
        ({"gamma": 0}, {}, "gamma must be above"),
        ({"gamma": "large"}, {}, "gamma must be 'scale'"),
        ({"kernel": "precomputed"}, {}, "square"),
        ({"kernel": "poly", "degree": 400, "gamma": 100}, {}, "finite"),
    ],
)
def test_bad_input(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        TruncatedSVC(**{"kernel": "rbf"} | options).fit(X, Y, **arguments)

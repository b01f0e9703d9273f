from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from majorant.svm import HingeSVC, TruncatedSVC
from majorant_verify.oracles.svm_exact import ExactSvm
from svm_data import PAPER, assert_proved_optimal, benchmark_set, noisy, peak_bytes


@pytest.mark.parametrize(
    ("name", "objective"),
    [("ijcnn1", 8590.15991), ("a9a", 11433.38723), ("covtype.scale", 337953.0124)],
)
def test_known_plain_objectives(name, objective):
    X, y = benchmark_set(name)
    model = HingeSVC().fit(X, y)
    assert model.objective_ == pytest.approx(objective, rel=1e-8)
    assert_proved_optimal(model, X, y)


def test_known_truncated_fit_on_ijcnn1():
    model = TruncatedSVC(tol=1e-9, **PAPER).fit(*benchmark_set("ijcnn1"))
    assert (model.n_iter_, len(model.support_)) == (19, 1254)
    assert model.objective_ == pytest.approx(4212.4319, abs=5e-5)
    assert model.score(*benchmark_set("ijcnn1.t")) == pytest.approx(0.9306, abs=5e-5)


def test_it_agrees_with_libsvm_whose_intercept_is_free_too():
    X, y = noisy()
    ours, libsvm = HingeSVC().fit(X + 5, y), SVC(kernel="linear", tol=1e-8).fit(X + 5, y)
    assert ours.decision_function(X + 5) == pytest.approx(libsvm.decision_function(X + 5), abs=1e-3)


@pytest.mark.parametrize("C", [1e-4, 1, 1e4])
def test_unscaled_real_data(C):
    X, labels = load_breast_cancer(return_X_y=True)
    assert_proved_optimal(HingeSVC(C).fit(X, labels), X, 2.0 * labels - 1)


@pytest.mark.parametrize(("shape", "density"), [((60, 400), 1.0), ((2500, 20_000), 0.001)])
def test_wide_data(shape, density):
    random = np.random.default_rng(0)
    X = sparse.random_array(shape, density=density, format="csr", rng=random)
    X, y = X.toarray() if density == 1 else X, random.choice([-1.0, 1.0], shape[0])
    assert_proved_optimal(HingeSVC().fit(X, y), X, y)


def untidy(X):
    """Every entry split in two, columns out of order, 64-bit indices."""
    rows, d = X.shape
    columns = np.tile(np.arange(d, dtype=np.int64)[::-1], 2 * rows)
    starts = np.arange(rows + 1, dtype=np.int64) * 2 * d
    return sparse.csr_array((np.tile(X[:, ::-1] / 2, 2).ravel(), columns, starts), X.shape)


@pytest.mark.parametrize("make", [HingeSVC, TruncatedSVC])
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, np.asfortranarray, untidy])
def test_every_storage_gives_the_same_model(make, form):
    X, y = noisy()
    assert make().fit(form(X), y).coef_ == pytest.approx(make().fit(X, y).coef_, abs=1e-7)


def test_the_input_is_left_as_it_was():
    X, y = noisy()
    matrix = untidy(X)
    HingeSVC().fit(matrix, y)
    assert np.array_equal(matrix.data, untidy(X).data)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_like_a_timestamp_loses_no_accuracy(form):
    X, y = noisy()
    X = np.round(X * 64) / 64
    plain, offset = HingeSVC().fit(X, y), HingeSVC().fit(form(X + np.eye(6)[0] * 2e9), y)
    assert offset.objective_ == pytest.approx(plain.objective_, rel=1e-8)


def test_separable_data_with_a_huge_cost():
    X = np.random.default_rng(0).standard_normal((10, 50)) * 1e3
    y = np.array([1.0, -1.0] * 5)
    assert_proved_optimal(HingeSVC(1e4).fit(X, y), X, y)


def test_a_flat_intercept_stays_nearest_its_start():
    X, y = np.zeros((2, 1)), [1, -1]
    starts = [None, 0.25, 7]
    found = [HingeSVC().fit(X, y, intercept_init=start).intercept_[0] for start in starts]
    assert found == pytest.approx([0, 0.25, 1])


def test_a_warm_start_is_never_made_worse():
    X, y = noisy()
    best = HingeSVC().fit(X, y)
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        again = HingeSVC(max_iter=1).fit(X, y, coef_init=best.coef_, intercept_init=best.intercept_)
    assert again.objective_ <= best.objective_ * (1 + 1e-14)


@pytest.mark.parametrize("method", ["mm", "cccp"])
def test_truncation_ends_at_a_fixed_point_with_fewer_support_vectors(method):
    X, y = noisy()
    model = TruncatedSVC(method=method, **PAPER).fit(X, y)
    margins = y * model.decision_function(X)
    assert np.array_equal(model.outliers_, np.flatnonzero(margins < 0))
    assert not np.isin(model.support_, model.outliers_).any()
    assert len(model.support_) < len(HingeSVC().fit(X, y).support_) / 2


def test_a_fixed_point_with_ties_is_left_for_a_lower_one():
    X, y = [[1], [-1], [0], [0]], [1, -1, 1, -1]
    model = TruncatedSVC(C=2, **PAPER).fit(X, y)
    assert (model.history_[0], model.objective_) == pytest.approx((4.5, 4))


def test_it_warns_when_stages_run_out():
    with pytest.warns(ConvergenceWarning, match="raise max_stages"):
        assert TruncatedSVC(max_stages=1).fit(*noisy()).n_iter_ == 1


def test_it_warns_when_the_model_collapses():
    X = np.random.default_rng(0).standard_normal((100, 2))
    with pytest.warns(UserWarning, match="constant.*class_weight='balanced'"):
        model = TruncatedSVC().fit(X, np.arange(100) < 5)
    assert not model.predict(X).any()
    assert TruncatedSVC(class_weight="balanced").fit(X, np.arange(100) < 5).predict(X).any()


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"C": 0}, {}, "C must be above 0"),
        ({"C": 1e60}, {}, "C times"),
        ({"delta": 1}, {}, "delta must be below 1"),
        ({"init": "best"}, {}, "init must be"),
        ({"fit_intercept": False}, {"intercept_init": 1}, "intercept_init must be 0"),
        ({"method": "dca"}, {}, "method must be"),
        ({"tol": 0}, {}, "tol must be"),
        ({}, {"y": [1, 1, 1]}, "one class"),
        ({"class_weight": {0: 0}}, {}, "one class"),
        ({"class_weight": {0: -1}}, {}, r"class_weight\[0\] must be at least 0"),
        ({"class_weight": {"0": 2}}, {}, r"names \['0'\], but the classes are \[0, 1\]"),
        ({"class_weight": "equal"}, {}, "class_weight must be"),
        ({}, {"X": [[0], [1e200], [2]]}, "scale the features"),
        ({}, {"sample_weight": [1, -1, 1]}, r"sample_weight\[1\] is -1"),
        ({}, {"sample_weight": [1, 1]}, "sample_weight must have shape"),
        ({}, {"coef_init": [1, 2]}, "coef_init must have shape \\(1, 1\\)"),
    ],
)
def test_bad_input(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        TruncatedSVC(**options).fit(**{"X": [[0], [1], [2]], "y": [0, 1, 1]} | arguments)


def test_a_refused_fit_keeps_the_earlier_model():
    X, y = noisy()
    model = HingeSVC().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="one class"):
        model.fit(X[:, :2], np.ones(len(y)))
    assert np.array_equal(model.predict(X), before)


@pytest.mark.parametrize("seed", range(4))
def test_one_huge_column_does_not_stop_the_stages(seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((500, 5))
    y = X[:, 0] + random.standard_normal(500) / 2 > 0
    moderate, huge = (TruncatedSVC().fit(X * [1, scale, 1, 1, 1], y) for scale in (1e4, 1e7))
    assert huge.objective_ == pytest.approx(moderate.objective_, rel=1e-7)


@pytest.mark.parametrize("rows", [(28_000, -5000), (3, -7), (10**5, 1)])
def test_the_gap_is_true_in_exact_arithmetic_when_the_cost_is_huge(rows):
    model = HingeSVC(C=1e4).fit(np.reshape(rows, (2, 1)), [1, -1])
    w, b = Fraction(model.coef_.item()), Fraction(model.intercept_.item())
    losses = [max(1 - y * (w * x + b), 0) for x, y in zip(rows, (1, -1), strict=True)]
    value, optimum = w * w / 2 + 10**4 * sum(losses), Fraction(2, (rows[0] - rows[1]) ** 2)
    assert float(1 - optimum / value) - 1e-15 <= model.duality_gap_ <= model.tol


@pytest.mark.parametrize("start", [{"intercept_init": 1e40}, {"coef_init": np.full(6, -1e40)}])
def test_a_far_off_start_does_no_harm(start):
    X, y = noisy()
    assert_proved_optimal(HingeSVC().fit(X, y, **start), X, y)


def test_a_large_constant_hides_no_error_in_a_stage():
    X, y = noisy()
    model = TruncatedSVC(C=1e9).fit(X, y)
    assert X[model.support_].T @ model.dual_coef_[0] == pytest.approx(model.coef_[0], rel=1e-3)


@pytest.mark.parametrize("method", ["mm", "cccp"])
@pytest.mark.parametrize("C", [1e-2, 1, 1e4])
def test_truncation_converges_on_unscaled_duplicated_rows(method, C):
    X, labels = load_breast_cancer(return_X_y=True)
    twice = TruncatedSVC(C / 2, method=method).fit(np.tile(X, (2, 1)), np.tile(labels, 2))
    assert twice.duality_gap_ <= twice.tol
    assert twice.objective_ == pytest.approx(
        TruncatedSVC(C, method=method).fit(X, labels).objective_, rel=1e-7
    )


def test_unscaled_covtype():
    X, y = benchmark_set("covtype")
    assert_proved_optimal(HingeSVC(1e4).fit(X, y), X, y)


def test_sparse_input_is_never_made_dense():
    random = np.random.default_rng(0)
    X = sparse.random_array((3000, 200_000), density=5e-5, format="csr", rng=random)
    y = random.integers(3, size=3000)
    TruncatedSVC().fit(X[:50], y[:50])  # Compiling allocates too.
    assert peak_bytes(lambda: TruncatedSVC().fit(X, y).predict(X)) < 8 * np.prod(X.shape) / 50


def test_a_local_minimum_is_claimed_only_at_a_solved_fixed_point_without_ties():
    X, y = noisy()
    assert TruncatedSVC().fit(X, y).local_minimum_ is True
    assert TruncatedSVC(tol=0.1).fit(X, y).local_minimum_ is False
    for limit in ("max_stages", "max_iter"):
        with pytest.warns(ConvergenceWarning, match=f"raise {limit}"):
            assert TruncatedSVC(**{limit: 1}).fit(X, y).local_minimum_ is False
    with pytest.warns(UserWarning, match="constant"):
        tied = TruncatedSVC(delta=-1).fit(np.zeros((3, 1)), [1, 1, 0])
    assert (tied.intercept_[0], tied.local_minimum_) == (pytest.approx(1), False)


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_tie_that_the_gap_would_hide_is_found(kernel):
    X, y = np.array([[-3, 3, 1, -3, -1, 2, 0]]).T, [1, -1, -1, 1, 1, 1, -1]
    model = TruncatedSVC(C=0.5, kernel=kernel, degree=1, gamma=1, **PAPER).fit(X, y)
    assert model.history_[-2] == pytest.approx(11 / 8)  # At (−½, −½), where the row x = −1 ties.
    assert (model.objective_, model.local_minimum_) == (pytest.approx(11 / 9), True)


def test_the_tie_rule_reaches_a_local_minimum_on_a9a():
    model = TruncatedSVC(tol=1e-9, **PAPER).fit(*benchmark_set("a9a"))
    assert model.local_minimum_
    assert model.objective_ < 5135.42


def test_a_stage_with_one_class_left_keeps_the_nearest_intercept():
    X, y, start = [[0], [1], [2]], [1, 1, -1], {"coef_init": [0], "intercept_init": 3}
    with pytest.warns(UserWarning, match="constant"):
        model = TruncatedSVC(delta=0).fit(X, y, **start)
    assert (model.coef_.item(), model.intercept_.item(), model.objective_) == (0, 3, 1)


def test_the_exact_oracle_agrees_with_the_known_fixed_point_with_ties():
    svm = ExactSvm.of([1, -1, 0, 0], [1, -1, 1, -1], [2] * 4, 0)
    ((outliers, end),) = svm.stages()
    assert (any(outliers), end, svm.objective(end)) == (False, (1, 0), Fraction(9, 2))
    assert svm.objective(svm.downhill(end)) < Fraction(9, 2)
    best = svm.minimiser([False, False, False, True], end.b)
    assert (best, svm.objective(best), svm.downhill(best)) == ((2, 1), 4, best)

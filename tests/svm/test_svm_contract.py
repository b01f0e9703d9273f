"""The estimators as scikit-learn's users meet them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from majorant.svm import HingeSVC, StreamingSVC, TruncatedSVC
from svm_data import flipped_blobs, noisy

ESTIMATORS = [
    HingeSVC(),
    TruncatedSVC(),
    TruncatedSVC(method="cccp"),
    TruncatedSVC(kernel="rbf"),
    StreamingSVC(warmup=20),
]


def expected_failures(estimator):
    if not isinstance(estimator, StreamingSVC):
        return {}
    reason = "repeated rows fall into other mini-batches than one weighted row"
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore:the model collapsed")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_outliers_are_the_mislabelled_rows(classes, kernel):
    X, truth, y = flipped_blobs(classes)
    model = TruncatedSVC(kernel=kernel).fit(X, y)
    assert np.array_equal(model.outliers_, np.flatnonzero(y != truth))
    assert np.array_equal(model.predict(X), truth)


def test_many_classes_are_each_set_against_the_rest():
    X, _, y = flipped_blobs(4)
    model, parts = HingeSVC().fit(X, y), [HingeSVC().fit(X, y == k) for k in range(4)]
    assert np.array_equal(model.coef_, [part.coef_[0] for part in parts])
    assert model.objective_ == pytest.approx(sum(part.objective_ for part in parts))
    assert model.n_iter_ == max(part.n_iter_ for part in parts)
    assert model.dual_coef_ @ X[model.support_] == pytest.approx(model.coef_, abs=1e-4)


def test_many_classes_drop_the_same_rows():
    X, _, y = flipped_blobs(4)
    model = TruncatedSVC().fit(X, y)
    plain = HingeSVC().fit(np.delete(X, model.outliers_, 0), np.delete(y, model.outliers_))
    assert model.coef_ == pytest.approx(plain.coef_, abs=1e-4)
    assert model.objective_ == pytest.approx(plain.objective_ + 3 * len(model.outliers_))
    assert model.n_support_.tolist() == np.bincount(y[model.support_]).tolist()


@pytest.mark.parametrize("make", [HingeSVC, TruncatedSVC])
def test_a_warm_start_goes_on_from_the_last_model(make):
    X, _, y = flipped_blobs(4)
    model = make(warm_start=True).fit(X, y)
    start = {"coef_init": model.coef_, "intercept_init": model.intercept_}
    assert make().fit(X, y, **start).objective_ <= model.objective_ * (1 + 1e-14)
    expected = make(C=3).fit(X[:300], y[:300], **start)
    assert np.array_equal(model.set_params(C=3).fit(X[:300], y[:300]).coef_, expected.coef_)
    with pytest.raises(ValueError, match="warm_start needs the 4 features"):
        model.fit(X[:, :2], y)


def test_a_subclass_may_have_arguments_of_its_own():
    class Weak(TruncatedSVC):
        def __init__(self, strength=0.01):
            super().__init__(C=strength)
            self.strength = strength

    assert Weak().fit(*noisy()).objective_ == TruncatedSVC(0.01).fit(*noisy()).objective_


def test_without_an_intercept_it_is_liblinear():
    X, y = noisy()
    ours = HingeSVC(fit_intercept=False).fit(X + 1, y)
    theirs = LinearSVC(loss="hinge", fit_intercept=False, tol=1e-8, max_iter=10**6).fit(X + 1, y)
    assert ours.intercept_ == 0
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_masked_entries_are_never_used(estimator):
    (X, y), model = noisy(60), clone(estimator)
    masked = np.ma.masked_greater(X, 2)
    with pytest.raises(ValueError, match="X has masked entries"):
        model.fit(masked, y)
    with pytest.raises(ValueError, match="y has masked entries"):
        model.fit(X, np.ma.masked_array(y, np.arange(60) == 3))
    with pytest.raises(ValueError, match="X has masked entries"):
        model.fit(np.ma.masked_array(X), y).predict(masked)


@pytest.mark.parametrize("make", [HingeSVC, TruncatedSVC, StreamingSVC])
def test_a_score_that_is_no_number_yields_no_class(make):
    model = make(C=100).fit([[0.1, -0.1], [-0.1, 0.1]], [1, 0])
    with pytest.raises(ValueError, match=r"score of X\[1\] is not finite"):
        model.predict([[0, 0], [1e308, 1e308]])


def test_estimators_that_were_pickled_by_release_0_2_predict_and_go_on():
    X, truth, y = flipped_blobs(3, rows=60)
    stored = Path(__file__).parents[1] / "stored" / "svm" / "estimators-1.pickle"
    for model, scores in pickle.loads(stored.read_bytes()):
        assert model.decision_function(X) == pytest.approx(scores, rel=1e-12, abs=1e-12)
        assert model.get_params().get("init", "hinge") == "hinge"
        if isinstance(model, StreamingSVC):
            assert model.partial_fit(X, y).n_iter_ == 4002
            assert model.score(X, truth) == 1


def test_the_history_of_many_classes_falls_to_the_objective():
    X, _, y = flipped_blobs(3)
    stages = []
    model = TruncatedSVC().fit(X, y, on_stage=stages.append)
    assert {stage.problem for stage in stages} == {0, 1, 2}
    assert (np.diff(model.history_) < 0).all()
    assert model.objective_ == stages[-1].objective
    assert model.history_.tolist() == [stage.objective for stage in stages[::3]]


def test_a_class_that_collapses_is_named():
    X = np.repeat([[-2.0], [0], [2]], [20, 5, 20], axis=0)
    with pytest.warns(UserWarning, match=r"constant for the classes \['mid'\]"):
        TruncatedSVC().fit(X, np.repeat(["low", "mid", "top"], [20, 5, 20]))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 2.5, 3: 0.5}])
def test_weights_equal_repeated_rows_even_when_a_class_vanishes(class_weight):
    X, _, y = flipped_blobs(4, rows=120)
    counts = np.random.default_rng(0).integers(4, size=120) * (y != 1)
    weighted = TruncatedSVC(class_weight=class_weight).fit(X, y, counts)
    repeated = TruncatedSVC(class_weight=class_weight).fit(X.repeat(counts, 0), y.repeat(counts))
    assert weighted.classes_.tolist() == [0, 2, 3]
    assert weighted.decision_function(X) == pytest.approx(repeated.decision_function(X), abs=1e-6)


@pytest.mark.parametrize(
    "names",
    [
        pd.Series(["no", "yes"]),
        pd.Series(["no", "yes"], dtype="category"),
        pd.Series([False, True]),
        pd.Series([-7, 2**40]),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_of_any_type_with_class_weights(names):
    X, y = noisy()
    labels = names[(y > 0).astype(int)]
    model = TruncatedSVC(class_weight={names[1]: 2}).fit(X, labels)
    plain = TruncatedSVC().fit(X, y, np.where(y > 0, 2, 1))
    assert model.predict(X).tolist() == names[(plain.predict(X) > 0).astype(int)].tolist()


def test_a_grid_search_over_a_pipeline_on_a_data_frame_survives_pickling():
    X, truth, y = flipped_blobs(3)
    frame = pd.DataFrame(X, columns=list("abc"))
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), TruncatedSVC())
    grid = {"truncatedsvc__delta": [-0.5, 0], "truncatedsvc__kernel": ["linear", "rbf"]}
    search = pickle.loads(pickle.dumps(GridSearchCV(pipeline, grid, cv=2).fit(frame, y)))
    assert search.score(frame, truth) == 1
    with pytest.raises(ValueError, match="feature names should match"):
        search.best_estimator_[-1].predict(frame[list("cba")])

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

from majorant.svm import HingeSVC, StreamingSVC, TruncatedSVC
from svm_data import PAPER, benchmark_set, flipped_blobs, noisy, peak_bytes


def streamed(X, y, chunk, **options):
    model, classes = StreamingSVC(random_state=0, **options), np.unique(y)
    for start in range(0, len(y), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk], classes)
    return model


def objective(model, X, y, cap):
    losses = np.clip(1 - y * model.decision_function(X), 0, cap)
    return (model.coef_**2).sum() / 2 + model.C * losses.sum()


@pytest.mark.parametrize(("name", "features"), [("a9a", 123), ("ijcnn1", 22)])
def test_it_comes_within_a_point_of_the_batch_model(name, features):
    (X, y), test = benchmark_set(name), benchmark_set(f"{name}.t", features)
    default, paper = (TruncatedSVC(**options).fit(X, y).score(*test) for options in ({}, PAPER))
    assert StreamingSVC(random_state=0).fit(X, y).score(*test) >= default - 0.01
    order = np.random.default_rng(0).permutation(len(y))
    assert streamed(X[order], y[order], 1000).score(*test) >= paper - 0.01
    # ijcnn1 is in the order of time, and two of its features drift.
    assert streamed(X, y, 1000).score(*test) >= paper - {"a9a": 0.01, "ijcnn1": 0.025}[name]


@pytest.mark.parametrize("optimizer", ["adagrad", "adam", "amsgrad"])
@pytest.mark.parametrize("C", [0.01, 1])
def test_it_lowers_the_objective_of_the_batch_model(optimizer, C):
    X, y = noisy(2000)
    plain, batch = HingeSVC(C).fit(X, y), TruncatedSVC(C).fit(X, y)
    model = StreamingSVC(C, optimizer=optimizer, random_state=0).fit(X, y)
    gain = objective(plain, X, y, 2) - batch.objective_
    assert objective(model, X, y, 2) < batch.objective_ + gain / 4


def test_without_truncation_it_nears_the_weighted_plain_svm():
    X, y = noisy(2000)
    weights, options = np.arange(2000) % 3, {"C": 0.002, "class_weight": {1: 2}}
    model = StreamingSVC(delta=-1e9, random_state=0, **options).fit(X + 1, y, weights)
    plain = HingeSVC(**options).fit(X + 1, y, weights)
    assert model.decision_function(X) == pytest.approx(plain.decision_function(X), abs=0.1)


def test_many_classes_at_any_scale_from_chunks_that_lack_some():
    X, truth, y = flipped_blobs(4, rows=4000)
    X = X * [1, 1e4, 10, 1e7]
    assert streamed(X, y, 10, warmup=50).score(X, truth) > 0.99


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [100, [1.7e9, 0, 0, 0, 0, -5]])
@pytest.mark.parametrize("chunk", [1, 500])
def test_an_offset_changes_no_score(form, offset, chunk):
    X, y = noisy(1000)
    plain, moved = streamed(X, y, chunk), streamed(form(X + offset), y, chunk)
    assert moved.decision_function(X + offset) == pytest.approx(
        plain.decision_function(X), abs=0.05
    )
    assert plain.score(X, y) > HingeSVC().fit(X, y).score(X, y) - 0.02


def test_threads_lose_no_step():
    (X, y), model = noisy(320), StreamingSVC()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: model.partial_fit(X, y, [-1, 1]).predict(X), range(200)))
    assert model.n_iter_ == 2000


def test_a_call_allocates_nothing_as_wide_as_the_model():
    X = sparse.random_array((64, 10**6), density=1e-5, format="csr", rng=0)
    model = StreamingSVC().partial_fit(X, y := np.arange(64) % 2, [0, 1])
    assert peak_bytes(lambda: model.partial_fit(X, y)) < 10**5


def test_a_copy_trains_alone():
    X, y = noisy()
    model = streamed(X, y, 100)
    before = model.coef_.copy()
    assert copy.copy(model).partial_fit(X, y).n_iter_ > model.n_iter_
    assert np.array_equal(model.coef_, before)


def test_sparse_rows_give_the_same_model():
    X, y = noisy()
    X = X * (X > 0)
    found = streamed(sparse.csr_array(X), y, 50, warmup=3).coef_
    assert found == pytest.approx(streamed(X, y, 50, warmup=3).coef_)


def test_memory_does_not_grow_with_the_rows():
    X, y = noisy(500)
    model = streamed(X, y, 500)

    def feed(chunks):
        for _ in range(chunks):
            model.partial_fit(X, y)

    size, peak = len(pickle.dumps(model)), peak_bytes(lambda: feed(5))
    assert peak_bytes(lambda: feed(50)) < 1.5 * peak
    assert len(pickle.dumps(model)) < size + 10


def test_a_pickled_model_goes_on_as_the_original_does():
    X, y = noisy()
    model = streamed(X, y, 100, optimizer="adam")
    loaded = pickle.loads(pickle.dumps(model))
    assert np.array_equal(loaded.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"y": [1, 1, 5]}, r"labels \[5\]"),
        ({}, {"classes": [0, 1, 2]}, "but it was"),
        ({}, {"X": np.ones((3, 2))}, "has 2 features"),
        ({}, {"X": [[0], [np.nan], [1]]}, "NaN"),
        ({"class_weight": "balanced"}, {}, "cannot balance"),
        ({"optimizer": "newton"}, {}, "optimizer must be"),
        ({"optimizer": "adam"}, {}, "began with optimizer='adagrad'"),
        ({"batch_size": 0}, {}, "batch_size must be"),
    ],
)
def test_a_refused_batch_changes_nothing(options, arguments, message):
    good = {"X": [[0], [1], [2]], "y": [0, 1, 1], "classes": [0, 1]}
    model = StreamingSVC().partial_fit(**good).set_params(**options)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(**good | arguments)
    assert pickle.dumps(model) == before


def test_the_first_batch_needs_the_classes():
    with pytest.raises(ValueError, match="needs classes"):
        StreamingSVC().partial_fit([[0], [1]], [0, 1])


def test_a_batch_without_weight_takes_no_step():
    model = StreamingSVC().partial_fit([[0], [1]], [0, 1], [0, 1], sample_weight=[0, 0])
    assert (model.n_iter_, model.coef_.item()) == (0, 0)

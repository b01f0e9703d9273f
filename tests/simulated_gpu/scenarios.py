"""Tests of the CuPy paths on the stand-in. `test_gpu_simulated.py` runs them in a process apart."""

import copy
import math

import cupy
import numpy as np
import pytest
from cupyx.scipy.sparse import csr_matrix
from hypothesis import HealthCheck, Phase, given, seed, settings
from scipy import sparse
from sklearn.datasets import make_classification

import majorant as mj
from majorant._arrays import decomposed
from majorant.optim import gpu_kernels
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import all_laws
from majorant_verify.subjects import backend
from majorant_verify.verifying import units
from majorant_verify.verifying.judge import evaluate, judge
from majorant_verify.verifying.search import Profile

CHUNK = gpu_kernels.CHUNK
QUIET = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
QUIET["phases"] = [Phase.generate]
ADAM = {"betas": [0.9, 0.99], "eps": 1e-3, "weight_decay": 0.1}


@pytest.fixture(autouse=True)
def small_svms_stay_on_the_device(monkeypatch):
    monkeypatch.setattr("majorant.svm.device.FEWEST_ENTRIES", 0)


@pytest.fixture(autouse=True)
def the_large_tensor_has_a_few_chunks(monkeypatch):
    monkeypatch.setattr("majorant_verify.laws.optim.checks.LARGE", 3 * CHUNK + 1)


@pytest.fixture
def on_cupy():
    backend.use("cupy")
    yield
    backend.use("numpy")


@pytest.mark.usefixtures("on_cupy")
@pytest.mark.parametrize(
    ("optimizer", "options", "dtype"),
    [
        ("amsgrad", ADAM, np.float32),
        ("adamw", ADAM, np.float64),
        ("rmsprop", {"alpha": 0.5, "eps": 1e-3, "weight_decay": 0.0}, np.float32),
        ("sgd", {"momentum": 0.5, "weight_decay": 0.0}, np.float64),
    ],
)
def test_threads_follow_the_reference_across_chunks(optimizer, options, dtype):
    sizes = [CHUNK - 1, 0, CHUNK, 3, 0, 6 * CHUNK + 1, 5]
    layouts = ["c", "c", "offset", "c", "c", "c", "strided"]
    tensors = [{"shape": [n], "param": p, "grad": "c"} for n, p in zip(sizes, layouts, strict=True)]
    gradients = np.random.default_rng(0).standard_normal((2, 4)).astype(dtype)
    case = {"optimizer": optimizer, "options": options, "tensors": tensors, "steps": 2}
    case |= {"start": gradients[1], "gradients": gradients, "rates": np.array([0.5])}
    case |= {"track": True, "check_finite": True}
    cupy.traffic.clear()
    outcome = evaluate(all_laws()["step.reference"], case, Arithmetic.PRECISE)
    assert (outcome.status, outcome.nontrivial, outcome.failure) == ("holds", True, None)
    assert cupy.traffic["launches"] >= 4


def ones(*sizes, dtype=np.float32):
    return [cupy.ones(size, dtype) for size in sizes]


def test_an_unchecked_step_is_one_launch_and_never_waits():
    optimizer = mj.AMSGrad(ones(5, 9000, 1), track=True, check_finite=False)
    cupy.traffic.clear()
    for _ in range(3):
        optimizer.step(ones(5, 9000, 1))
    assert cupy.traffic == {"launches": 3}
    assert optimizer.variation == pytest.approx(1)


def test_two_dtypes_share_one_maximum_and_resume_exactly():
    arrays = [np.float32([1, 2, 3]), np.array([5.0, 1])]
    host = mj.AdamW(copy.deepcopy(arrays), record=True)
    first, second = (mj.AdamW(list(map(cupy.asarray, arrays)), record=True) for _ in range(2))
    for scale in (1, 3):
        host.step([scale * array for array in arrays])
        second.load_state_dict(first.state_dict())
        for target, source in zip(second.params, first.params, strict=True):
            target[...] = source
        for optimizer in (first, second):
            optimizer.step([cupy.asarray(scale * array) for array in arrays])
    for key, value in host.state_dict().items():
        np.testing.assert_allclose(cupy.asnumpy(first.state_dict()[key]), value, rtol=1e-14)
        assert (
            cupy.asnumpy(first.state_dict()[key]) == cupy.asnumpy(second.state_dict()[key])
        ).all()


@pytest.mark.parametrize("preset", [mj.AMSGrad, mj.Shampoo])
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_gradient_changes_nothing(preset, bad, message):
    optimizer, grads = preset(ones(3, 7), track=True), ones(3, 7)
    optimizer.step(grads)

    def everything():
        return [cupy.asnumpy(x) for x in [*optimizer.params, *optimizer.state_dict().values()]]

    before, grads[1][6] = everything(), bad
    with pytest.raises(FloatingPointError, match=rf"grads\[1\] contains {message}"):
        optimizer.step(grads)
    np.testing.assert_equal(everything(), before)


def test_an_overflow_is_refused():
    optimizer = mj.AMSGrad(ones(3, 7), track=True)
    with pytest.raises(FloatingPointError, match=r"grads\[1\].*overflow"):
        optimizer.step([*ones(3), 1e30 * ones(7)[0]])


@pytest.mark.parametrize("preset", [mj.AMSGrad, mj.FullAdaGrad])
def test_host_and_device_arrays_do_not_mix(preset):
    host = np.ones(2, np.float32)
    with pytest.raises(TypeError, match=r"params\[1\] is on the host, but params\[0\] is on GPU 0"):
        preset([*ones(2), host], track=True)
    with pytest.raises(TypeError, match=r"grads\[0\] is on the host"):
        preset(ones(2), track=True).step(host)
    with pytest.raises(TypeError, match=r"grads\[0\] is on GPU 0"):
        preset(host).step(ones(2))


@pytest.mark.parametrize("domain", [None, mj.Ball(0.1), mj.Box(-0.01, 0.01)])
@pytest.mark.parametrize("preset", [mj.AMSGrad, mj.FullRMSProp, mj.Shampoo])
def test_a_run_equals_the_hosts(preset, domain):
    start, options = np.zeros((3, 3), np.float32), {"monotone": True, "record": True}
    host, device = (
        mj.LastIterate(preset, theta, np.ones(5), domain=domain, **options)
        for theta in (start, cupy.asarray(start))
    )
    for grad in np.random.default_rng(0).standard_normal((5, 3, 3), np.float32):
        host.step(grad)
        device.step(cupy.asarray(grad))
    np.testing.assert_allclose(device.params[0].get(), start, atol=1e-6)
    np.testing.assert_allclose(device.run.q, host.run.q, rtol=1e-6)


SUBNORMAL = np.float32([[1e-39, -2e-39, 5e-40], [3e-39, 1e-39, 0], [2e-39, 4e-39, -1e-39]])


@pytest.mark.parametrize("diagonal", [True, False])
@pytest.mark.parametrize(
    ("function", "stream"),
    [(mj.envelope, mj.EnvelopeStream), (mj.positive_variation, mj.VariationStream)],
)
def test_a_sequence_keeps_subnormal_numbers(function, stream, diagonal):
    H = abs(SUBNORMAL) if diagonal else abs(SUBNORMAL)[:, None] * np.eye(3, dtype=np.float32)
    expected, streamed = function(H, diagonal), stream(diagonal)
    found = function(cupy.asarray(H), diagonal).get()
    np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)
    *_, last = map(streamed.update, cupy.asarray(H))
    np.testing.assert_allclose(last.get(), expected[-1] if expected.ndim else expected, rtol=1e-5)


@pytest.mark.parametrize("domain", [None, mj.Ball(3e-39), mj.Box(-2.5e-39, 1.5e-39)])
@pytest.mark.parametrize("preset", [mj.AMSGrad, mj.FullRMSProp])
def test_a_run_keeps_subnormal_numbers(preset, domain):
    start, options = SUBNORMAL[0].copy(), {"eps": 1.0, "monotone": True, "record": True}
    host, device = (
        mj.LastIterate(preset, theta, np.ones(4), domain=domain, **options)
        for theta in (start, cupy.asarray(start))
    )
    for grad in SUBNORMAL:
        host.step(grad)
        device.step(cupy.asarray(grad))
    np.testing.assert_allclose(device.params[0].get(), start, rtol=1e-4)


@pytest.mark.parametrize("routine", [np.linalg.eigh, np.linalg.eigvalsh])
@pytest.mark.parametrize("shape", [(3, 4, 4), (2, 1, 40, 40)])
def test_a_batch_is_decomposed_as_on_the_host(routine, shape):
    matrices = np.random.default_rng(0).standard_normal(shape)
    found, expected = decomposed(routine, cupy.asarray(matrices)), routine(matrices)
    for part, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(part.get(), wanted)


@pytest.mark.usefixtures("on_cupy")
@pytest.mark.parametrize("law", all_laws().values(), ids=all_laws())
def test_law(law):
    cupy.traffic.clear()
    outcomes = [judge(law, case) for search in law.searches for case in some_cases(search)]
    allowed = {"statement"} if law.false else set()
    assert {outcome.failure.cause for outcome in outcomes if outcome.failure} <= allowed
    assert bool(cupy.traffic["waits"]) != law.host_only


def some_cases(search):
    cases = []

    @seed(0)
    @settings(max_examples=1 + math.ceil(4 * search.share), **QUIET)
    @given(search.strategy)
    def collect(case):
        cases.append(case)

    collect()
    return cases[1:] or cases  # The first is the simplest.


@pytest.mark.usefixtures("on_cupy")
def test_a_law_that_sends_nothing_to_the_device_does_not_pass(monkeypatch, tmp_path):
    monkeypatch.setattr(units, "_prepare", lambda _: None)
    unit = units.Unit("svm.streaming", Profile(4, 4), "0", None, "cupy")
    assert units.work(unit, str(tmp_path)).obstacle is None
    monkeypatch.setattr("majorant_verify.laws.svm.streaming.on_backend", lambda target: target)
    batch = units.work(unit, str(tmp_path))
    assert batch.obstacle == ("undecided", "it sent nothing to the device")


@pytest.mark.parametrize("layout", [cupy.asarray, lambda X: csr_matrix(sparse.csr_matrix(X))])
@pytest.mark.parametrize(
    "model",
    [mj.svm.HingeSVC(), mj.svm.TruncatedSVC(), mj.svm.StreamingSVC(epochs=1, random_state=0)],
    ids=repr,
)
@pytest.mark.parametrize(("rows", "features", "classes"), [(1500, 8, 2), (60, 200, 3)])
def test_svm_equals_the_hosts(model, layout, rows, features, classes):
    X, y = make_classification(rows, features, n_informative=4, n_classes=classes, random_state=0)
    X[:, 0] += 1e4
    expected = copy.deepcopy(model).fit(X, y)
    model.fit(layout(X), cupy.asarray(y))
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-3)
    assert (model.predict(layout(X)).get() == expected.predict(X)).mean() > 0.995
    assert model.score(layout(X), cupy.asarray(y)) == pytest.approx(expected.score(X, y), abs=0.01)


def test_the_svm_leaves_the_rows_on_the_device():
    X, y = make_classification(110_000, 20, random_state=0)
    cupy.traffic.clear()
    mj.svm.HingeSVC().fit(cupy.asarray(X), y)
    assert cupy.traffic["downloaded"] < X.size / 4


def test_a_small_svm_is_fitted_on_the_host(monkeypatch):
    monkeypatch.setattr("majorant.svm.device.FEWEST_ENTRIES", 10_000)
    X, y = make_classification(400, 20, random_state=0)
    cupy.traffic.clear()
    model = mj.svm.TruncatedSVC().fit(cupy.asarray(X), cupy.asarray(y))
    assert cupy.traffic["waits"] < 5
    assert (model.coef_ == mj.svm.TruncatedSVC().fit(X, y).coef_).all()


def test_streaming_fetches_its_rows_once():
    X, y = make_classification(3000, 20, random_state=0)
    model, expected = (mj.svm.StreamingSVC(epochs=1, random_state=0) for _ in range(2))
    cupy.traffic.clear()
    model.fit(cupy.asarray(X), y)
    assert cupy.traffic["waits"] < model.n_iter_ / 4
    np.testing.assert_allclose(model.coef_, expected.fit(X, y).coef_)


def test_what_the_svm_refuses():
    X, y = cupy.asarray(np.eye(2)), [0, 1]
    with pytest.raises(ValueError, match="kernel='linear'"):
        mj.svm.TruncatedSVC(kernel="rbf").fit(X, y)
    with pytest.raises(ValueError, match="NaN"):
        mj.svm.HingeSVC().fit(X * np.nan, y)
    with pytest.raises(ValueError, match="inconsistent"):
        mj.svm.HingeSVC().fit(X, [0, 1, 1])
    with pytest.raises(ValueError, match="features"):
        mj.svm.HingeSVC().fit(X, y).predict(X[:, :1])


@pytest.mark.usefixtures("on_cupy")
def test_the_law_past_32_bits_is_skipped_without_the_memory(monkeypatch, tmp_path):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(units, "_prepare", lambda _: None)
    monkeypatch.setattr("majorant_verify.checking.runs._READ_WHOLE", CHUNK)
    monkeypatch.setattr(mj.Adam, "step", refuse)
    unit = units.Unit("check.large", Profile(4, 4), "0", None, "cupy")
    assert units.work(unit, str(tmp_path)).obstacle[0] == "skipped"

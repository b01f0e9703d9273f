"""Prediction, streaming, projections, starting up, and the commands from end to end."""

import lzma
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize
from sklearn.linear_model import SGDClassifier
from sklearn.svm import LinearSVC

import majorant as mj
import svm_sets
from majorant.svm import HingeSVC, StreamingSVC
from test_svm import load

pytestmark = pytest.mark.filterwarnings("ignore:Liblinear failed to converge")

SCRIPTS = Path(sys.executable).parent
FIRST_CALLS = {
    "import": "import majorant",
    "import and the first Adam step": "import majorant as mj, numpy as np; x = np.ones(9, 'f4'); "
    "mj.Adam(x).step(x + 0); assert (x < 1).all()",
    "import and the first HingeSVC fit": "from majorant.svm import HingeSVC; "
    "assert HingeSVC().fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[3]]) == 1",
}
LIBLINEAR_FROM_A_FILE = """
import sys
from liblinear.liblinearutil import svm_read_problem
from svm_peers import HINGE, truncated
y, X = svm_read_problem(sys.argv[1], return_scipy=True)
truncated(HINGE["LIBLINEAR"], X, 2.0 * (y == y.max()) - 1)[0].tofile(sys.argv[2])
"""


def run(*command, **environment):
    folder = Path(__file__).parent
    subprocess.run(
        command, check=True, capture_output=True, cwd=folder, env=os.environ | environment
    )


@pytest.mark.benchmark(max_time=0.2)
@pytest.mark.parametrize("name", ["majorant", "LinearSVC"])
@pytest.mark.parametrize("rows", [1, None])
@pytest.mark.parametrize("data", ["dense, 20,000 × 50", "rcv1-subset"])
def test_predict(data, rows, name, measure):
    X, y = load(data)
    model = (HingeSVC() if name == "majorant" else LinearSVC()).fit(X, y)
    assert model.score(X, y) > 0.8
    measure(
        f"predict, {data}, {'one row' if rows else 'all rows'}",
        name,
        partial(model.predict, X[:rows]),
    )


@pytest.mark.parametrize("name", ["majorant", "SGDClassifier"])
@pytest.mark.parametrize("data", ["a9a", "rcv1-subset", "dense, 20,000 × 50"])
@pytest.mark.parametrize("size", [100, 1000])
def test_partial_fit(size, data, name, measure):
    X, y = load(data)
    chunks = [
        (X[start : start + size], y[start : start + size]) for start in range(0, len(y), size)
    ]

    def one_pass():
        model = StreamingSVC(random_state=0) if name == "majorant" else SGDClassifier(average=True)
        for chunk in chunks:
            model.partial_fit(*chunk, classes=[-1.0, 1.0])
        return model

    assert one_pass().score(X, y) > 0.8
    least = 2 if name == "majorant" else None
    measure(f"partial_fit, {data}, a pass in chunks of {size:,}", name, one_pass, least, rounds=5)


@pytest.mark.benchmark(max_time=0.3)
@pytest.mark.parametrize("name", ["majorant", "SciPy"])
@pytest.mark.parametrize("size", [100, 1_000_000])
def test_projection_on_a_ball(size, name, measure):
    random = np.random.default_rng(0)
    x, H = random.standard_normal(size), random.lognormal(size=size)

    def with_scipy():
        def point(shift):
            return x * H / (H + shift)

        largest = H.max() * np.linalg.norm(x)
        return point(optimize.brentq(lambda shift: np.linalg.norm(point(shift)) - 1, 0, largest))

    project = with_scipy if name == "SciPy" else partial(mj.Ball(1).project, x, H, diagonal=True)
    assert np.allclose(project(), with_scipy())
    measure(f"projection on a ball, diagonal H, {size:,} elements", name, project)


@pytest.mark.benchmark(max_time=0.3)
@pytest.mark.parametrize("name", ["majorant", "SciPy"])
def test_projection_on_a_box(name, measure):
    random = np.random.default_rng(0)
    x, A = 2 * random.standard_normal(200), random.standard_normal((400, 200))
    H = A.T @ A

    def with_scipy():
        factor = np.linalg.cholesky(H).T
        return optimize.lsq_linear(factor, factor @ x, (-1, 1), "bvls", tol=1e-14).x

    project = with_scipy if name == "SciPy" else partial(mj.Box(-1, 1).project, x, H)
    assert np.allclose(project(), with_scipy())
    measure("projection on a box, dense H, 200 elements", name, project)


@pytest.mark.parametrize("work", FIRST_CALLS)
def test_starting_up(work, measure):
    start = partial(run, sys.executable, "-c", FIRST_CALLS[work])
    start()
    measure(
        work, "majorant", start, seconds=0.5 if work == "import" else None, rounds=5, memory=False
    )


@pytest.mark.parametrize("work", list(FIRST_CALLS)[1:])
def test_starting_with_a_cold_cache(work, tmp_path, measure):
    start = partial(run, sys.executable, "-c", FIRST_CALLS[work], NUMBA_CACHE_DIR=str(tmp_path))
    measure(work, "majorant, cold cache", start, rounds=1, memory=False)


@pytest.mark.parametrize("name", ["majorant", "LIBLINEAR in Python"])
@pytest.mark.parametrize("data", ["a9a", "rcv1-subset"])
def test_from_file_to_model(data, name, tmp_path, measure):
    load(data)
    file, model = tmp_path / data, tmp_path / "model"
    file.write_bytes(lzma.decompress((svm_sets.FOLDER / f"{data}.xz").read_bytes()))
    ours, theirs = (
        (SCRIPTS / "majorant-svm", "train"),
        (sys.executable, "-c", LIBLINEAR_FROM_A_FILE),
    )
    train = partial(run, *(ours if name == "majorant" else theirs), file, model)
    train()
    assert model.stat().st_size
    least = 1 if name == "majorant" else None
    measure(f"majorant-svm train, {data}", name, train, least, rounds=3, memory=False)


@pytest.mark.parametrize(
    ("arguments", "seconds"),
    [
        ("check majorant:Adam --spec adam", 30),
        ("verify --profile quick", 45),
        ("verify --profile release", 240),
    ],
)
def test_the_harness(arguments, seconds, tmp_path, measure):
    command = partial(run, SCRIPTS / "majorant", *arguments.split(), "--out", tmp_path)
    if "release" not in arguments:  # It finds the cache that the quick run has warmed.
        command()
    measure(f"majorant {arguments}", "majorant", command, seconds=seconds, rounds=1, memory=False)

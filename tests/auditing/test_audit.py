import json
from functools import partial

import numpy as np
import optax
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import majorant as mj
import majorant_verify
from majorant_verify.auditing import comparing
from majorant_verify.auditing.growth import growth_of
from majorant_verify.auditing.problem import PENALTY, Regression
from majorant_verify.auditing.training import Course
from majorant_verify.commands.app import app
from majorant_verify.verifying.realdata import default_dataset
from zoo import plain

audit = partial(majorant_verify.audit, steps=100, runs=2, seed=0)


def rule(update):
    """A NumPy subject that subtracts `update(theta, g)` times its rate, and takes no schedule."""

    class Subject:
        def __init__(self, params, lr=0.01):
            self.params, self.lr = params, lr

        def step(self, grads):
            for param, grad in zip(self.params, grads, strict=True):
                param -= self.lr * update(param, grad)

    return Subject


def verdicts(result):
    return {row.name: row.reason or row.verdict for row in result.bounds}


def command(*arguments):
    return CliRunner().invoke(app, ["audit", "--steps=40", "--runs=2", *map(str, arguments)])


def test_the_optimum_is_that_of_another_solver():
    data = default_dataset()
    problem, X = Regression(data, 30), data.X.toarray()
    X = np.column_stack([X / X.max(axis=0), np.ones(len(X))])
    settings = {"fit_intercept": False, "solver": "newton-cholesky", "tol": 1e-12}
    model = LogisticRegression(alpha=PENALTY * len(X), **settings).fit(X, data.y)
    assert abs(problem.least_loss - problem.losses(model.coef_)[0]) <= problem.accuracy < 1e-12


@pytest.mark.parametrize(
    ("theirs", "ours", "options"),
    [
        (torch.optim.Adam, mj.Adam, {}),
        (lambda params, lr: torch.optim.Adam(params, lr), mj.Adam, {}),
        (torch.optim.SGD, mj.SGD, {"momentum": 0.9}),
        (optax.amsgrad, mj.AMSGrad, {}),
        (plain.RMSProp, mj.RMSProp, {}),
        (plain.AdaGrad, mj.AdaGrad, {}),
    ],
)
def test_what_is_recovered_from_a_black_box_equals_the_librarys_record(theirs, ours, options):
    found, known = (audit(subject, lr=0.02, options=options) for subject in (theirs, ours))
    assert found.ok
    assert_allclose(found.history, known.history, rtol=1e-7)
    assert verdicts(found) == verdicts(known)
    bounds = [[row.bound.value for row in result.bounds if row.bound] for result in (found, known)]
    assert_allclose(*bounds, rtol=1e-7)
    assert_allclose(found.schedule.losses.last, known.schedule.losses.last, rtol=1e-5)


def test_a_built_transformation_is_audited_at_its_own_rate_and_momentum():
    found, known = audit(optax.sgd(0.02, 0.5)), audit(mj.SGD, lr=0.02, options={"momentum": 0.5})
    assert_allclose(found.history, known.history, rtol=1e-7)


def test_each_bound_holds_or_names_the_hypothesis_that_fails():
    dense, forgetful, momentum = (verdicts(audit(x)) for x in (mj.FullAdaGrad, mj.RMSProp, mj.Adam))
    assert list(dense.values()) == ["holds"] * 6 + ["it is for methods with momentum"]
    assert list(forgetful.values())[:6] == ["holds", "it needs an H_t that never falls"] * 3
    assert list(momentum.values()) == ["it does not cover momentum"] * 6 + ["holds"]
    assert "no bound on the loss applies" in audit(mj.AdamW).answer
    small, large = (verdicts(audit(mj.SGD, options={"domain": mj.Ball(r)})) for r in (1, 100))
    assert set(small.values()) == {"it needs the optimum to lie in the domain"}
    assert large["average.expected with Λ_T"] == "holds"
    assert large["last.implicit with Λ_T"] == "it does not cover a projection of θ"


def test_the_last_iterate_takes_its_radius_from_psi():
    """Rates 3/4, 1/2, 1/4 have unit weights, so ψ = 1, −3, −2, −2 while θ stays within 2."""
    gradients, rates = np.array([[4.0], [-1], [0], [0]]), np.array([0.75, 0.5, 0.25, 0])
    theta = 1 - np.cumsum(np.append(0, rates * gradients[:, 0]))[:, None]
    run = mj.bounds.Run(rates, gradients[:, 0] ** 2, variation=1.0)
    average, _, implicit, *_ = comparing.promised(run, Course(theta, gradients), np.zeros(1))
    assert (average, implicit) == pytest.approx(((4 + 9.25) / 3, (9 + 17) / 8))


def test_a_gap_clearly_above_its_bound_is_a_violation():
    gaps = [comparing.Gaps(None, None, mean, last) for mean, last in [(2.0, 0.5), (2.01, 1.6)]]
    rows = comparing.compared(gaps, [[1.0] * len(comparing.THEOREMS)] * 2)
    assert {(row.iterate, row.verdict) for row in rows} == {("mean", "violated"), ("last", "holds")}


@pytest.mark.parametrize(
    ("subject", "options", "reason"),
    [
        (rule(lambda theta, g: np.sign(g)), {}, "sign method"),
        (rule(lambda theta, g: g / np.linalg.norm(g)), {}, "not elementwise"),
        (rule(lambda theta, g: g + 1e-4 * theta), {}, "depend on θ"),
        (rule(lambda theta, g: g * np.random.default_rng().random()), {}, "random"),
        (rule(lambda theta, g: np.maximum(g, 0)), {}, "direction is unknown"),
        (rule(lambda theta, g: -g), {}, "goes against"),
        (torch.optim.AdamW, {}, "set weight_decay=0"),
        (torch.optim.SGD, {"momentum": 0.9, "nesterov": True}, "direction is unknown"),
    ],
)
def test_a_subject_with_no_diagonal_h_gets_its_loss_and_no_other_number(subject, options, reason):
    result = audit(subject, options=options)
    assert reason in result.answer
    assert (result.ok, result.growth, result.bounds, result.schedule) == (False, None, [], None)
    assert result.losses.last.value > 0


def test_a_subject_that_diverges_or_takes_no_schedule_is_told_so():
    assert "it diverged: at step" in audit(plain.SGD, lr=1e5).answer
    result = audit(rule(lambda theta, g: g))
    assert result.ok
    assert "TypeError" in result.schedule.untried


def test_wide_sparse_data_keeps_its_commonest_features_and_shows_all_of_h(tmp_path):
    X = sparse.random(200, 3000, density=0.004, random_state=0, format="csr")
    dump_svmlight_file(X, np.arange(200) % 2, str(tmp_path / "wide"))
    found, known = (audit(x, tmp_path / "wide", features=80) for x in (plain.RMSProp, mj.RMSProp))
    assert "200 rows × 80 of" in str(found)
    assert_allclose(found.history, known.history, rtol=1e-6)


@pytest.mark.parametrize(
    ("rises", "kind", "power"),
    [
        (lambda t: np.where(t == 1, 1e5, 1), "linear", 1),
        (lambda t: t**-0.5, "sublinear", 0.5),
        (lambda t: (t == 1) + 0.01 * (t % 700 == 0), "flat", None),
        (lambda t: 1.0 * (t % 700 == 1), "unclear", None),
    ],
)
def test_growth_is_judged_by_the_late_rises(rises, kind, power):
    noise = np.random.default_rng(0).exponential(size=(5, 4000))
    growth = growth_of(np.cumsum(noise * rises(np.arange(1, 4001)), axis=1))
    assert growth.kind == kind
    assert growth.late_exponent.low < power < growth.late_exponent.high if power else True
    assert (growth.late_exponent is None) == (power is None)


def test_adams_slow_start_is_not_taken_for_sublinear_growth():
    result = audit(mj.Adam, steps=400)
    assert growth_of(result.history.variation).kind == "sublinear"
    assert result.growth.kind == "unclear"
    result.decay = 0.0
    assert "may not last" in result.answer


@pytest.mark.parametrize(
    ("subject", "lr", "rtol"),
    [
        (plain.SGD, 1e-8, 1e-6),
        # Two roundings to float32 really do move each of the 31 elements of H, once each way.
        (rule(lambda theta, g: g.astype(np.float32)), 0.1, 31 * 2 * np.finfo(np.float32).eps),
    ],
)
def test_rounding_in_the_recovery_is_not_taken_for_growth(subject, lr, rtol):
    result = audit(subject, lr=lr, steps=400)
    assert result.growth.kind == "flat"
    assert_allclose(result.history.variation, 1, rtol=rtol)


def test_the_intervals_cover_the_true_exponent_95_times_in_100():
    sums = np.cumsum(np.random.default_rng(0).exponential(size=(400, 5, 400)), axis=-1)
    covered = [[e.low < 1 < e.high for e in growth_of(runs)[:2]] for runs in sums]
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


def test_the_command_writes_its_files_and_a_schedule_that_can_be_used(tmp_path):
    result = command("majorant:AdaGrad", "--lr=0.3", "--seed=1", "--out", tmp_path)
    assert result.exit_code == 0
    assert "does not prove divergence" in result.stdout
    saved = json.loads((tmp_path / "audit.json").read_text("utf-8"))
    again = audit(mj.AdaGrad, lr=0.3, steps=40, seed=1)
    assert (saved["format"], saved["growth"]["exponent"]) == (1, again.growth.exponent._asdict())
    assert np.array_equal(np.loadtxt(tmp_path / "schedule.txt"), again.schedule.rates)
    assert (tmp_path / "audit.html").read_text("utf-8").count('src="data:') == 5


class Raising:
    def __init__(self, params, note=""):
        raise RuntimeError(f"no\n{note}")


def test_an_exception_is_one_line_and_stays_text(tmp_path):
    command("majorant:AdaGrad", "--lr=0.3", "--seed=1", "--out", tmp_path)
    assert (tmp_path / "schedule.txt").exists()
    result = command("test_audit:Raising", "--set", "note=<b>x_1", "--out", tmp_path)
    assert result.exit_code == 1
    assert "it raised when it was built: RuntimeError: no <b>x_1" in result.stdout
    page = (tmp_path / "audit.html").read_text("utf-8")
    assert "<b>" not in page
    assert page.count("&lt;b&gt;x_1") == 2
    assert not (tmp_path / "schedule.txt").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--lr=0"], "lr must be a positive number"),
        (["--runs=1"], "runs must be"),
        (["--steps=1000000000"], "steps can be at most"),
        (["--set", "nope=1"], "nope"),
        (["--data", "missing"], "missing"),
        (["--out", "file/folder"], "cannot write"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    result = command("test_audit:plain.SGD", *arguments)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, cause in line) == (2, True)
    assert list(tmp_path.iterdir()) == [tmp_path / "file"]

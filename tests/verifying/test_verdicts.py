"""How cases and laws are judged, shown on made-up laws."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import strategies as st

import majorant as mj
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Comparison, Law, NotApplicable, Search, Undecided, all_laws
from majorant_verify.reporting.report import Entry, Report
from majorant_verify.results import Result, Verdict
from majorant_verify.verifying import search
from majorant_verify.verifying.judge import evaluate, judge
from majorant_verify.verifying.realdata import default_dataset

NUMBERS = st.fixed_dictionaries({"x": st.integers(1, 10**6)})


def made_up(sides, id="made.up", strategy=NUMBERS, **details):
    return Law(id, "", sides, (Search(strategy),), **details)


def check(law, data=None):
    return search.check_law(law, search.Profile(200, 200), 0, data)


def doubling(library, bound):
    """The law 2x ≤ bound·x, where the library computes the left side."""

    def sides(arithmetic, x):
        doubled = arithmetic.observe("2x", lambda: library(x), arithmetic.given(x) * 2)
        yield Comparison("2x ≤ bound", doubled, "≤", arithmetic.given(x) * bound, ranked=True)

    return sides


def test_a_true_law_holds_on_distinct_cases_and_reports_its_tightness():
    result = check(made_up(doubling(lambda x: 2 * x, 4), steered=True))
    assert (result.verdict, result.tightness) == (Verdict.HOLDS, 0.5)
    assert result.cases >= 200


@pytest.mark.parametrize(
    ("library", "bound", "cause", "smallest"),
    [
        (lambda x: 2 * x + (x > 100), 2, "implementation", 101),
        (lambda x: 2 * x, 1, "statement", 1),
        (lambda x: np.nan, 2, "library", 1),
        (lambda x: [x, x], 2, "library", 1),
        (lambda x: 2 * x // (x < 50), 2, "harness", 50),
        (lambda x: 2 * x * len(mj.schedules.linear_decay(9 - x, 1)), 2, "library", 10),
    ],
)
def test_a_violation_is_shrunk_and_put_down_to_its_cause(library, bound, cause, smallest):
    result = check(made_up(doubling(library, bound)))
    assert result.verdict is Verdict.VIOLATED
    assert (result.found.failure.cause, result.found.case) == (cause, {"x": smallest})


def test_a_failure_that_50_digits_do_not_confirm_is_rounding():
    def sides(arithmetic, x):
        one = arithmetic.given(1)
        yield Comparison("", ((one + x).exact() - x).exact(), "=", one)

    outcome = judge(made_up(sides), {"x": 1e20})
    assert (outcome.status, outcome.cleared) == ("holds", True)


@pytest.mark.parametrize(
    ("library", "bound", "verdict"),
    [
        (lambda x: 2 * x, 1, Verdict.REFUTED),
        (lambda x: 2 * x, 3, Verdict.UNDECIDED),
        (lambda x: 4 * x, 3, Verdict.VIOLATED),
        (lambda x: x // 0, 1, Verdict.VIOLATED),
    ],
)
def test_only_the_oracles_can_refute_a_false_claim(library, bound, verdict):
    assert check(made_up(doubling(library, bound), "false.claim")).verdict is verdict


def test_a_fault_that_shows_only_once_is_still_reported():
    calls = iter(range(10**6))
    result = check(made_up(doubling(lambda x: 2 * x + (next(calls) == 30), 2)))
    assert (result.verdict, result.found.failure.cause) == (Verdict.VIOLATED, "unsteady")


@pytest.mark.parametrize(("count", "verdict"), [(2, Verdict.HOLDS), (3, Verdict.UNDECIDED)])
def test_a_law_may_leave_one_case_in_a_hundred_undecided(count, verdict):
    calls = iter(range(10**6))

    def sides(arithmetic, x):
        if next(calls) < count:
            raise Undecided("no luck")
        yield Comparison("", arithmetic.given(x), "=", arithmetic.given(x))

    result = check(made_up(sides))
    assert (result.verdict, result.undecided) == (verdict, count)


def related(relation, factor):
    def sides(arithmetic, x):
        x = arithmetic.given(x)
        yield Comparison("", x, relation, x * factor, ranked=True)

    return judge(made_up(sides), {"x": 3})


@pytest.mark.parametrize(
    ("spellings", "holding"), [("≤ <=", [1, 2]), ("≥ >=", [0.5, 1]), ("= ==", [1])]
)
def test_a_relation_means_what_it_says(spellings, holding):
    for relation in spellings.split():
        outcomes = {factor: related(relation, factor) for factor in (0.5, 1, 2)}
        assert [factor for factor, outcome in outcomes.items() if not outcome.failure] == holding
        assert all(outcomes[f].tightness == min(f, 1 / f) for f in holding)


@pytest.mark.parametrize("relation", ["<", ">", "!=", "≈", "le", None])
def test_any_other_relation_is_refused_by_name(relation):
    failure = related(relation, 2).failure
    assert (failure.cause, f"got {relation!r}" in failure.label) == ("harness", True)


def trivial(arithmetic, x):
    yield Comparison("", arithmetic.given(0), "≤", arithmetic.given(0))


def unbounded(arithmetic, x):
    yield Comparison("", arithmetic.given(x), "≤", arithmetic.given(0).widened(np.inf))


def below_infinity(arithmetic, x):
    yield Comparison("", arithmetic.given(x), "≤", arithmetic.given(np.inf))


def drowned(arithmetic, x):
    yield Comparison("", arithmetic.given(-7 * x), "=", arithmetic.given(x).widened(2 * x))


def never_applies(arithmetic, x):
    raise NotApplicable("x < 0")


@pytest.mark.parametrize(
    ("law", "verdict", "reason"),
    [
        (made_up(trivial), Verdict.UNDECIDED, "non-trivial"),
        (made_up(unbounded), Verdict.UNDECIDED, "out of range"),
        (made_up(below_infinity), Verdict.UNDECIDED, "non-trivial"),
        (made_up(drowned), Verdict.UNDECIDED, "non-trivial"),
        (made_up(never_applies), Verdict.NOT_APPLICABLE, "x < 0"),
        (made_up(doubling(float, 2), strategy=st.just({"x": 1})), Verdict.UNDECIDED, "only 1 "),
    ],
)
def test_a_law_that_saw_too_little_does_not_pass(law, verdict, reason):
    result = check(law)
    assert (result.verdict, result.passed) == (verdict, False)
    assert reason in result.reason


def test_a_missing_solver_fails_the_run_unless_the_skip_is_allowed(monkeypatch):
    monkeypatch.setattr(search, "find_spec", lambda name: None)
    results = [check(all_laws()["svm.stage"]), Result("other", Verdict.HOLDS)]
    assert (results[0].verdict, results[0].passed) == (Verdict.SKIPPED, False)

    def report(results, excusable):
        entries = [Entry(r.id, "", "", excusable, r, finished=True) for r in results]
        return Report(subject="", seed=0, entries=entries, complete=True)

    assert not report(results, None).ok
    assert report(results, Verdict.SKIPPED).ok
    assert not report(results[:1], Verdict.SKIPPED).ok


def test_a_failure_on_real_data_alone_is_trimmed():
    def sides(arithmetic, X):
        yield Comparison("", arithmetic.given(X.max()), "≤", arithmetic.given(4000))

    small = st.floats(1, 2).map(lambda x: {"X": np.array([[x]])})
    law = made_up(sides, strategy=small, real_cases=lambda data: [{"X": data.X}])
    result = check(law, default_dataset())
    assert (result.verdict, result.real_cases) == (Verdict.VIOLATED, 1)
    assert result.found.case["X"].toarray().tolist() == [[4254]]


@pytest.mark.parametrize("arithmetic", [Arithmetic.PRECISE, Arithmetic.ORACLE])
@pytest.mark.parametrize(
    "law", [law for law in all_laws().values() if not law.false], ids=lambda law: law.id
)
def test_every_law_also_holds_in_the_arithmetics_that_confirm_a_failure(
    law, arithmetic, monkeypatch
):
    if arithmetic is Arithmetic.ORACLE and law.about == "code":
        arithmetic = Arithmetic.FAST  # It has no oracle form, and shrinks in this one.
    monkeypatch.setattr(search, "judge", lambda law, case: evaluate(law, case, arithmetic))
    common = replace(law, searches=law.searches[:2])
    result = search.check_law(common, search.Profile(30, 10), 0, None)
    assert (result.found, result.undecided) == (None, 0)
    assert result.nontrivial > 0


def test_a_solver_that_panics_leaves_the_case_undecided(monkeypatch):
    def panic(*arguments, **settings):
        raise type("PanicException", (BaseException,), {})

    monkeypatch.setattr("cvxpy.Problem.solve", panic)
    case = {"H": np.ones((2, 1)), "diagonal": True, "batched": False}
    assert judge(all_laws()["envelope.trace-minimal"], case).status == "undecided"

"""`report.html` and `junit.xml`."""

import base64
import json
import re
import shlex
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import majorant as mj
from command import junit
from majorant_verify import casefile, check
from majorant_verify.checking.api import prepared
from majorant_verify.commands.app import app
from majorant_verify.law import all_laws
from majorant_verify.reporting.pages import evidence, figures
from majorant_verify.reporting.pages.notation import typeset
from majorant_verify.reporting.publish import publish
from majorant_verify.reporting.report import Entry, Report
from majorant_verify.results import Counterexample, Excerpt, Failure, Result, Verdict
from majorant_verify.verifying.judge import judge
from majorant_verify.verifying.recording import Recording

HOSTILE = '<script>alert(1)</script> ]]> $\\frac{$ & "x" \x00\x1b[2J \udcff 日本'
REFUTATION = Path(__file__).parents[1] / "stored" / "false.trace-without-monotone.json"


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed((folder / "report.html").read_text("utf-8").partition("</style>")[2])

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def words_in(image):
    svg = base64.b64decode(re.search('base64,([^"]*)', image)[1])
    return "".join(ElementTree.fromstring(svg).itertext())


def recorded(folder, *results, excusable=None, pending=(), complete=True):
    entries = [Entry(id, "", "", excusable) for id in [*(r.id for r in results), *pending]]
    report = Report(subject="quick", seed=7, entries=entries, rerun="again", folder=folder)
    recording = Recording(report)
    for result in results:
        recording.add(result)
    report.complete = complete
    publish(report)
    return report


def refutation():
    law_id, case = casefile.load(REFUTATION)
    found = Counterexample(case, judge(all_laws()[law_id], case).failure)
    return Result(law_id, Verdict.REFUTED, cases=1, found=found)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("‖θ_{t+1}‖²_{H_t}", "‖θ<sub>t+1</sub>‖²<sub>H<sub>t</sub></sub>"),
        (
            "L_t^{-1/4} λ_max Σ_{t<T}",
            "L<sub>t</sub><sup>−1/4</sup> λ<sub>max</sub> Σ<sub>t&lt;T</sub>",
        ),
        ("my_rule `a_b` <b>", "my_rule <code>a_b</code> &lt;b&gt;"),
    ],
)
def test_notation(text, html):
    assert typeset(text) == html


def test_no_statement_is_left_in_plain_notation():
    for law in all_laws().values():
        html = typeset(f"{law.statement} {law.hypotheses}")
        assert not re.search(r"[_^]", re.sub("<code>.*?</code>", "", html)), law.id


def test_the_page_opens_with_the_verdict_and_needs_nothing_else(tmp_path):
    recorded(tmp_path, Result("a", Verdict.HOLDS, cases=1234, tightness=0.875), refutation())
    page = Page(tmp_path)
    assert page.text.split()[0] == "PASSED"
    for text in ("1,234", "0.875", "left  = 1.0", "Seed 7", np.__version__, "again"):
        assert text in page.text
    assert {link.partition(",")[0] for link in page.links if link[0] != "#"} == {
        "data:image/svg+xml;base64"
    }
    assert set(junit(tmp_path).values()) == {"passed"}


@pytest.mark.parametrize(
    ("verdict", "allowed", "outcome"),
    [
        (Verdict.SKIPPED, Verdict.SKIPPED, "skipped"),
        (Verdict.SKIPPED, None, "failure"),
        (Verdict.UNDECIDED, Verdict.SKIPPED, "failure"),
        (Verdict.NOT_APPLICABLE, None, "failure"),
        (Verdict.VIOLATED, None, "failure"),
    ],
)
def test_junit_fails_exactly_when_the_run_does(verdict, allowed, outcome, tmp_path):
    results = Result("a", Verdict.HOLDS), Result("b", verdict)
    report = recorded(tmp_path, *results, excusable=allowed)
    assert junit(tmp_path) == {"a": "passed", "b": outcome}
    assert report.ok == (outcome == "skipped")


def test_a_run_in_which_all_was_skipped_is_not_green(tmp_path):
    recorded(tmp_path, Result("a", Verdict.SKIPPED), excusable=Verdict.SKIPPED)
    assert junit(tmp_path) == {"a": "skipped", "run": "error"}
    assert Page(tmp_path).text.split()[0] == "FAILED"


def test_counts_so_far_are_kept_without_a_verdict(tmp_path):
    report = recorded(tmp_path, pending=["a"], complete=False)
    Recording(report).add(Result("a", Verdict.HOLDS, cases=500), final=False)
    publish(report)
    document = json.loads((tmp_path / "report.json").read_bytes())
    assert (document["laws"], document["unfinished"]) == ([], [{"id": "a", "cases": 500}])
    assert junit(tmp_path) == {"a": "error", "run": "error"}
    text = Page(tmp_path).text
    assert (text.split()[0], "500 cases so far" in text, "holds" in text) == (
        "INCOMPLETE",
        True,
        False,
    )


def test_a_plot_is_drawn_once(tmp_path, monkeypatch):
    drawn, result = [], refutation()
    monkeypatch.setattr(evidence, "plots", lambda found: drawn.append(found) or [])
    Recording(recorded(tmp_path, result, Result("a", Verdict.HOLDS))).add(replace(result, cases=2))
    assert len(drawn) == 1


@pytest.mark.parametrize(
    ("left", "right", "shown"),
    [
        ([np.nan], [1], "nan"),
        ([1, np.inf], [1, 0], "left side is inf"),
        ([1, 1.7e308], [1, -1.7e308], "1e308"),
        ([5e-324], [0], "4.94066e-324"),
        ([1, 1 + 1e-9], [1, 1], "left − right"),
    ],
)
def test_any_two_sides_can_be_plotted(left, right, shown):
    sides = np.array([left, right, np.zeros(len(left))], float)
    failure = Failure("a = b", "", excerpt=Excerpt.around("step", len(left) - 1, *sides))
    [image] = evidence.plots(Counterexample({}, failure))
    assert shown in words_in(image)


@pytest.mark.parametrize("file", sorted(REFUTATION.parent.glob("*.json")), ids=lambda f: f.stem)
def test_the_input_of_a_stored_case_can_be_plotted(file):
    found = Counterexample(casefile.load(file)[1], Failure("ValueError: no", "library"))
    assert all(words_in(image).strip() for image in evidence.plots(found))


def test_a_label_stays_text():
    figure = figures.new_figure()
    figure.suptitle(figures.label(HOSTILE))
    assert "<script>alert(1)</script> ]]> $\\frac{$" in words_in(figures.image(figure, HOSTILE))


def test_a_users_names_and_messages_stay_text(tmp_path):
    def subject(params, lr):
        raise ValueError(HOSTILE)

    subject.__qualname__ = HOSTILE
    check(subject, "sgd", checks="reference", out=tmp_path)
    page, escaped = Page(tmp_path), '<script>alert(1)</script> ]]> $\\frac{$ & "x" \\x00\\x1b[2J'
    assert (escaped in page.text, "script" in page.tags) == (True, False)
    assert escaped in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text
    assert json.loads((tmp_path / "report.json").read_bytes())["subject"] == HOSTILE


def test_a_check_that_stops_midway_is_incomplete(tmp_path):
    checker, checks = prepared(mj.SGD, checks=["inputs", "moves"], out=tmp_path)
    next(checker.run(checks))
    assert junit(tmp_path) == {"inputs": "passed", "moves": "error", "run": "error"}


def test_the_command_in_a_report_repeats_the_check(tmp_path):
    settings = {"options": {"betas": (0.5, 0.75)}, "dtypes": "float32", "checks": "monotone"}
    check(mj.Adam, "adam", out=tmp_path / "first", **settings)
    first = json.loads((tmp_path / "first" / "report.json").read_bytes())
    CliRunner().invoke(app, [*shlex.split(first["command"])[1:], "--out", str(tmp_path)])
    second = json.loads((tmp_path / "report.json").read_bytes())
    for document in (first, second):
        del document["laws"][0]["seconds"]
    assert (first, first["laws"][0]["verdict"]) == (second, "refuted")


def test_a_finding_is_shown_with_its_plots_and_its_file(tmp_path):
    report = check(mj.Adam, "sgd", large=3000, checks="large", dtypes="float32", out=tmp_path)
    page = Page(tmp_path)
    assert (junit(tmp_path), "img" in page.tags) == ({"large": "failure"}, True)
    assert str(report.failures[0].counterexample) in page.text

"""`bench.html`."""

import textwrap
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import FuncFormatter, PercentFormatter

from majorant_verify.benching.results import HEADINGS, BenchReport, Part
from majorant_verify.benching.timer import duration
from majorant_verify.reporting.pages import render
from majorant_verify.reporting.pages.figures import BLUE, GREY, RED, image, label, new_figure

Plot = tuple[Markup, str]


def page(report: BenchReport, drawn: dict[str, list[Plot]]) -> str:
    """`drawn` has the `plots` of each part."""
    tone = "good" if report.ok else "bad" if report.complete or report.refused else "open"
    return render("bench.html", bench=report, tone=tone, headings=HEADINGS, plots=drawn)


def plots(part: Part) -> list[Plot]:
    """Each with its caption."""
    return [_times(part), *([_shares(part)] if part.subject.bytes else [])]


def _times(part: Part) -> Plot:
    medians = [row.timing.median for row in part.rows]
    axes = _bars(part, medians)
    if wide := max(max(row.timing.turns) for row in part.rows) > 30 * min(medians):
        axes.set_xscale("log")
        axes.set_xlim(left=min(medians) / 3)
    for place, row in enumerate(part.rows):
        axes.plot(row.timing.turns, [place] * len(row.timing.turns), "|", color="black", alpha=0.6)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: duration(x) if x else "0"))
    caption = f"The time of a step{', on a log scale' * wide}."
    caption += " A bar is the median, and a tick is one turn."
    if part.earlier:
        axes.axvline(part.earlier.median, color=RED, linestyle="--")
        caption += " The line is the baseline."
    return image(axes.figure, caption), caption


def _shares(part: Part) -> Plot:
    axes = _bars(part, [part.share(row) or 0 for row in part.rows])
    axes.axvline(1, color=RED, linestyle="--")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = "Bytes per second as a share of a copy's. Caches can take a step past 100%."
    return image(axes.figure, caption), caption


def _bars(part: Part, values: list[float]) -> Any:
    axes, places = new_figure(0.6 + 0.42 * len(values)).add_subplot(), range(len(values))
    axes.barh(places, values, 0.6, color=[BLUE, *[GREY] * (len(values) - 1)], alpha=0.6)
    names = [textwrap.fill(r.name.replace("(", " (", 1), 22, max_lines=2) for r in part.rows]
    axes.set_yticks(places, [label(name) for name in names], fontsize="small")
    axes.locator_params(axis="x", nbins=4)
    axes.invert_yaxis()
    return axes

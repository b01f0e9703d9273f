"""`audit.html`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from markupsafe import Markup

from majorant_verify.auditing.history import History
from majorant_verify.auditing.results import Audit, Losses, Schedule, spread_steps
from majorant_verify.reporting.pages import render
from majorant_verify.reporting.pages.figures import BLUE, GREY, RED, image, new_figure
from majorant_verify.tolerance import Array

_WINDOWS = 200
_HEADINGS = {
    "flat": ("good", "Flat growth"),
    "sublinear": ("good", "Sublinear growth"),
    "linear": ("open", "Linear growth"),
    "unclear": ("open", "Unclear growth"),
}


def page(audit: Audit) -> str:
    if audit.ok and (growth := audit.growth):
        tone, heading = _HEADINGS[growth.kind]
        tone = "open" if audit.forgets else tone
        if audit.bounds and not any(row.bound for row in audit.bounds):
            tone, heading = "open", "No bound applies"
    else:
        tone, heading = "bad", "A bound is violated" if audit.history else "No answer"
    return render("audit.html", audit=audit, tone=tone, heading=heading, plots=list(_plots(audit)))


def _plots(audit: Audit) -> Iterator[tuple[Markup, str]]:
    """Each with its caption."""
    if history := audit.history:
        yield _against_steps(history)
        yield _against_trace(history)
        yield _step_sizes(history)
    if audit.losses:
        yield _gaps(audit, audit.losses)
    if history and audit.schedule:
        yield _rates(history, audit.schedule)


def _against_steps(history: History) -> tuple[Markup, str]:
    axes, steps = _axes("step t", "", "log", "log"), spread_steps(history.q.shape[1])
    for values, name, colour in [(history.variation, "Λ", BLUE), (history.trace, "tr(H)", RED)]:
        runs = values[:, steps - 1]
        axes.plot(steps, runs.mean(axis=0), color=colour, label=name)
        axes.fill_between(steps, runs.min(axis=0), runs.max(axis=0), color=colour, alpha=0.2, lw=0)
    late, last = steps[steps >= steps[-1] / 10], history.variation[:, -1].mean()
    for power, name, style in [(1, "∝ t", "--"), (0.5, "∝ √t", ":")]:
        axes.plot(late, last * (late / steps[-1]) ** power, style, color=GREY, label=name)
    bands = " A band is the range of the runs." if len(history.q) > 1 else ""
    return _finished(axes, f"Λ_t and tr(H_t) against the step.{bands}")


def _against_trace(history: History) -> tuple[Markup, str]:
    axes, steps = _axes("tr(H)", "Λ", "linear", "linear"), spread_steps(history.q.shape[1])
    trace, variation = (x[:, steps - 1].mean(axis=0) for x in (history.trace, history.variation))
    axes.plot(trace, variation, color=BLUE, label="path")
    axes.plot(trace[-1], variation[-1], "o", color=BLUE, label="last step")
    axes.axline((0, 0), slope=1, linestyle="--", color=GREY, label="Λ = tr(H)")
    return _finished(axes, "Λ_t against tr(H_t). If H_t never falls, it stays below the line.")


def _step_sizes(history: History) -> tuple[Markup, str]:
    axes = _axes("step t", "q", "linear", "log" if history.q.any() else "linear")
    axes.plot(*_averaged(history.q), color=BLUE)
    return _finished(axes, "q_t, the squared size of the direction in the norm of H_t⁻¹, averaged.")


def _gaps(audit: Audit, losses: Losses) -> tuple[Markup, str]:
    axes = _axes("step t", "loss gap", "log", "log")
    axes.plot(losses.steps, losses.curve, color=BLUE, label="constant rate")
    if audit.schedule and (refined := audit.schedule.losses):
        axes.plot(refined.steps, refined.curve, color=RED, label="refined schedule")
    for iterate, marker in [("mean", "s"), ("last", "v")]:
        if values := [b.bound.value for b in audit.bounds if b.bound and b.iterate == iterate]:
            name = f"bound on {iterate} gap"
            axes.plot(losses.steps[-1], min(values), marker, color=BLUE, mfc="none", label=name)
    marks = " Marks are the least bounds at the constant rate."
    return _finished(
        axes, "The loss above its minimum." + marks * any(b.bound for b in audit.bounds)
    )


def _rates(history: History, schedule: Schedule) -> tuple[Markup, str]:
    axes = _axes("step t", "rate η", "linear", "linear")
    axes.plot(*_averaged(history.rates), color=BLUE, label="used")
    axes.plot(*_averaged(schedule.rates[None]), color=RED, label="refined")
    axes.set_ylim(bottom=0)
    return _finished(axes, "The rates that were used, and the refined schedule.")


def _averaged(runs: Array) -> tuple[Array, Array]:
    """Means over the runs and over windows of steps, which keep a long run's page small."""
    edges = np.unique(np.linspace(0, runs.shape[1], _WINDOWS + 1).round().astype(int))
    means = np.add.reduceat(runs.mean(axis=0), edges[:-1]) / np.diff(edges)
    return (edges[:-1] + edges[1:] + 1) / 2, means


def _axes(x: str, y: str, xscale: str, yscale: str) -> Any:
    return new_figure(3.0).add_subplot(xlabel=x, ylabel=y, xscale=xscale, yscale=yscale)


def _finished(axes: Any, caption: str) -> tuple[Markup, str]:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, fontsize="small")
    return image(axes.figure, caption), caption

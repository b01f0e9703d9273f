"""The plots of a counterexample: the comparison that failed, and the input that it failed on."""

import math
from collections.abc import Iterator

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse

from majorant_verify.law import Case
from majorant_verify.oracles import matrices
from majorant_verify.reporting.pages.figures import BLUE, GREY, RED, image, label, new_figure
from majorant_verify.reporting.pages.notation import typeset
from majorant_verify.results import Counterexample, Excerpt, Failure
from majorant_verify.tolerance import Array, Rounded

_MOST_LINES, _MOST_POINTS, _MOST_MARKERS = 4, 500, 30
_VISIBLE = 0.01
"""Two sides that differ by less than this share of their size look alike."""


def plots(found: Counterexample) -> list[Markup]:
    with np.errstate(all="ignore"):
        drawn = [*_comparison(found.failure), *_input(found.case)]
    tag = Markup("<figure>{}<figcaption>{}</figcaption></figure>")
    return [tag.format(image(figure, caption), typeset(caption)) for figure, caption in drawn]


def _comparison(failure: Failure) -> Iterator[tuple[Figure, str]]:
    if (excerpt := failure.excerpt) is None:
        return
    figure, axes = _frame()
    gap = abs(excerpt.left - excerpt.right)[excerpt.failing]
    sides = np.abs([excerpt.left, excerpt.right])
    if gap < _VISIBLE * np.max(sides, where=np.isfinite(sides), initial=0):
        _difference(axes, excerpt, failure.relation)
        yield figure, f"{failure.label}: the sides are close, but rounding cannot explain the gap."
    else:
        (_bars if len(excerpt.left) == 1 else _curves)(axes, excerpt)
        yield figure, f"The two sides of {failure.label}."


def _bars(axes: Axes, excerpt: Excerpt) -> None:
    sides = np.concatenate([excerpt.left, excerpt.right])
    heights = np.nan_to_num(_scaled(axes, "", sides))
    bars = axes.bar(["left side", "right side"], heights, 0.5, color=[RED, BLUE])
    axes.bar_label(bars, [f"{side:.6g}" for side in sides], padding=2)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axhline(heights[1], color=BLUE, linewidth=1, linestyle="--")
    axes.use_sticky_edges = False
    axes.margins(x=0.2, y=0.2)


def _curves(axes: Axes, excerpt: Excerpt) -> None:
    left, right = _scaled(axes, "", np.array([excerpt.left, excerpt.right]))
    axes.plot(excerpt.places, right, "s--", color=BLUE, fillstyle="none", label="right side")
    axes.plot(excerpt.places, left, "o-", color=RED, markersize=4, label="left side")
    _mark_failure(axes, excerpt)


def _difference(axes: Axes, excerpt: Excerpt, relation: str | None) -> None:
    both = np.array([excerpt.left - excerpt.right, excerpt.allowed])
    difference, allowed = _scaled(axes, "left − right", both)
    band, edges = np.repeat(allowed, 2), np.add.outer(excerpt.places, [-0.5, 0.5]).ravel()
    lowest = np.fmin(-band, np.nanmin(difference)) if relation == "≤" else -band
    highest = np.fmax(band, np.nanmax(difference)) if relation == "≥" else band
    axes.fill_between(edges, lowest, highest, color=BLUE, alpha=0.4, label="allowed")
    axes.plot(excerpt.places, difference, "o-", color=RED, markersize=4, label="found")
    _mark_failure(axes, excerpt)


def _mark_failure(axes: Axes, excerpt: Excerpt) -> None:
    at = excerpt.failing
    value = excerpt.left[at]
    text = "fails here" if math.isfinite(value) else f"left side is {value}"
    axes.axvline(excerpt.places[at], color=GREY, linestyle=":", label=text)
    _count_along(axes, excerpt.axis, excerpt.places)
    _legend(axes)


def _input(case: Case) -> Iterator[tuple[Figure, str]]:
    if "S" in case and case["S"].shape == (2, 2):
        yield _ellipses(case["H"], case["S"]), "A ⪯ B when the ellipse of A lies inside that of B."
    elif "X" in case and "y" in case:
        yield _points(case["X"], case["y"]), "The input: the rows of X, by their label."
    else:
        series = {name: case.get(name) for name in ("gradients", "stream", "rates", "weights")}
        for name, values in ({"eigenvalues of H": _spectra(case)} | series).items():
            if isinstance(values, np.ndarray) and len(values) > 1 and (values != values[0]).any():
                yield _steps(values, name), f"The input: the {name} at each step."
                return


def _spectra(case: Case) -> Array | None:
    """The largest first, for one sequence of matrices."""
    if "H" not in case or case["H"].ndim != (2 if case.get("diagonal") else 3):
        return None
    H = case["H"].astype(np.float64)
    return np.asarray(H if case.get("diagonal") else np.linalg.eigvalsh(H)[:, ::-1])


def _steps(values: Array, name: str) -> Figure:
    figure, axes = _frame()
    columns = values.reshape(len(values), -1)[:_MOST_POINTS, :_MOST_LINES]
    steps, marker = np.arange(1, len(columns) + 1), "o" if len(columns) <= _MOST_MARKERS else ""
    axes.plot(steps, _scaled(axes, name, columns), marker=marker)
    _count_along(axes, "step", steps)
    return figure


def _ellipses(H: Array, S: Array) -> Figure:
    figure, axes = _frame()
    angles = np.linspace(0, 2 * np.pi, 120)
    envelope = matrices.envelope(Rounded.of(H, False), False).floats[-1]
    shapes = [(H[0], GREY, "terms H"), *((term, GREY, "") for term in H[1:_MOST_MARKERS])]
    for matrix, colour, name in [*shapes, (S, BLUE, "S"), (envelope, RED, "envelope")]:
        values, vectors = np.linalg.eigh(matrix.astype(np.float64))
        x, y = vectors * np.sqrt(values.clip(0)) @ [np.cos(angles), np.sin(angles)]
        axes.plot(x, y, color=colour, linewidth=1.2, label=name)
    _legend(axes)
    return figure


def _points(X: Array | sparse.csr_array, y: Array) -> Figure:
    figure, axes = _frame()
    rows, labels = sparse.csr_array(X)[:_MOST_POINTS, :2].toarray(), y[:_MOST_POINTS]
    flat = rows.shape[1] == 1
    heights = np.arange(1, len(rows) + 1) if flat else rows[:, 1]
    for value, colour, marker in zip(np.unique(labels), (BLUE, RED), "ox", strict=False):
        chosen, name = labels == value, label(f"y = {value}")
        axes.plot(rows[chosen, 0], heights[chosen], marker, color=colour, label=name)
    axes.set(xlabel="feature 1", ylabel="row" if flat else "feature 2")
    axes.locator_params("y", integer=flat)
    _legend(axes)
    return figure


def _frame() -> tuple[Figure, Axes]:
    figure = new_figure(2.5)
    # Fixed margins, as finding them would take as long again as the drawing.
    figure.set_layout_engine(None)
    axes = figure.add_axes((0.17, 0.18, 0.8, 0.68))
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=4)
    return figure, axes


def _scaled(axes: Axes, name: str, values: Array) -> Array:
    """In a unit that the y axis names. Matplotlib overflows near the ends of float64."""
    values = np.where(np.isfinite(values), values.astype(np.float64), np.nan)
    largest = np.nanmax(abs(values), initial=0)
    power = max(math.floor(math.log10(largest)), -307) if largest else 0
    power *= not -2 <= power <= 3
    axes.set_ylabel(f"{name} (× 1e{power})".strip() if power else name)
    return np.asarray(values / 10.0**power)


def _count_along(axes: Axes, name: str, places: Array) -> None:
    axes.set(xlabel=name, xlim=(places[0] - 0.5, places[-1] + 0.5))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))


def _legend(axes: Axes) -> None:
    axes.legend(
        loc=(0, 1.04), ncols=3, frameon=False, fontsize=9, columnspacing=1, handlelength=1.6
    )

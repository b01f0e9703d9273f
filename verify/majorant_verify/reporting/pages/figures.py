"""Matplotlib figures as images inside a page. pyplot, with its global state, is never used."""

import base64
import io
import warnings

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

from majorant_verify.reporting.text import printable

BLUE, RED, GREY = "#2563b0", "#c8372d", "#6b7280"


def new_figure(height: float = 2.8) -> Figure:
    """Narrow enough to be read on a phone. Put several in a `<div class="plots">`."""
    return Figure(figsize=(4.6, height), layout="constrained")


def label(text: str) -> str:
    """Anybody's text as a label: Matplotlib would parse what lies between two dollar signs."""
    return printable(text).replace("$", r"\$")


def image(figure: Figure, description: str) -> Markup:
    """An `<img>` that holds the figure as SVG, in which a browser runs and fetches nothing."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None})
    tag = Markup('<img class="plot" alt="{}" src="data:image/svg+xml;base64,{}">')
    return tag.format(printable(description), base64.b64encode(svg.getvalue()).decode())

"""Self-contained HTML pages. A template in this folder extends `base.html`."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from majorant_verify.reporting.pages.notation import typeset
from majorant_verify.reporting.text import printable


def render(template: str, **context: Any) -> str:
    """Every value is shown as text. The filter `math` sets subscripts and superscripts."""
    return _ENVIRONMENT.get_template(template).render(context)


def _finalize(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value))


_ENVIRONMENT = Environment(
    loader=PackageLoader(__name__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["math"] = typeset

"""Turns the plain notation of the statements, such as H_{t−1} and Σ^{1/2}, into HTML."""

import re
from functools import lru_cache

from markupsafe import Markup, escape

from majorant_verify.reporting.text import printable

# An underscore next to a word, as in state_dict, is part of a name and no subscript.
_TOKEN = re.compile(
    r"`(?P<code>[^`]+)`"
    r"|(?P<mark>[_^])\{(?P<group>[^{}]*)\}"
    r"|(?<![A-Za-z]{2})_(?P<index>[0-9]|(?:max|min|[A-Za-z])(?![A-Za-z]))"
)


@lru_cache(maxsize=1024)  # A page is written again after each law.
def typeset(text: str) -> Markup:
    text, parts, end = printable(text), [], 0
    for token in _TOKEN.finditer(text):
        parts += [escape(text[end : token.start()]), _element(token)]
        end = token.end()
    return Markup().join([*parts, escape(text[end:])])


def _element(token: re.Match[str]) -> Markup:
    if token["code"]:
        return Markup("<code>{}</code>").format(token["code"])
    inner = typeset((token["index"] or token["group"]).replace("-", "−"))
    return Markup("<{0}>{1}</{0}>").format("sup" if token["mark"] == "^" else "sub", inner)

"""Labels as files spell them. "1", "+1" and "1.0" are one label, and so are "TRUE" and "True"."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import cache

import numpy as np

from majorant._checks import Array
from majorant.svm.files.layout import Spellings

# Numbers as programs write them, %e included. 007 and 3.10 may be codes or versions.
_ONLY_A_NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.0*|\.\d*[1-9])?|\d\.\d+[eE][+-]\d{2,3})")
_MISSING = re.compile(
    r"(?i:n[/.]?a\.?|<na>|nan|nat|\(?null\)?|missing|undefined|\(blank\)|#n/a|#[a-z/0]+[!?])"
    r"|None|\\N|[?.–—-]+"
)


def cleaned(text: str) -> str:
    return unicodedata.normalize("NFC", text.rstrip("\0").strip())


def spelled(numbers: Array) -> Array:
    """NaN is no label."""
    distinct, codes = np.unique(numbers, return_inverse=True)
    names = ["" if np.isnan(x) else repr(x).removesuffix(".0") for x in distinct.tolist()]
    return np.asarray(np.array(names, object)[codes])


def classes_of(labels: Array, spellings: str | None) -> list[str]:
    """The first spelling of each label, sorted as the estimators sort them."""
    key = _key(spellings)
    return sorted({key(label): label for label in reversed(dict.fromkeys(labels))}.values())


def encoded(labels: Array, classes: list[str], spellings: str | None) -> Array:
    """The index of each label in `classes`, or −1."""
    key = _key(spellings)
    places = {key(cleaned(label)): place for place, label in enumerate(classes)}
    codes = {label: places.get(key(cleaned(label)), -1) for label in set(labels)}
    return np.fromiter(map(codes.__getitem__, labels), np.intp, len(labels))


def among(labels: Iterable[str]) -> Callable[[str], bool]:
    meanings = {_meaning(cleaned(label)) for label in labels}
    return cache(lambda label: _meaning(cleaned(label)) in meanings)


def seems_missing(label: str) -> bool:
    return _MISSING.fullmatch(label) is not None


def likeness(label: str) -> Hashable:
    """The same for labels that may or may not be meant as one."""
    with suppress(InvalidOperation):
        if (number := Decimal(label.replace(",", ".").replace("−", "-"))).is_finite():
            return number
    text = unicodedata.normalize("NFKC", label).casefold().strip("'\"")
    return "".join(c for c in text if c.isprintable() and not c.isspace())


def _meaning(label: str) -> Hashable:
    if _ONLY_A_NUMBER.fullmatch(label):
        return Decimal(label)
    return label.lower() if label.lower() in ("true", "false") else label


def _key(spellings: str | None) -> Callable[[str], Hashable]:
    if spellings is None:
        return _meaning
    return likeness if spellings == Spellings.merge else str

"""Labels as files spell them. "1", "+1" and "1.0" are one label, and so are "TRUE" and "True"."""

from decimal import Decimal, InvalidOperation

import numpy as np
import pandas as pd

from majorant._checks import Array


def spelled(numbers: Array) -> Array:
    codes, distinct = pd.factorize(numbers)
    names = np.array([repr(x).removesuffix(".0") for x in distinct.tolist()], object)
    return np.asarray(names[codes])


def classes_of(labels: Array) -> list[str]:
    """The first spelling of each label, sorted as the estimators sort them."""
    first = {_meaning(label): label for label in pd.unique(labels)[::-1]}
    return sorted(first.values())


def encoded(labels: Array, classes: list[str]) -> Array:
    """The index of each label in `classes`, or −1."""
    places = {_meaning(label): place for place, label in enumerate(classes)}
    codes, distinct = pd.factorize(labels)
    return np.asarray(np.array([places.get(_meaning(label), -1) for label in distinct])[codes])


def _meaning(label: str) -> Decimal | str:
    try:
        if (number := Decimal(label)).is_finite():
            return number
    except InvalidOperation:
        pass
    return label.lower() if label.lower() in ("true", "false") else label

"""The lists of tensors that are timed."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from majorant_verify import InputError
from majorant_verify.checking.checks.timed import Shape

MOST_TENSORS = 10_000

_USUAL = {
    "cpu": {"small": [1000], "large": [2**24], "many": np.geomspace(10, 1e4, 200).astype(int)},
    "cuda": {"small": [1000], "large": [2**28], "many": np.geomspace(1e2, 1e6, 200).astype(int)},
}
_NUMBER = r"[0-9]{1,18}(?:e[0-9]{1,2})?"
_TENSORS = re.compile(rf"(?:({_NUMBER})\*)?({_NUMBER}(?:x{_NUMBER})*)")

Sizes = str | int | Iterable[str | int] | Mapping[str, Iterable[int | Iterable[int]]]


@dataclass(frozen=True)
class Workload:
    name: str
    shapes: tuple[Shape, ...]

    @property
    def elements(self) -> int:
        return sum(map(math.prod, self.shapes))

    def __str__(self) -> str:
        count = len(self.shapes)
        return f"{self.elements:,} elements in {count:,} tensor{'s' * (count != 1)}"


def workloads(sizes: Sizes | None, device: str) -> list[Workload]:
    """`sizes` has names or descriptions such as `12*768x3072,768`, or maps names to shapes."""
    usual: Mapping[str, Any] = _USUAL[device]
    if sizes is None:
        sizes = usual
    if not isinstance(sizes, Mapping):
        texts = map(
            str, sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
        )
        sizes = {text: usual[text] if text in usual else _parsed(text) for text in texts}
    if not sizes:
        raise InputError("there are no sizes to time")
    return [Workload(str(name), _shapes(name, shapes)) for name, shapes in sizes.items()]


def _parsed(text: str) -> list[Shape]:
    shapes: list[Shape] = []
    for part in text.split(","):
        if not (match := _TENSORS.fullmatch(part.strip())):
            examples = "small, large, many, 1e6, 768x3072 or 12*768x3072,768"
            raise InputError(f"a size is like {examples}; got {text!r}")
        # Otherwise 1,000 would be two tensors.
        if re.search(r"(?<![0-9e])0", part):
            raise InputError(
                f"no number of a size may start with 0, and commas part tensors: {text!r}"
            )
        count, *shape = (int(float(n)) for n in [match[1] or "1", *match[2].split("x")])
        shapes += [tuple(shape)] * min(count, MOST_TENSORS + 1)
    return shapes


def _shapes(name: str, given: Any) -> tuple[Shape, ...]:
    listed = given if isinstance(given, Iterable) else [given]
    shapes = [tuple(shape) if isinstance(shape, Iterable) else (shape,) for shape in listed]
    if not 0 < len(shapes) <= MOST_TENSORS:
        raise InputError(f"the size {name!r} must have from 1 to {MOST_TENSORS:,} tensors")
    if not all(isinstance(n, Integral) and int(n) > 0 for shape in shapes for n in shape):
        raise InputError(f"the shapes of {name!r} must be whole numbers of at least 1")
    return tuple(tuple(map(int, shape)) for shape in shapes)

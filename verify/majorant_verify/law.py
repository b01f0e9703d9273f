"""What a law is, and the registry of all laws."""

import pkgutil
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import numpy as np
from hypothesis.strategies import SearchStrategy
from numpy.typing import ArrayLike

from majorant_verify.tolerance import Array, Rounded, allowance

type Case = dict[str, Any]
"""The keyword arguments of a law's function: numbers, text, arrays, and lists and dicts of them."""

_RELATIONS = {"≤": "≤", "<=": "≤", "≥": "≥", ">=": "≥", "=": "=", "==": "="}


@dataclass(frozen=True)
class Dataset:
    name: str
    X: Any
    """A CSR array."""
    y: Array
    """−1.0 or 1.0."""


class NotApplicable(Exception):
    """The case fails the hypothesis that the message names."""


class Undecided(Exception):
    """An oracle could not settle the case."""


@dataclass(frozen=True)
class Comparison:
    """Two sides, compared element by element within the tolerance policy."""

    label: str
    left: Rounded
    relation: Literal["≤", "<=", "≥", ">=", "=", "=="]
    right: Rounded
    telling: bool = True
    """False if the case is too simple for this comparison to say anything."""
    ranked: bool = False
    """Whether the lesser side over the greater counts towards the tightness."""

    def __post_init__(self) -> None:
        if self.relation not in _RELATIONS:
            raise ValueError(
                f"the relation must be one of {', '.join(_RELATIONS)}, got {self.relation!r}; "
                "sides that are equal within rounding cannot be told apart"
            )
        object.__setattr__(self, "relation", _RELATIONS[self.relation])

    def measured(self) -> tuple[Array, Array]:
        """How far the relation is from holding, and how much of that rounding explains."""
        difference = np.asarray(self.left.value - self.right.value, np.float64)
        if self.relation != "≤":
            difference = abs(difference) if self.relation == "=" else -difference
        return difference, allowance(self.left, self.right)


def none_of(what: str, count: ArrayLike) -> Comparison:
    """`count` is a number, or a mask."""
    found = Rounded(float(np.asarray(count).sum()))
    return Comparison(f"{what} = 0", found, "=", Rounded(0.0), telling=False)


type Sides = Iterator[Comparison]

type Checked = Generator[Comparison, None, Rounded]
"""Yields comparisons, and returns the value that they vouch for."""


@dataclass(frozen=True)
class Search:
    """A strategy, and its share of the cases that a profile asks for."""

    strategy: SearchStrategy[Case]
    share: float = 1.0


@dataclass(frozen=True)
class Law:
    id: str
    statement: str
    sides: Callable[..., Sides]
    """Takes an `Arithmetic`, then the case as keyword arguments."""
    searches: tuple[Search, ...]
    hypotheses: str = ""
    about: Literal["theorem", "code"] = "theorem"
    """A law about code is a definition or a contract, so only the code can be at fault."""
    precise: bool = False
    """Whether every case is evaluated in mpmath, and not only a suspected violation."""
    steered: bool = False
    """Whether half of the search climbs towards a tightness of 1, and not to new cases."""
    needs_solver: bool = False
    host_only: bool = False
    """Whether none of the code that it checks runs on a GPU."""
    huge: bool = False
    """Whether it needs all the memory of a GPU, and so runs first and alone there."""
    real_cases: Callable[[Dataset], Iterable[Case]] | None = None

    @property
    def false(self) -> bool:
        """A tempting claim that the search has to refute."""
        return self.id.startswith("false.")


_registry: dict[str, Law] = {}


def law(
    id: str, statement: str, *searches: Search, **details: Any
) -> Callable[[Callable[..., Sides]], Law]:
    """Register the decorated function as a law. `details` are the other fields of `Law`."""

    def register(sides: Callable[..., Sides]) -> Law:
        if id in _registry:
            raise ValueError(f"two laws have the id {id}")
        _registry[id] = Law(id, statement, sides, searches, **details)
        return _registry[id]

    return register


def all_laws() -> dict[str, Law]:
    """Every law in the modules of `majorant_verify.laws`, by id, with the false claims last."""
    package = import_module("majorant_verify.laws")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        import_module(module.name)
    return dict(sorted(_registry.items(), key=lambda item: (item[1].false, item[0])))

"""Faults to plant in a copy of the library's source. Each module lists some in `FAULTS`."""

from typing import NamedTuple


class Fault(NamedTuple):
    laws: str
    """The ids of the laws that must each catch it, with spaces between them."""
    name: str
    file: str
    old: str
    new: str

"""Checks optimization theorems against real code."""

from importlib import import_module
from typing import TYPE_CHECKING


class InputError(ValueError):
    """A wrong call or a bad file. The command prints the message and exits with status 2."""


if TYPE_CHECKING:
    from majorant_verify.auditing.api import audit
    from majorant_verify.auditing.monitor import Monitor
    from majorant_verify.benching.api import bench
    from majorant_verify.checking import check, parametrize_with_checks
    from majorant_verify.majorizer import check_majorizer
else:
    _HOMES = {
        "Monitor": "auditing.monitor",
        "audit": "auditing.api",
        "bench": "benching.api",
        "check": "checking",
        "check_majorizer": "majorizer",
        "parametrize_with_checks": "checking",
    }

    def __getattr__(name: str) -> object:
        # The oracles are in this package, and must be importable without the library.
        if name in _HOMES:
            return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "InputError",
    "Monitor",
    "audit",
    "bench",
    "check",
    "check_majorizer",
    "parametrize_with_checks",
]

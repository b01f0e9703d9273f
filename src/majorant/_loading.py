"""Modules that are loaded when first needed: SciPy's take as long as all of `import majorant`."""

from functools import cache
from importlib import import_module
from typing import Any

from numba.extending import get_cython_function_address

from majorant._locks import fork_safe_lock

# A child that is forked in the middle of an import would wait for it for ever.
_importing = fork_safe_lock()


@cache
def module(name: str) -> Any:
    with _importing:
        return import_module(name)


@cache
def routine(name: str, library: str = "lapack") -> int:
    """The address of one of SciPy's routines, for `call_fortran`."""
    holder = module(f"scipy.linalg.cython_{library}").__name__
    return int(get_cython_function_address(holder, name))

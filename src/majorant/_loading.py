"""Modules that are loaded when first needed: SciPy's take as long as all of `import majorant`."""

from functools import cache
from importlib import import_module
from typing import Any

from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from majorant._locks import fork_safe_lock

# A child that is forked in the middle of an import would wait for it for ever.
_importing = fork_safe_lock()


@cache
def module(name: str) -> Any:
    with _importing:
        return import_module(name)


def routine(name: str, arguments: int) -> Any:
    """A LAPACK routine for compiled code, which passes it addresses. Call `link` before use."""
    return types.ExternalFunction(f"majorant_{name}", types.void(*[types.uintp] * arguments))


@cache
def link(name: str) -> None:
    lapack = module("scipy.linalg.cython_lapack").__name__
    binding.add_symbol(f"majorant_{name}", get_cython_function_address(lapack, name))

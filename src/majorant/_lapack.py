"""The parts of SciPy that the library uses, loaded when first needed.

Importing them takes as long as all the rest of `import majorant`.
"""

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
def scipy_module(name: str) -> Any:
    with _importing:
        return import_module(f"scipy.{name}")


def routine(name: str, arguments: int) -> Any:
    """A LAPACK routine for compiled code, which passes it addresses. Call `link` before use."""
    return types.ExternalFunction(f"majorant_{name}", types.void(*[types.uintp] * arguments))


@cache
def link(name: str) -> None:
    module = scipy_module("linalg.cython_lapack").__name__
    binding.add_symbol(f"majorant_{name}", get_cython_function_address(module, name))

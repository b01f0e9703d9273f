"""How kernels are compiled and cached.

Numba's disk cache has two traps, and a kernel's name avoids both. It watches only the kernel's
own file, so it would keep a stale inlined rule: the name holds a digest of the neighbouring
compiled sources. Two processes that compile different variants under one name can leave one
variant's code filed under the other's key: each variant has a name of its own.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numba.core.ccallback  # Numba imports it at first use, and a fork just then would hang.
import numpy as np

if vars(numba.core.config)["DISABLE_JIT"]:
    raise ImportError("majorant's kernels cannot run uncompiled; unset NUMBA_DISABLE_JIT")

# The NumPy error model drops the test for division by zero, which would block vectorising.
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}


def kernel[Function: Callable[..., Any]](function: Function, *variant: object) -> Function:
    """Compile a loop that runs without the GIL and is always given the same types."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(named(function, variant))
    with suppress(RuntimeError):  # No folder is writable, so each process compiles for itself.
        compiled.enable_caching()
    return cast(Function, compiled)


def generic_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `kernel`, for contiguous arrays of several dtypes."""
    variant = cache(lambda *types: kernel(function, *types))

    @wraps(function)
    def dispatch(*arguments: Any) -> Any:
        kinds = [
            a.dtype.char + "rw"[a.flags.writeable] for a in arguments if isinstance(a, np.ndarray)
        ]
        return variant(*kinds)(*arguments)

    return cast(Function, dispatch)


def callback(function: Callable[..., None], signature: Any, *variant: object) -> Any:
    """Compile a function that other compiled code calls through its `address`."""
    function = named(function, variant)
    try:
        return numba.cfunc(signature, cache=True, **_OPTIONS)(function)
    except RuntimeError:  # As in `kernel`.
        return numba.cfunc(signature, **_OPTIONS)(function)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark scalar code that is compiled into its caller, be it a CPU loop or a CUDA kernel."""
    return cast(Function, numba.njit(inline="always")(function))


def portable[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inlined`, but left for LLVM to inline, which compiles large callers far sooner."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def named(function: Any, variant: tuple[object, ...]) -> Any:
    code = function.__code__
    copy = FunctionType(code, function.__globals__, closure=function.__closure__)
    digest = _source_digest(Path(code.co_filename).parent)
    copy.__qualname__ = "_".join([function.__name__, *map(str, variant), digest])
    return copy


@cache
def _source_digest(folder: Path) -> str:
    sources = sorted({*Path(__file__).parent.glob("_*.py"), *folder.glob("*.py")})
    compiled = [text for text in map(Path.read_bytes, sources) if re.search(b"numba|_jit", text)]
    return hashlib.sha256(b"".join(compiled)).hexdigest()[:12]

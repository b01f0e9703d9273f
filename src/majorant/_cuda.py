"""How a CUDA kernel is compiled, kept on disk and launched.

numba-cuda only compiles. CuPy loads and launches the result, since numba-cuda's own launch takes
several times as long as a small step.
"""

import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

from majorant._jit import named
from majorant._loading import module


def _numba_cuda() -> Any:
    """numba-cuda 0.30 predates NumPy 2.5, which has no `row_stack` and deprecates a bare NaT."""
    if not find_spec("numba_cuda"):
        raise ImportError("CuPy arrays need numba-cuda; install majorant[cuda]")
    lent = {} if "row_stack" in vars(np) else {"row_stack": lambda arrays: np.vstack(arrays)}
    vars(np).update(lent)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The 'generic' unit", DeprecationWarning)
            module("numba.cuda.np.arrayobj")
    finally:
        for name in lent:
            del vars(np)[name]
    return module("numba.cuda")


cuda = _numba_cuda()
carray = module("numba.cuda.np.numpy_support").carray

_ENTRY = "majorant"

type Kernel = Callable[[tuple[int], tuple[int], tuple[Any, ...]], None]
"""Takes the grid, the block and the arguments, and runs in CuPy's current stream."""


def device_kernel(function: Callable[..., None], signature: Any, *variant: object) -> Kernel:
    """For the current device. A tuple in the signature is passed as its items, one by one."""
    cupy = sys.modules["cupy"]
    major, minor = divmod(int(cupy.cuda.Device().compute_capability), 10)
    loaded = cupy.cuda.function.Module()
    loaded.load(cached_machine_code(function, signature, (major, minor), variant))
    kernel: Kernel = loaded.get_function(_ENTRY)
    return kernel


def cached_machine_code(
    function: Callable[..., None],
    signature: Any,
    capability: tuple[int, int],
    variant: tuple[object, ...],
) -> bytes:
    versions = (numba.__version__, module("numba_cuda").__version__)
    function = named(function, (*variant, *capability, *versions))
    try:
        path = Path(FunctionCache(function).cache_path, f"{function.__qualname__}.cubin")
    except RuntimeError:  # No folder is writable, so each process compiles for itself.
        return machine_code(ptx(function, signature, capability), capability)
    with suppress(FileNotFoundError):
        return path.read_bytes()
    code = machine_code(ptx(function, signature, capability), capability)
    with suppress(OSError), tempfile.TemporaryDirectory(dir=path.parent) as folder:
        Path(folder, path.name).write_bytes(code)
        Path(folder, path.name).replace(path)
    return code


def ptx(function: Callable[..., None], signature: Any, capability: tuple[int, int]) -> str:
    text, _ = cuda.compile_ptx(function, signature, cc=capability)
    (mangled,) = re.findall(r"\.entry (\w+)", text)
    return str(text.replace(mangled, _ENTRY))


def machine_code(text: str, capability: tuple[int, int]) -> bytes:
    """Not left to the driver, which refuses PTX from a compiler that is newer than itself."""
    core = module("cuda.core")
    options = core.LinkerOptions(arch="sm_{}{}".format(*capability))
    source = core.ObjectCode.from_ptx(text.encode())
    return bytes(core.Linker(source, options=options).link("cubin").code)

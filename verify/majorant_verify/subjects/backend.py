"""Where the library runs while it is checked: on NumPy arrays, or on CuPy copies of them.

Laws work on the host. They reach the library through `on_backend`, which on a GPU gives each array
a twin with the same strides and neighbours, and copies back whatever the call changed.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import byte_bounds
from scipy import sparse

from majorant._arrays import to_host
from majorant_verify import InputError
from majorant_verify.tolerance import Array

# The methods whose first argument is data.
_TAKING_DATA = ("step", "update", "fit", "partial_fit", "predict", "decision_function")
_NEIGHBOURS = 128

_cupy: Any = None


def use(name: str) -> None:
    """Choose "numpy" or "cupy" for this process. There is no falling back."""
    global _cupy
    _cupy = _working_cupy() if name == "cupy" else None
    if _cupy is not None:  # Otherwise the library would fit the laws' small cases on the host.
        vars(import_module("majorant.svm.device"))["FEWEST_ENTRIES"] = 0


def current() -> str:
    return "numpy" if _cupy is None else "cupy"


def on_backend[Target: Callable[..., Any]](target: Target) -> Target:
    """A function or class of the library, for host arrays."""
    return target if _cupy is None else cast(Target, _Bridge(target, []))


@contextmanager
def counting_allocations() -> Iterator[Counter[str]]:
    """Its `device` is the number of arrays that the block has made on a GPU."""
    counts = Counter[str]()
    if _cupy is None:
        yield counts
        return

    class Hook(_cupy.cuda.MemoryHook):  # type: ignore[misc]
        def malloc_preprocess(self, **_: int) -> None:
            counts["device"] += 1

    with Hook():
        yield counts


def _working_cupy() -> Any:
    try:
        cupy = import_module("cupy")
        if not cupy.cuda.runtime.getDeviceCount():
            raise RuntimeError("no CUDA device was found")
        import_module("majorant.optim.gpu_kernels")
    except ModuleNotFoundError as error:
        raise InputError(f"--backend cupy cannot run: {error}; install majorant[cuda]") from None
    except Exception as error:  # Without a driver, CuPy and CUDA raise errors of their own.
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"--backend cupy needs a working GPU: {reason}") from None
    return cupy


class _Twin:
    """A host array and the memory around it, on the device."""

    def __init__(self, array: Array) -> None:
        owner = link = array
        while (link := getattr(link, "base", None)) is not None:  # type: ignore[assignment]
            owner = link if isinstance(link, np.ndarray) and link.dtype == array.dtype else owner
        low, high = ((end - owner.ctypes.data) // array.itemsize for end in byte_bounds(array))
        first = max(low - _NEIGHBOURS, 0)
        self._host = owner.ravel("K")[first : high + _NEIGHBOURS]
        self._mirror = self._host.copy()
        self.memory = _cupy.asarray(self._mirror)
        strides = [abs(stride) for stride in array.strides]
        view = _cupy.lib.stride_tricks.as_strided(self.memory[low - first :], array.shape, strides)
        flips = [slice(None, None, -1 if stride < 0 else 1) for stride in array.strides]
        self.array = view[(*flips, ...)]

    def push(self) -> None:
        if self._mirror.tobytes() != self._host.tobytes():
            self._mirror = self._host.copy()
            self.memory[...] = _cupy.asarray(self._mirror)

    def receive(self, data: Array) -> None:
        """Only what has changed, since two twins may overlap."""
        now, bits = data.view(self._host.dtype), f"u{self._host.itemsize}"
        if (changed := now.view(bits) != self._mirror.view(bits)).any():
            self._host[changed], self._mirror = now[changed], now


def _pull(twins: list[_Twin]) -> None:
    """All at once, since each wait costs a turn on a GPU that the workers share."""
    if twins:
        data = np.concatenate([twin.memory.view(np.uint8) for twin in twins]).get()  # type: ignore[attr-defined]
        ends = np.cumsum([twin.memory.nbytes for twin in twins])
        for twin, part in zip(twins, np.split(data, ends[:-1]), strict=True):
            twin.receive(part)


class _Bridge:
    """Stands for an object of the library. `twins` are the arrays that it updates in place."""

    def __init__(self, target: Any, twins: list[_Twin], takes_data: bool = True) -> None:
        self._target, self._twins, self._takes_data = target, twins, takes_data

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        passed, twins = list(arguments), list(self._twins)
        if self._takes_data:
            place = next((i for i, value in enumerate(passed) if not callable(value)), 0)
            passed[place : place + 1] = [_sent(value, twins) for value in passed[place : place + 1]]
        for twin in twins:
            twin.push()
        try:
            result = self._target(*passed, **options)
        finally:
            _pull(twins)
        return _received(result, twins if isinstance(self._target, type) else self._twins)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._target, name)
        if callable(value):
            return _Bridge(value, self._twins, name in _TAKING_DATA)
        return _received(value, self._twins)


def _sent(value: Any, twins: list[_Twin]) -> Any:
    if isinstance(value, list):
        return [_sent(item, twins) for item in value]
    if sparse.issparse(value):
        return import_module("cupyx.scipy.sparse").csr_matrix(cast(Any, value).tocsr())
    if not isinstance(value, np.ndarray):
        return value
    if not value.size:
        return _cupy.asarray(value)
    twins.append(_Twin(value))
    return twins[-1].array


def _received(value: Any, twins: list[_Twin]) -> Any:
    if isinstance(value, list):
        return [_received(item, twins) for item in value]
    if isinstance(value, dict):
        return {key: _received(item, twins) for key, item in value.items()}
    if any(hasattr(value, method) for method in _TAKING_DATA):
        return _Bridge(value, twins)
    return to_host(value)

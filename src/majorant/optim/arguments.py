"""Checks of the parameters and gradients that an optimizer is given."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.ma import MaskedArray

from majorant._arrays import host_address, layout_of, on_device, place_of
from majorant._checks import Array

type Arrays = Array | Iterable[Array]

# Comparing two interleaved arrays takes as long as sorting this many of their addresses.
_ELEMENTS_PER_PAIR = 16


def as_list(name: str, arrays: Arrays) -> list[Any]:
    if isinstance(arrays, (list, tuple)):
        return list(arrays)
    if isinstance(arrays, (np.ndarray, np.generic)) or on_device(arrays):
        return [arrays]
    # Iterating over a mapping or another library's array would hide the real mistake.
    if not isinstance(arrays, Iterable) or hasattr(arrays, "keys") or hasattr(arrays, "shape"):
        raise TypeError(
            f"{name} must be a NumPy or CuPy array, or a list of them, got {type(arrays)}"
        )
    return list(arrays)


def checked_params(params: Arrays) -> list[Array]:
    arrays = [_float_array(f"params[{i}]", p) for i, p in enumerate(as_list("params", params))]
    if not arrays:
        raise ValueError("params is empty")
    require_writeable(arrays)
    for index, param in enumerate(arrays):
        _require_beside(f"params[{index}]", param, "params[0]", arrays[0])
        if _overlaps_itself(param):
            raise ValueError(f"params[{index}] has elements that share memory")
    _require_disjoint(list(map(layout_of, arrays)))
    return arrays


def checked_grad(index: int, grad: object, param: Array) -> Array:
    name = f"grads[{index}]"
    # Arithmetic on a 0-d array gives a NumPy scalar.
    array = _float_array(name, np.asarray(grad) if isinstance(grad, np.generic) else grad)
    _require_beside(name, array, f"params[{index}]", param)
    if array.shape != param.shape:
        raise ValueError(f"{name} has shape {array.shape}, but params[{index}] has {param.shape}")
    if array.dtype != param.dtype:
        raise TypeError(f"{name} has dtype {array.dtype}, but params[{index}] has {param.dtype}")
    return array


def require_writeable(params: list[Array]) -> None:
    for index, param in enumerate(params):
        if not (on_device(param) or param.flags.writeable):
            raise ValueError(f"params[{index}] is read-only")


def refusal(index: int, problem: str) -> FloatingPointError:
    return FloatingPointError(f"grads[{index}] {problem}; nothing was modified")


def _require_beside(name: str, array: Array, other_name: str, other: Array) -> None:
    if place_of(array) != place_of(other):
        raise TypeError(f"{name} is on {place_of(array)}, but {other_name} is on {place_of(other)}")


def _float_array(name: str, array: Any) -> Array:
    if not (isinstance(array, np.ndarray) or on_device(array)) or isinstance(array, MaskedArray):
        raise TypeError(f"{name} must be a NumPy or CuPy array, got {type(array).__name__}")
    if array.dtype not in (np.float32, np.float64):
        raise TypeError(f"{name} must be native float32 or float64, got dtype {array.dtype}")
    checked: Array = array
    return checked


def _overlaps_itself(array: Array) -> bool:
    extent = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < extent:
            return array.size > 0
        extent += stride * (length - 1)
    return False


def _require_disjoint(arrays: list[Array]) -> None:
    spans = sorted((*byte_bounds(array), index) for index, array in enumerate(arrays) if array.size)
    starts, stops, order = np.array(spans, np.int64).reshape(-1, 3).T
    # The spans that begin inside the k-th are those from k + 1 up to ends[k].
    ends = np.searchsorted(starts, stops)
    met = ends - np.arange(1, len(ends) + 1)
    reached = np.maximum.accumulate(ends)[:-1] > np.arange(1, len(ends))
    tangled = order[(met > 0) | np.append(False, reached)].tolist()
    if _ELEMENTS_PER_PAIR * met.sum() <= sum(arrays[index].size for index in tangled):
        pairs = ((order[k], j) for k in np.flatnonzero(met) for j in order[k + 1 : ends[k]])
        shared = next((p for p in pairs if np.shares_memory(arrays[p[0]], arrays[p[1]])), None)
    else:
        shared = _shared_element(arrays, tangled)
    if shared:
        raise ValueError(f"params[{min(shared)}] and params[{max(shared)}] share memory")


def _shared_element(arrays: list[Array], indices: list[int]) -> tuple[int, int] | None:
    """Two of these arrays that overlap, found by sorting the addresses of all their elements."""
    addresses = np.concatenate([_addresses(arrays[index]) for index in indices])
    order = np.argsort(addresses, kind="stable")
    owners = np.repeat(indices, [arrays[index].size for index in indices])[order]
    widths = np.array([array.itemsize for array in arrays], np.int8)[owners[:-1]]
    clashes = np.flatnonzero(np.diff(addresses[order]) < widths)
    return (owners[clashes[0]], owners[clashes[0] + 1]) if clashes.size else None


def _addresses(array: Array) -> Array:
    addresses = np.array(host_address(array), np.int64)
    for length, stride in zip(array.shape, array.strides, strict=True):
        addresses = addresses[..., None] + stride * np.arange(length)
    return addresses.ravel()

"""A strict stand-in for CuPy, on host memory, with kernels in Numba's CUDA simulator.

Like CuPy it refuses to mix with NumPy arrays or to become one implicitly, returns 0-d arrays for
scalars, raises no floating-point flags, and lacks `flags.writeable`, `initial=` and `accumulate`.
Its arithmetic flushes subnormal float32 numbers to zero. It refuses a decomposition whose failure
CuPy would ignore, or that CuPy would give to Jacobi's method though it is large. `traffic` counts
what crosses to the host. It shows nothing about a real device.
"""

import operator
import os
import sys
import threading
from collections import Counter
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

import numpy

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
__version__ = "simulated"

traffic = Counter()
"""`waits` for the device, `downloaded` elements and kernel `launches`."""

settings = SimpleNamespace(linalg="ignore")
stream = SimpleNamespace(ptr=0, synchronize=lambda: traffic.update(waits=1))
pool = SimpleNamespace(malloc=None, total_bytes=lambda: 0, free_all_blocks=lambda: None)
hooks = []


class MemoryHook:
    def __enter__(self):
        hooks.append(self)

    def __exit__(self, *_):
        hooks.remove(self)


cuda = SimpleNamespace(
    MemoryHook=MemoryHook,
    get_current_stream=lambda: stream,
    MemoryPool=lambda: pool,
    using_allocator=lambda _: nullcontext(),
    runtime=SimpleNamespace(
        getDevice=lambda: 0,
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda _: {"name": b"a stand-in, not a GPU"},
        deviceSynchronize=stream.synchronize,
    ),
)


def get_default_memory_pool():
    return pool


_names = str.split
# Only functions that CuPy has. `qr` and `svd` are left out, since they loop over a batch.
FUNCTIONS = _names("""
    abs allclose arange argsort array_equal bincount broadcast_to clip concatenate copyto
    count_nonzero cumsum diff einsum empty empty_like flatnonzero full full_like isfinite isnan
    maximum mean
    minimum ones ones_like kron packbits repeat searchsorted sign split sqrt stack take tile unique
    where zeros zeros_like linalg.eigh linalg.eigvalsh linalg.norm
    lib.stride_tricks.as_strided
""")
_METHODS = _names("""
    all any argmax argmin astype clip copy diagonal fill max mean min ravel reshape sum swapaxes
    transpose view
""")
_MOVING = _names("""
    as_strided broadcast_to copy copyto diagonal fill ravel repeat reshape split swapaxes take tile
    transpose view where
""")


def _unwrapped(value):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, numpy.ndarray) and value.ndim:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return type(value)(map(_unwrapped, value)) if type(value) in (list, tuple) else value


def _wrapped(value):
    if isinstance(value, numpy.ndarray | numpy.generic | bool):
        return ndarray(numpy.asarray(value))
    if isinstance(value, list | tuple):
        return tuple(map(_wrapped, value))
    return value


def _flushed(value):
    if type(value) in (list, tuple):
        return type(value)(map(_flushed, value))
    if getattr(value, "dtype", None) != numpy.float32:
        return value
    subnormal = (numpy.abs(value) < numpy.finfo(numpy.float32).tiny) & (value != 0)
    return numpy.where(subnormal, value * 0, value) if subnormal.any() else value


def _computes(name, arguments, options):
    """Anything else only moves bits, and so keeps a subnormal number."""
    if name == "astype":
        return arguments[0].dtype != arguments[1]
    if name == "setitem":
        return getattr(arguments[2], "dtype", None) != arguments[0].dtype
    if name in ("concatenate", "stack"):
        return (
            len({a.dtype for a in arguments[0]} | {options.get("dtype", arguments[0][0].dtype)}) > 1
        )
    return name not in _MOVING and not name.endswith("_like")


def _as_cupy_would(function, arguments, options):
    name = function.__name__
    if name in ("eigh", "eigvalsh"):
        assert settings.linalg == "raise", f"CuPy would ignore a failure of {name}"
        large = arguments[0].ndim > 2 and arguments[0].shape[-1] > 32
        assert not large, "CuPy would use Jacobi's method on a large matrix"
    if not _computes(name, arguments, options):
        return function(*arguments, **options)
    if name == "setitem":
        target, index, values = arguments
        return function(target, index, _flushed(numpy.asarray(_flushed(values), target.dtype)))
    in_place = name.startswith("__i") and name != "__invert__"
    result = function(*arguments[:in_place], *_flushed(arguments[in_place:]), **options)
    if (in_place or "out" in options) and (flushed := _flushed(result)) is not result:
        result[...] = flushed
    return _flushed(result)


def _on_device(function):
    def call(*arguments, **options):
        if unsupported := {"initial", "where"} & set(options):
            raise TypeError(f"unexpected keyword arguments {unsupported}")
        options = {name: _unwrapped(value) for name, value in options.items()}
        with numpy.errstate(all="ignore"):
            return _wrapped(_as_cupy_would(function, _unwrapped(arguments), options))

    return call


def _waiting(convert):
    return lambda array, *arguments: convert(array.get(), *arguments)


class ndarray:
    __array_priority__ = 100
    __hash__ = None
    device = SimpleNamespace(id=0, mem_info=(2**33, 2**33))

    def __init__(self, host):
        self._host = host

    def get(self):
        traffic.update(waits=1, downloaded=self.size)
        return self._host.copy()

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data if self.size else 0, device_id=0)

    @property
    def flags(self):
        flags = self._host.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    def __len__(self):
        return len(self._host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index):
        index = index if isinstance(index, numpy.ndarray) else _unwrapped(index)
        return _wrapped(self._host[index])

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return _on_device(ufunc)(*inputs, **options) if method == "__call__" else NotImplemented

    def __array_function__(self, function, types, arguments, options):
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        return _on_device(function)(*arguments, **options) if name in FUNCTIONS else NotImplemented

    __setitem__ = _on_device(operator.setitem)
    __bool__, __float__, __int__, __format__ = map(_waiting, (bool, float, int, format))
    item, tolist = map(_waiting, (numpy.ndarray.item, numpy.ndarray.tolist))
    T = property(_on_device(numpy.transpose))


for _name in ("dtype", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
    setattr(ndarray, _name, property(operator.attrgetter(f"_host.{_name}")))
for _name in _METHODS:
    setattr(ndarray, _name, _on_device(getattr(numpy.ndarray, _name)))
for _name in _names("add sub mul truediv pow matmul and or xor lt le gt ge eq ne abs neg invert"):
    for _special in (f"__{_name}__", f"__r{_name}__", f"__i{_name}__"):
        if hasattr(numpy.ndarray, _special):
            setattr(ndarray, _special, _on_device(getattr(numpy.ndarray, _special)))
for _name in FUNCTIONS:
    _home, (*_path, _last) = sys.modules[__name__], _name.split(".")
    for _part in _path:
        _home = vars(_home).setdefault(_part, SimpleNamespace())
    setattr(_home, _last, _on_device(operator.attrgetter(_name)(numpy)))


def asarray(values, dtype=None, order="K"):
    if isinstance(values, ndarray):
        return ndarray(numpy.asarray(values._host, dtype, order))
    for hook in hooks:
        hook.malloc_preprocess(device_id=0)
    return ndarray(numpy.array(values, dtype, order=order))


def ElementwiseKernel(inputs, outputs, operation, name):
    """Only for a conversion, which as an instruction of its own keeps subnormal numbers."""
    assert operation.startswith('asm("cvt')

    def convert(array):
        assert array.dtype == inputs.split()[0]
        with numpy.errstate(all="ignore"):
            return ndarray(array._host.astype(outputs.split()[0], order="C"))

    return convert


def asnumpy(array):
    return array.get() if isinstance(array, ndarray) else numpy.asarray(array)


def _passed(value, kind):
    """A launch goes by the Python type, and passes nothing of an array but its address."""
    if isinstance(value, ndarray):
        assert (f"{value.dtype}*", value.flags.c_contiguous) == (str(kind), True)
        return value._host.reshape(-1)
    assert {int: "int64", float: "float64"}.get(type(value), type(value).__name__) == str(kind)
    return value


def _use_the_simulator():
    """The simulator polls a Python thread for each of a block's, so one is far the quickest."""
    from majorant import _cuda  # isort: skip
    from numba.cuda.simulator.kernel import BlockManager, Dim3
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    def device_kernel(function, signature, *variant):
        kernel, last = _cuda.cuda.jit(function), len(signature) - 1

        def launch(grid, block, arguments):
            traffic.update(launches=1)
            values = list(map(_passed, arguments, [*signature[:last], *signature[last]]))
            assert len(arguments) == last + len(signature[last])
            kernel[grid, block](*values[:last], tuple(values[last:]))

        return launch

    def run_in_this_thread(manager, block, *arguments):
        this = threading.current_thread()
        this.blockIdx, this.threadIdx, this.syncthreads = Dim3(*block), Dim3(0, 0, 0), lambda: None
        manager._f(*arguments)

    def allocate(shared, *arguments, lock=threading.Lock(), array=FakeCUDAShared.array):  # noqa: B008
        # Threads that ask at once could each get their own. The kernels have one shared array.
        with lock:
            return array(shared, *arguments)

    threads = int(os.environ.get("SIMULATED_THREADS", 1))
    if threads == 1:
        BlockManager.run = run_in_this_thread
    else:
        sys.setswitchinterval(1e-5)
    FakeCUDAShared.array = allocate
    _cuda.device_kernel, _cuda.carray = device_kernel, lambda array, size: array[:size]
    for name, blocks in [("optim.gpu_kernels", 5), ("svm.gpu_passes", 2)]:
        kernels = import_module(f"majorant.{name}")
        kernels.THREADS, kernels.MOST_BLOCKS = threads, blocks


_use_the_simulator()

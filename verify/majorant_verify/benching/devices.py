"""What timing needs of each library on the CPU or a GPU: waiting, copying, and peak memory."""

import ctypes
import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from majorant_verify import InputError
from majorant_verify.benching.timer import Call, Job
from majorant_verify.subjects.numpy import Library, Stepper

DEVICES = ("cpu", "cuda")

_STATUS = Path("/proc/self/status")


def host_peak(call: Call) -> int | None:
    """How far the call raises the resident memory at its highest. Only Linux can tell."""

    def resident(field: str) -> int:
        return 1024 * int(
            re.findall(rf"{field}:\s*(\d+)", _STATUS.read_text("utf-8", "replace"))[0]
        )

    try:
        ctypes.CDLL(None).malloc_trim(0)  # Otherwise the call may reuse freed pages unseen.
        _STATUS.with_name("clear_refs").write_text("5")  # Resets the high-water mark.
    except (OSError, AttributeError):
        call()
        return None
    before = resident("VmRSS")
    call()
    return max(resident("VmHWM") - before, 0)


class Device:
    """NumPy on the CPU, and the base of the others. An absent device is an `InputError`."""

    def __init__(self, library: Library, kind: str) -> None:
        self.library, self.kind = library, kind

    def name(self) -> str:
        info = Path("/proc/cpuinfo")
        models = (
            re.findall(r"model name\s*: (.*)", info.read_text("utf-8")) if info.exists() else []
        )
        return f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores"

    def current(self) -> AbstractContextManager[object]:
        """A context in which the library's new arrays are on this device."""
        return nullcontext()

    def wait(self, stepper: Stepper | None = None) -> None:
        """Return when the work that was started is done."""

    def peak(self, call: Call) -> int | None:
        """Make the call, and return the most bytes that it had allocated at any time."""
        return host_peak(call)

    def release(self) -> None:
        """Hand back the memory that is cached, which another library could not use."""

    def step(self, stepper: Stepper, grads: list[Any]) -> Call:
        """The call that repeats the last step, with nothing of the harness around it."""
        return partial(stepper.optimizer.step, list(grads))

    def memory(self, start: Callable[[], tuple[Stepper, list[Any]]]) -> tuple[int | None, ...]:
        """The peak while `start` builds an optimizer and steps it, and that of one more step."""
        made: list[Any] = []
        return self.peak(lambda: made.extend(start())), self.peak(self.step(*made))

    def copy(self, source: Any, target: Any) -> Job:
        """The quickest copy of an array. On the CPU both are NumPy's."""
        # One thread cannot use all the bandwidth that a threaded step can.
        threads = getattr(os, "process_cpu_count", os.cpu_count)() or 1
        pool = ThreadPoolExecutor(threads)  # Its threads end when it is dropped.
        parts = np.array_split(target, threads), np.array_split(source, threads)
        return Job(lambda: list(pool.map(np.copyto, *parts)), lambda: None)


class _CuPy(Device):
    def __init__(self, library: Library, kind: str) -> None:
        super().__init__(library, kind)
        self._cupy = import_module("cupy")
        try:
            self._cupy.cuda.runtime.getDeviceCount()
        except RuntimeError as error:
            raise InputError(f"CuPy finds no GPU: {error}") from None

    def name(self) -> str:
        runtime = self._cupy.cuda.runtime
        return str(runtime.getDeviceProperties(runtime.getDevice())["name"].decode())

    def wait(self, stepper: Stepper | None = None) -> None:
        # The whole device, since a kernel may have a stream of its own.
        self._cupy.cuda.runtime.deviceSynchronize()

    def peak(self, call: Call) -> int:
        pool = self._cupy.cuda.MemoryPool()  # A pool keeps what is freed, so it only grows.
        with self._cupy.cuda.using_allocator(pool.malloc):
            call()
        self.wait()
        return int(pool.total_bytes())

    def release(self) -> None:
        self._cupy.get_default_memory_pool().free_all_blocks()

    def copy(self, source: Any, target: Any) -> Job:
        # This is the driver's copy. An assignment would launch a slower kernel.
        return Job(partial(self._cupy.copyto, target, source), self.wait)


class _Torch(Device):
    def step(self, stepper: Stepper, grads: list[Any]) -> Call:
        if any(param.grad is None for param in stepper.params):
            return partial(stepper.step, grads)  # It drops its gradients, and would then idle.
        step: Call = stepper.optimizer.step
        return step


class _TorchCuda(_Torch):
    def __init__(self, library: Library, kind: str) -> None:
        super().__init__(library, kind)
        self._cuda = import_module("torch").cuda
        if not self._cuda.is_available():
            raise InputError("torch finds no GPU")

    def name(self) -> str:
        return str(self._cuda.get_device_name())

    def wait(self, stepper: Stepper | None = None) -> None:
        self._cuda.synchronize()

    def peak(self, call: Call) -> int:
        self._cuda.reset_peak_memory_stats()
        before = self._cuda.memory_allocated()
        call()
        return int(self._cuda.max_memory_allocated() - before)

    def release(self) -> None:
        self._cuda.empty_cache()

    def copy(self, source: Any, target: Any) -> Job:
        return Job(partial(target.copy_, source), self.wait)


class _Jax(Device):
    def __init__(self, library: Library, kind: str) -> None:
        super().__init__(library, kind)
        self._jax = import_module("jax")
        try:
            self._device = self._jax.devices(kind)[0]
        except RuntimeError as error:
            raise InputError(f"JAX finds no {kind} device: {error}") from None

    def name(self) -> str:
        return super().name() if self.kind == "cpu" else str(self._device.device_kind)

    def current(self) -> AbstractContextManager[object]:
        context: AbstractContextManager[object] = self._jax.default_device(self._device)
        return context

    def wait(self, stepper: Any = None) -> None:
        self._jax.block_until_ready((stepper.params, stepper.state))

    def step(self, stepper: Stepper, grads: list[Any]) -> Call:
        return partial(stepper.step, grads)

    def memory(self, start: Callable[[], tuple[Any, list[Any]]]) -> tuple[int | None, ...]:
        """From XLA's plan for the step, since JAX's own peak cannot be reset."""
        stepper, grads = start()
        if not hasattr(stepper.advance, "lower"):
            return None, None
        lowered = stepper.advance.lower(grads, stepper.state, stepper.params)
        if (plan := lowered.compile().memory_analysis()) is None:
            return None, None
        passing = plan.temp_size_in_bytes + plan.output_size_in_bytes - plan.alias_size_in_bytes
        return passing + sum(leaf.nbytes for leaf in self._jax.tree.leaves(stepper.state)), passing

    def copy(self, source: Any, target: Any) -> Job:
        if self.kind == "cpu":
            return super().copy(source, target)
        last = [target]
        return Job(lambda: last.__setitem__(0, source.copy()), lambda: last[0].block_until_ready())


def device_of(library: Library, kind: str) -> Device:
    if library.name == "torch":
        return (_Torch if kind == "cpu" else _TorchCuda)(library, kind)
    if library.name != "optax" and library.name != (needed := "numpy" if kind == "cpu" else "cupy"):
        raise InputError(f"{library.name} does not run on {kind}; {needed} does")
    return {"numpy": Device, "cupy": _CuPy, "optax": _Jax}[library.name](library, kind)

"""`bench` on the stand-in for CuPy. test_bench.py runs it in a process of its own."""

from contextlib import nullcontext
from types import SimpleNamespace

import cupy
import numpy

from majorant_verify import bench
from majorant_verify.benching import measuring
from majorant_verify.checking import timed

# What only `bench` asks of CuPy.
pool = SimpleNamespace(malloc=None, total_bytes=lambda: 0, free_all_blocks=lambda: None)
cupy.get_default_memory_pool = cupy.cuda.MemoryPool = lambda: pool
cupy.cuda.using_allocator = nullcontext
cupy.cuda.runtime.deviceSynchronize = cupy.stream.synchronize
cupy.cuda.runtime.getDeviceProperties = lambda _: {"name": b"a stand-in"}
cupy.copyto = cupy._on_device(numpy.copyto)
cupy.ndarray.argmin = cupy._on_device(numpy.ndarray.argmin)

timed._HUGE, measuring._COPIED = 1000, (2000, 2000)
SIZE = 10**6


class SGD:
    def __init__(self, params, lr):
        self.params, self.lr = params, lr

    def step(self, grads):
        for param, grad in zip(self.params, grads, strict=True):
            param -= self.lr * grad


settings = {"device": "cuda", "checks": (), "turns": 3, "out": False}
report = bench(SGD, "sgd", sizes=SIZE, against=[], **settings)
assert report.ok, report
assert report.machine == "a stand-in"
assert 0 < cupy.traffic["downloaded"] < SIZE / 4, cupy.traffic

report = bench("majorant:Adam", "adam", sizes="40,9", against=[], **settings)
assert report.ok, report
assert cupy.traffic["launches"] > 10

"""`bench` on the stand-in for CuPy. test_bench.py runs it in a process of its own."""

import cupy

from majorant_verify import bench
from majorant_verify.benching import measuring
from majorant_verify.checking.checks import timed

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
assert report.machine == "a stand-in, not a GPU"
assert 0 < cupy.traffic["downloaded"] < SIZE / 4, cupy.traffic

report = bench("majorant:Adam", "adam", sizes="40,9", against=[], **settings)
assert report.ok, report
assert cupy.traffic["launches"] > 10

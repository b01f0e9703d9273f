"""Every kernel compiles for sm_90. This needs no GPU, and runs on none."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("numba_cuda")

from majorant import _cuda
from majorant.optim import gpu_kernels, kernels
from majorant.optim.rule import Coefficients, Parts
from majorant.svm import gpu_passes

DTYPES = [np.dtype(np.float32), np.dtype(np.float64)]
PARTS = [
    Parts(momentum, squares, envelope)
    for momentum in (False, True)
    for squares, envelope in [(False, False), (True, False), (True, True)]
]


@pytest.fixture(autouse=True)
def a_device_to_compile_for(monkeypatch):
    """numba-cuda asks the current device for its architecture when it compiles a built-in."""
    device = SimpleNamespace(compute_capability=(9, 0))
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)


def compiled(function, dtype):
    ptx = _cuda.ptx(function, gpu_kernels.signature(dtype), (9, 0))
    assert ".target sm_90" in ptx
    assert _cuda.machine_code(ptx, (9, 0)).startswith(b"\x7fELF")
    # A launch passes seven words, and then each coefficient by itself.
    widths = re.findall(r"\.param \.[a-z](\d+) majorant_param", ptx)
    assert widths == ["64"] * 7 + [str(8 * dtype.itemsize)] * len(Coefficients._fields)
    return ptx


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("mode", ["plain", "tracked", "trial"])
@pytest.mark.parametrize("parts", PARTS, ids=lambda parts: "".join(map(str, map(int, parts))))
def test_sweep(parts, mode, dtype):
    ptx = compiled(gpu_kernels.sweep_function(dtype, parts, mode), dtype)
    assert re.search(r"ld\.(global\.)?v[24]\.[fb](32|64)", ptx)
    assert bool(re.search(r"st\.(global\.)?v[24]\.[fb](32|64)", ptx)) == (mode != "trial")
    assert ("sqrt.rn" in ptx) == parts.squares
    assert ".local" not in ptx
    assert not re.search(r"\.(approx|ftz)", ptx)
    if dtype == np.float32:
        # Only the energy's terms, and their sum, are float64: nothing flows back into the update.
        assert not re.search(r"(div|sqrt)\.rn\.f64|cvt\.rn\.f32\.f64", ptx)
        assert mode != "plain" or not re.search(r"(add|sub|mul|fma|cvt)\S*\.f64", ptx)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("column", [kernels.GRAD, kernels.PARAM])
def test_peak(column, dtype):
    ptx = compiled(gpu_kernels.peak_function(dtype, column), dtype)
    assert re.search(r"ld\.(global\.)?v[24]\.[fb](32|64)", ptx)


@pytest.mark.parametrize(
    ("loop", "numbers", "vectors"), [("move", 1, 9), ("derivatives", 1, 5), ("loss", 2, 3)]
)
def test_svm_pass(loop, numbers, vectors):
    function = gpu_passes.kernel_function(getattr(gpu_passes, loop))
    ptx = _cuda.ptx(function, gpu_passes.signature(numbers, vectors), (9, 0))
    assert _cuda.machine_code(ptx, (9, 0)).startswith(b"\x7fELF")
    assert re.findall(r"\.param \.[a-z](\d+) majorant_", ptx) == ["64"] * (2 + numbers + vectors)
    assert ".local" not in ptx


def test_a_kernel_is_compiled_once_for_each_variant(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    dtype, signature = DTYPES[0], gpu_kernels.signature(DTYPES[0])

    def code(column):
        function = gpu_kernels.peak_function(dtype, column)
        return _cuda.cached_machine_code(function, signature, (9, 0), (column,))

    first, second = code(kernels.GRAD), code(kernels.PARAM)
    monkeypatch.delattr(_cuda, "ptx")
    assert code(kernels.GRAD) == first != second == code(kernels.PARAM)
    assert [path.suffix for path in tmp_path.glob("*/*")] == [".cubin"] * 2
    assert not hasattr(np, "row_stack")

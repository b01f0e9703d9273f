"""The scalar rule compiles unchanged into a CUDA kernel. This needs no GPU, and runs on none."""

import numpy as np
import pytest

from majorant.optim.rule import Coefficients, advance


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("parts", [(False, False, False), (True, True, True)])
def test_the_rule_compiles_to_ptx_in_its_own_precision(dtype, parts):
    pytest.importorskip("numba_cuda")
    from numba import cuda, typeof

    has_momentum, has_squares, has_envelope = parts

    def kernel(c, x):
        i = cuda.grid(1)
        x[0, i], x[2, i], x[3, i], x[4, i], x[5, i], x[6, i], x[7, i] = advance(
            has_momentum, has_squares, has_envelope, c, x[0, i], x[1, i], x[2, i], x[3, i], x[4, i]
        )

    coefficients = Coefficients(*np.ones(len(Coefficients._fields), dtype))
    signature = (typeof(coefficients), typeof(np.ones((8, 2), dtype)))
    ptx, _ = cuda.compile_ptx(kernel, signature, cc=(9, 0))
    assert (".f64" in ptx) == (dtype is np.float64)
    assert ("sqrt" in ptx) == has_squares

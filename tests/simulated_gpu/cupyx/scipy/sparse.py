"""CuPy's sparse matrices, as far as the library uses them."""

import cupy
import numpy
from scipy import sparse


def issparse(value):
    return isinstance(value, csr_matrix)


def _wrapped(value):
    if not sparse.issparse(value):
        return cupy.ndarray(numpy.asarray(value))
    matrix = object.__new__(csr_matrix)
    matrix._host = value
    return matrix


def _on_device(name):
    def call(matrix, *arguments, **options):
        hosts = (each._host if issparse(each) else cupy._unwrapped(each) for each in arguments)
        return _wrapped(getattr(matrix._host, name)(*hosts, **options))

    return call


class csr_matrix:
    __array_ufunc__ = None

    def __init__(self, values):
        source = values._host if isinstance(values, cupy.ndarray) else values
        self._host = sparse.csr_matrix(source, copy=True)

    def get(self):
        cupy.traffic.update(waits=1, downloaded=self._host.nnz)
        return self._host.copy()

    def sum_duplicates(self):
        self._host.sum_duplicates()

    shape = property(lambda matrix: matrix._host.shape)
    dtype = property(lambda matrix: matrix._host.dtype)
    has_canonical_format = property(lambda matrix: matrix._host.has_canonical_format)
    data = property(lambda matrix: _wrapped(matrix._host.data))
    T = property(_on_device("transpose"))


for _name in ("astype", "copy", "max", "power", "toarray", "tocsr"):
    setattr(csr_matrix, _name, _on_device(_name))
for _name in ("__abs__", "__getitem__", "__matmul__", "__sub__"):
    setattr(csr_matrix, _name, _on_device(_name))

"""The real data that the pathwise laws run on."""

import bz2
import gzip
import io
import lzma
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from majorant_verify.errors import InputError
from majorant_verify.tolerance import Array

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Gradients are also taken in float32, where their squares have to stay finite.
_LARGEST_VALUE = 1e15


@dataclass(frozen=True)
class Dataset:
    name: str
    X: Any
    """A CSR array."""
    y: Array
    """−1.0 or 1.0."""


def default_dataset() -> Dataset:
    """The Wisconsin breast cancer data (Wolberg, Street and Mangasarian), unscaled."""
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    return Dataset("breast cancer (scikit-learn)", sparse.csr_array(X), 2.0 * y - 1)


def read_libsvm(path: Path) -> Dataset:
    """Read a LIBSVM file. The commonest label becomes −1, and every other +1.

    Empty columns are dropped, so it makes no difference whether indices start at 0 or 1.
    """
    from sklearn.datasets import load_svmlight_file

    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            X, labels = load_svmlight_file(io.BytesIO(file.read().encode()), zero_based=True)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, plain or named .gz, .bz2 or .xz") from None
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot decompress {path}: {error}") from None
    except (ValueError, OverflowError) as error:
        form = "lines of 'label index:value ...'"
        raise InputError(f"{path} is not in LIBSVM format ({form}): {error}") from None
    X.eliminate_zeros()
    classes, counts = np.unique(labels, return_counts=True)
    if not (np.isfinite(labels).all() and (np.abs(X.data) <= _LARGEST_VALUE).all()):
        raise InputError(f"{path} has a value that is NaN or beyond ±{_LARGEST_VALUE:g}")
    if len(classes) < 2 or not X.nnz:
        raise InputError(f"{path} needs rows of at least two labels, and a non-zero feature")
    used, columns = np.unique(X.indices, return_inverse=True)
    compact = sparse.csr_array((X.data, columns, X.indptr), shape=(len(labels), len(used)))
    return Dataset(path.name, compact, np.where(labels == classes[counts.argmax()], -1.0, 1.0))

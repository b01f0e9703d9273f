"""The real data that the pathwise laws run on."""

from pathlib import Path

import numpy as np
from scipy import sparse

from majorant_verify import InputError
from majorant_verify.law import Dataset

# Gradients are also taken in float32, where their squares have to stay finite.
_LARGEST_VALUE = 1e15


def default_dataset() -> Dataset:
    """The Wisconsin breast cancer data (Wolberg, Street and Mangasarian), unscaled."""
    from sklearn.datasets import load_breast_cancer

    X, y = load_breast_cancer(return_X_y=True)
    return Dataset("breast cancer (scikit-learn)", sparse.csr_array(X), 2.0 * y - 1)


def read_libsvm(path: Path) -> Dataset:
    """Read a LIBSVM file. The commonest label becomes −1, and every other +1.

    Empty columns are dropped, so it makes no difference whether indices start at 0 or 1.
    """
    from majorant.svm.files import libsvm, model, text

    try:
        X, labels = libsvm.read_libsvm(path, index_base=0)
    except text.FileError as error:
        raise InputError(str(error)) from None
    X.eliminate_zeros()
    classes, counts = np.unique(labels, return_counts=True)
    if (np.abs(X.data) > _LARGEST_VALUE).any():
        raise InputError(f"{path} has a value beyond ±{_LARGEST_VALUE:g}")
    if len(classes) < 2 or not X.nnz:
        raise InputError(f"{path} needs rows of at least two labels, and a non-zero feature")
    compact = model.narrowed(X, np.unique(X.indices))
    return Dataset(path.name, compact, np.where(labels == classes[counts.argmax()], -1.0, 1.0))

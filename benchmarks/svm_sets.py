"""The real data sets of the SVM's benchmarks: xz-compressed LIBSVM files in one folder."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

from majorant.svm.files.libsvm import read_libsvm

FOLDER = Path(__file__).parents[2] / "shared" / "data"
# A test file may never use the last feature.
FEATURES = {"covtype.scale": 54, "ijcnn1": 22, "a9a": 123, "rcv1-subset": 47_236}


@cache
def load(name, folder=FOLDER):
    """The rows, with the 32-bit indices that LIBLINEAR needs, and labels of −1 and +1."""
    X, labels = read_libsvm(folder / f"{name}.xz")
    arrays = (X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32))
    shape = (len(labels), FEATURES[name.removesuffix(".t")])
    return sparse.csr_array(arrays, shape), np.where(labels == labels.max(), 1.0, -1.0)

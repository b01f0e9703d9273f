"""Counterexample files: plain JSON that holds the numbers of a case exactly."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from majorant_verify import InputError
from majorant_verify.law import Case
from majorant_verify.results import Counterexample

FORMAT = 1

_DTYPES = ("float32", "float64", "int64", "bool")
_FORMER_NAMES = {"led": "last_iterate"}


def save(path: Path, law_id: str, found: Counterexample) -> None:
    from majorant._output import write_together  # Its package is slow to load.

    fields = {"format": FORMAT, "law": law_id, "failure": _failure(found), "case": found.case}
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, default=_encode, ensure_ascii=False)}"
        for key, value in fields.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    write_together({path: "{\n  " + ",\n  ".join(lines) + "\n}\n"})


def load(path: Path) -> tuple[str, Case]:
    """Return the id of the law, and the case."""
    try:
        document = json.loads(path.read_bytes(), object_hook=_decode)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a counterexample file: {error}") from None
    match document:
        case {"format": version, "law": str(law_id), "case": dict(case)}:
            if version != FORMAT:
                raise InputError(f"{path} has format {version!r}; this release reads {FORMAT}")
            return law_id, {_FORMER_NAMES.get(name) or name: value for name, value in case.items()}
    raise InputError(f"{path} is not a counterexample file: it needs format, law and case")


def digest(case: Case) -> bytes:
    def summary(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return [value.dtype.name, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        return _encode(value)

    return hashlib.sha256(json.dumps(case, default=summary).encode()).digest()


def _failure(found: Counterexample) -> dict[str, Any]:
    """The failure as it is shown, with a side that JSON has no number for as text."""
    return {
        key: str(value) if isinstance(value, float) and not np.isfinite(value) else value
        for key, value in vars(found.failure).items()
        if key != "excerpt"
    }


def _encode(value: Any) -> Any:
    # Python writes the shortest decimal that reads back as the same float64, and every float32
    # is a float64.
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.tolist()}
    if isinstance(value, sparse.csr_array):
        indices, starts = value.indices.astype(np.int64), value.indptr.astype(np.int64)
        return {"shape": value.shape, "csr": [value.data, indices, starts]}
    raise TypeError(f"a case cannot hold a {type(value).__name__}")


def _decode(fields: dict[str, Any]) -> Any:
    if "csr" in fields:
        matrix = sparse.csr_array(tuple(fields["csr"]), shape=tuple(fields["shape"]))
        matrix.check_format()
        return matrix
    if "values" not in fields:
        return fields
    if fields["dtype"] not in _DTYPES:
        raise ValueError(f"an array's dtype must be one of {_DTYPES}, got {fields['dtype']!r}")
    array = np.array(fields["values"], fields["dtype"]).reshape(fields["shape"])
    if not np.isfinite(array).all():
        raise ValueError("an array holds a value that is not a finite number")
    return array

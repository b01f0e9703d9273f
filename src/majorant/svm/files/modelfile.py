"""The model file of `majorant-svm`: plain JSON, with a format number."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from majorant import _checks
from majorant.svm.files.layout import Habits, Layout, Spellings
from majorant.svm.files.model import Model
from majorant.svm.files.scaling import Scaling
from majorant.svm.files.text import FileError, reading
from majorant.svm.kernel import FORMULAS, Kernel

FORMATS = (1, 2)
"""Only a model with scaling needs the second, which a reader that would ignore it refuses."""

_KIND = "majorant-svm model"


def model_text(model: Model) -> str:
    vectors, layout = model.vectors, asdict(model.layout)
    habits = layout.pop("habits")
    fields = {
        "kind": _KIND,
        "format": 2 if model.scaling else 1,
        "classes": model.classes,
        "layout": layout,
        "habits": habits,
        "kernel": asdict(model.kernel),
        "intercepts": model.intercepts,
        "weights": model.weights,
        "vectors": {"shape": vectors.shape, "csr": [vectors.data, vectors.indices, vectors.indptr]},
    }
    if model.scaling:
        fields["scaling"] = model.scaling._asdict()
    return json.dumps(fields, default=np.ndarray.tolist, ensure_ascii=False, allow_nan=False) + "\n"


def read_model(path: Path) -> Model:
    with reading(path, "utf-8-sig") as file:
        try:
            fields = json.load(file)
        except (ValueError, RecursionError) as error:
            raise FileError(f"{path} is not a {_KIND}, or is cut short: {error}") from None
    if not isinstance(fields, dict) or fields.get("kind") != _KIND:
        raise FileError(f"{path} is not a {_KIND}")
    if fields.get("format") not in FORMATS:
        raise FileError(f"{path} has format {fields.get('format')!r}; this release reads 1 and 2")
    try:
        return _checked_model(fields)
    except KeyError as error:
        raise FileError(f"{path} is a damaged model: it lacks {error}") from None
    except (ValueError, TypeError, OverflowError) as error:
        raise FileError(f"{path} is a damaged model: {error}") from None


def _checked_model(fields: dict[str, Any]) -> Model:
    classes, given, habits = fields["classes"], fields["kernel"], Habits(**fields.get("habits", {}))
    layout = Layout(**fields["layout"], habits=habits)
    kernel = Kernel(
        given["function"],
        _checks.number("gamma", given["gamma"], above=0),
        _checks.count("degree", given["degree"], at_least=0),
        _checks.number("coef0", given["coef0"]),
    )
    values, indices, starts = fields["vectors"]["csr"]
    arrays = (_checks.real_array("vectors", values), indices, starts)
    vectors = sparse.csr_array(arrays, shape=tuple(fields["vectors"]["shape"]))
    vectors.check_format()
    intercepts = _checks.real_array("intercepts", fields["intercepts"])
    linear = kernel.function == "linear"
    weights = None if linear else _checks.real_array("weights", fields["weights"])
    scaling = None if fields["format"] == 1 else _scaling(**fields["scaling"])

    problems, (count, width) = 1 if len(classes) == 2 else len(classes), vectors.shape
    sound = {
        "classes": _is_text(classes) and len(classes) >= 2,
        "scaling": scaling is None or _is_sound(scaling, width),
        "kernel": kernel.function in FORMULAS,
        "intercepts": intercepts.shape == (problems,),
        "vectors": count == problems if weights is None else weights.shape == (problems, count),
        "layout": layout.index_base in (0, 1)
        if layout.label is None
        else _is_text([layout.label]) and _is_text(layout.features, width),
        "habits": habits.decimal in (None, ".", ",")
        and habits.spellings in (None, *Spellings)
        and (habits.columns is None or _is_numbered(layout, habits.columns)),
    }
    if wrong := [name for name, holds in sound.items() if not holds]:
        raise ValueError(f"the field {wrong[0]!r} is not valid, or does not fit the others")
    return Model(classes, layout, kernel, vectors, weights, intercepts, scaling)


def _scaling(columns: Any, shifts: Any, spans: Any) -> Scaling:
    numbers = (_checks.real_array("scaling", each) for each in (shifts, spans))
    return Scaling(np.array(columns), *numbers)


def _is_sound(scaling: Scaling, width: int) -> bool:
    columns = scaling.columns
    if columns.dtype.kind != "i" or {part.shape for part in scaling} != {(columns.size,)}:
        return False
    return bool((np.diff(columns, prepend=-1, append=width) > 0).all() and scaling.spans.min() > 0)


def _is_numbered(layout: Layout, columns: int) -> bool:
    names = [layout.label or "", *(layout.features or [])]
    return all(0 < int(name) <= columns for name in names)


def _is_text(items: object, length: int | None = None) -> bool:
    if not isinstance(items, list) or length not in (None, len(items)):
        return False
    return all(isinstance(item, str) for item in items)

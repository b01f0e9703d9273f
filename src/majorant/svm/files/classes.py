"""The classes of a training file. A label that may be something else stops the training."""

import re
import shlex
from collections import Counter
from collections.abc import Hashable, Sequence
from pathlib import Path

import numpy as np

from majorant.svm.files import labels
from majorant.svm.files.cells import marks_of
from majorant.svm.files.layout import Data, Layout
from majorant.svm.files.text import FileError

# More classes than this, with fewer than two rows to each, are measurements or names of rows.
_MANY_CLASSES = 100
# Fewer rows could add up to the next by chance.
_FEWEST_SUMMED = 4
_SUMMARY = re.compile(r"\b((sub)?totals?|sum|mean|average|avg|median)\b", re.IGNORECASE)


def training_classes(data: Data, path: Path, kept: Sequence[str] = ()) -> list[str]:
    """`kept` are labels that the user has declared to be classes."""
    y, spellings = data.labels, data.layout.habits.spellings
    classes, is_kept = labels.classes_of(y, spellings), labels.among(kept)

    def line(label: str) -> int:
        return int(data.lines[np.argmax(y == np.array(label, object))])

    def refusal(label: str, cause: str) -> FileError:
        return FileError(f"line {line(label)} of {path} has the label {label[:60]!r}, {cause}")

    if "" in classes:
        raise FileError(
            f"line {line('')} of {path} has no label; fill it, or pass --drop-label '' to leave "
            "out such rows"
        )
    if len(classes) > max(_MANY_CLASSES, len(y) / 2):
        raise FileError(f"{path} has {len(classes)} labels in {len(y)} rows: they are not classes")
    counts = Counter(labels.encoded(y, classes, spellings).tolist())
    alike: dict[Hashable, str] = {}
    for place, label in enumerate(classes):
        if len(label.splitlines()) > 1:
            raise refusal(label, "which has a line break; write it on one line")
        if not is_kept(label) and _is_taken_from_data(data.layout, label):
            raise refusal(
                label,
                "which is also its column's name in a header of numbers; pass --no-header and "
                "the column's number if there is no header, or else --keep-label",
            )
        other = alike.setdefault(labels.likeness(label), label)
        if other != label and spellings is None:
            raise refusal(
                label,
                f"and line {line(other)} has {other[:60]!r}; pass --spellings merge if they are "
                "one class, or --spellings distinct if they are two",
            )
        if not is_kept(label) and (guess := _no_class(label, counts[place], data)):
            word = shlex.quote(label)
            joint = "=" if label.startswith("-") else " "
            raise refusal(
                label,
                f"which looks like {guess}; pass --drop-label{joint}{word} to leave out such "
                f"rows, or --keep-label{joint}{word} if it is a class",
            )
    if len(classes) < 2:
        raise FileError(f"every row of {path} has the label {classes[0]}; two classes are needed")
    return classes


def _is_taken_from_data(layout: Layout, label: str) -> bool:
    """Whether what passed for the header was a row with this label."""
    named = label == layout.label and not layout.habits.columns
    return named and all(map(marks_of, layout.features or ()))


def _no_class(label: str, count: int, data: Data) -> str:
    """What else the label of `count` rows seems to be."""
    if data.layout.label is None:
        return ""
    if labels.seems_missing(label):
        return "a missing value"
    last = label == data.labels[-1]
    # "average" or "total" may well be a grade, but then it is no rarity.
    rare = count == 1 or (last and 5 * count <= len(data.labels) and "total" in label.lower())
    if "subtotal" in label.lower() or (rare and _SUMMARY.search(label)):
        return "a summary of other rows"
    return "a summary of the rows above" if count == 1 and last and _ends_in_summary(data) else ""


def _ends_in_summary(data: Data) -> bool:
    """Whatever the language, and also where the label is itself a sum."""
    rows, last = data.X[:-1], data.X[-1]
    if len(rows) < _FEWEST_SUMMED or not last.any():
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        sums = rows.sum(axis=0)
        return any(np.allclose(last, sums / n, rtol=5e-3, atol=0) for n in (1, len(rows)))

"""The folder of a run: one run at a time, and no verdict but that run's.

A command imports this before it reads its options, so it must stay quick to load.
"""

import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import NamedTuple

from majorant_verify import InputError


class Output(NamedTuple):
    """A file that a run writes anew, and how to tell it from a user's file of that name."""

    name: str
    mark: bytes
    """A pattern that the file holds."""
    marked_in: str = ""
    """Another file that holds the mark in its place, and is listed later."""


type Outputs = tuple[Output, ...]
"""Runs exclude each other if their last outputs have the same name."""

_JSON = rb'\A\{\s*"format": ?\d+,\s*"ok":'
_PAGE = rb"--good: #\w+; --bad: #\w+; --open:"

LOG = Output("output.log", b"What the code under test printed:")
REPORTS = (
    LOG,
    Output("report.html", _PAGE),
    Output("junit.xml", rb'<testsuite name="majorant\.'),
    Output("report.json", _JSON),
)
AUDIT = (
    Output("schedule.txt", rb'"rates": ?"schedule\.txt"', "audit.json"),
    Output("audit.html", _PAGE),
    Output("audit.json", _JSON),
)
BENCH = (Output("bench.html", _PAGE), Output("bench.json", rb'"majorant": ?\{\s*"format":'))

CHECKED = Path(".majorant")
"""Where `check` makes a folder for each subject, with its options and spec."""


class BusyError(InputError):
    """Another run has the folder."""


_held: set[tuple[int, int, str]] = set()


@contextmanager
def claimed(
    folder: Path, outputs: Outputs, reads: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[Path]:
    """Keep other runs out, and remove an earlier run's outputs. Claims of one thread nest.

    The lock is the system's, so it ends with the process, however that ends. `reads` are files
    that the run may need, and must therefore not remove.
    """
    from filelock import FileLock, Timeout

    written = {os.path.realpath(folder / output.name) for output in outputs}
    if needed := [file for file in reads if os.path.realpath(file) in written]:
        raise InputError(f"this run would replace {needed[0]}; copy it, or choose another --out")
    lock = Path(os.path.realpath(folder), f".{outputs[-1].name}.lock")
    key = os.getpid(), threading.get_ident(), str(lock)
    if key in _held:
        yield folder
        return
    with ExitStack() as stack:
        with writing(folder):
            for parent in reversed(lock.parents):
                if not parent.exists():
                    stack.callback(_quietly, parent.rmdir)  # If the run writes nothing.
            lock.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(lock, blocking=False))
            except Timeout:
                message = f"another run is writing to {folder}; wait, or give each its own --out"
                raise BusyError(message) from None
            stack.callback(_quietly, lock.unlink)
            _clear(folder, outputs)
        stack.callback(_held.discard, key)
        _held.add(key)
        yield folder


@contextmanager
def claimed_or_subfolder(folder: Path, outputs: Outputs) -> Iterator[Path]:
    """For a folder that the user did not choose, and that parallel tests may therefore share."""
    with ExitStack() as stack:
        place, number = folder, 1
        while True:
            try:
                stack.enter_context(claimed(place, outputs))
                break
            except BusyError:
                number += 1
                place = folder / f"run-{number}"
        yield place


def folder_name(subject: str) -> str:
    return re.sub(r"\W+", "-", subject).strip("-")[-80:]


def withdraw_reports(subject: str) -> None:
    """After a refused call, which may be too wrong to tell which of these folders is its own."""
    for folder in CHECKED.glob(f"{folder_name(subject)}-{'[0-9a-f]' * 8}"):
        with suppress(InputError), claimed(folder, REPORTS):
            pass


def claims_out[**P, R](outputs: Outputs) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Claim the folder in a function's keyword `out`, before any argument can be refused."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def claiming(*arguments: P.args, **keywords: P.kwargs) -> R:
            with ExitStack() as stack:
                if isinstance(out := keywords.get("out"), str | os.PathLike):
                    stack.enter_context(claimed(Path(out), outputs))
                return function(*arguments, **keywords)

        return claiming

    return decorate


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; see --out") from None


def write_together(folder: Path, texts: Mapping[str, str]) -> None:
    """Each file is whole at any moment, and none is replaced unless all could be written."""
    from majorant import _output  # Its package is slow to load.

    folder.mkdir(parents=True, exist_ok=True)
    _output.write_together({folder / name: text for name, text in texts.items()})


def _clear(folder: Path, outputs: Outputs) -> None:
    foreign = []
    for name, mark, marked_in in outputs:
        file, witness = folder / name, folder / (marked_in or name)
        for draft in file.parent.glob(f".{file.name}.*.part"):  # Of a run that was killed.
            draft.unlink()
        if witness.is_file() and re.search(mark, witness.read_bytes()):
            file.unlink(missing_ok=True)
        elif file.exists() and file.stat().st_size:
            foreign.append(file)
    if foreign:
        raise InputError(f"majorant did not write {foreign[0]}; move it, or choose another --out")


def _quietly(remove: Callable[[], None]) -> None:
    with suppress(OSError):
        remove()

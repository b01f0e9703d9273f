"""What a worker is doing, in a file that outlives it."""

import mmap
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

INSIDE, BEATS, PROGRESS = range(3)
_HEADER_BYTES = 3 * 8


class Journal:
    """Three `counters`, and after them the input of the latest call of the code under test."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.clear()
        self.counters = memoryview(mmap.mmap(file.fileno(), _HEADER_BYTES)).cast("q")

    def clear(self) -> None:
        self._file.seek(0)
        self._file.write(bytes(_HEADER_BYTES) + pickle.dumps(None))
        self._input = None

    def note(self, input: Any) -> None:
        if input is not self._input:
            self._input = input
            self._file.seek(_HEADER_BYTES)
            self._file.write(pickle.dumps(input))

    def noted(self) -> Any:
        self._file.seek(_HEADER_BYTES)
        return pickle.load(self._file)

    def find_spec(self, *_: object) -> None:
        """On `sys.meta_path` it makes an import a sign of life: torch's first step has hundreds."""
        self.counters[BEATS] += 1


current: Journal | None = None
"""None in a process that is no worker."""


@contextmanager
def watched(input: Any, progress: int = 0) -> Iterator[None]:
    """Around a call of the code under test: the timeout applies, and a death leaves the input."""
    if current is None or current.counters[INSIDE]:
        yield
        return
    current.note(input)
    current.counters[BEATS] += 1
    current.counters[PROGRESS], current.counters[INSIDE] = progress, True
    try:
        yield
    finally:
        current.counters[INSIDE] = False

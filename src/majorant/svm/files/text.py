"""Opening a file as text."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
STANDARD_INPUT = Path("standard input")
"""This very object, and no file of that name."""

# A file of numbers has too few words to tell one code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_REMEDY = "save it as UTF-8 text, or name its encoding to majorant-svm with --encoding"


class FileError(ValueError):
    """A file cannot be used. The message names it, and the cause."""


@contextmanager
def reading(path: Path, encoding: str | None = None) -> Iterator[TextIO]:
    """Open text, which is compressed if its name says so. Even a pipe can be read again."""
    content = _content(path)
    if encoding is None:
        import chardet  # Not above, so that the laws run on a GPU host that lacks it.

        found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
        encoding = found["encoding"]
    if encoding is None:
        raise FileError(f"{path} is not text, plain or named .gz, .bz2 or .xz; {_REMEDY}")
    try:
        file = io.TextIOWrapper(io.BytesIO(content.removeprefix(codecs.BOM_UTF8)), encoding)
    except LookupError:
        raise FileError(f"there is no text encoding named {encoding!r}") from None
    try:
        with file:
            yield file
    except UnicodeError:
        raise FileError(f"{path} is not text in {encoding}; {_REMEDY}") from None


def _content(path: Path) -> bytes:
    try:
        if path is STANDARD_INPUT:
            return sys.stdin.buffer.read()
        with COMPRESSIONS.get(path.suffix.lower(), io).open(path, "rb") as file:
            return bytes(file.read())
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from None
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise FileError(f"cannot decompress {path}: {error}") from None

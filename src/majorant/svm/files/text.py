"""Opening files as text, and replacing them whole."""

import bz2
import gzip
import lzma
import os
import secrets
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class FileError(ValueError):
    """A file cannot be used. The message names it, and the cause."""


@contextmanager
def reading(path: Path) -> Iterator[TextIO]:
    """Open UTF-8 text, which is compressed if its name says so."""
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            yield file
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from None
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text, plain or named .gz, .bz2 or .xz") from None
    except (EOFError, lzma.LZMAError, zlib.error) as error:
        raise FileError(f"cannot decompress {path}: {error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a draft that takes the file's place once it is complete. A failure leaves no trace."""
    # A device or a pipe cannot be replaced, and a link should stay one.
    special = os.path.exists(path) and not os.path.isfile(path)  # noqa: PTH110, PTH113
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(8)}.part") if not special else path
    try:
        try:
            with OPENERS.get(path.suffix.lower(), open)(draft, "wt", encoding="utf-8") as file:
                yield file
            if not special:
                _install(draft, target)
        finally:
            if not special:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None


def _install(draft: Path, target: Path) -> None:
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        draft.chmod(target.stat().st_mode)
    draft.replace(target)

"""Writing a file whole or not at all."""

import errno
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from majorant.svm.files.text import COMPRESSIONS, FileError

_MOST_LINKS = 40


def require_writable(path: Path, *inputs: Path) -> None:
    """Refuse a wrong path before the work, and not after it."""
    with _explained(path):
        if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
            raise FileError(f"{path} is also an input; choose another name to write to")
        if descriptor_of(path) is None and not _is_special(path):
            with _draft_for(path):
                pass


def write_text(path: Path, text: str) -> None:
    """In UTF-8, and compressed if the name says so."""
    content = text.encode()
    if compression := COMPRESSIONS.get(path.suffix.lower()):
        content = compression.compress(content)
    with _explained(path):
        if (descriptor := descriptor_of(path)) is not None:
            with open(descriptor, "wb", closefd=False) as file:
                file.write(content)
        elif _is_special(path):
            path.write_bytes(content)
        else:
            with _draft_for(path) as (draft, target):
                with draft.open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(target)


def descriptor_of(path: Path) -> int | None:
    """The open stream that a name such as /dev/stdout means. To open it again would erase it."""
    streams = {Path(os.path.realpath(f)) for f in ("/dev/fd", "/proc/thread-self/fd")}
    link = path
    for _ in range(_MOST_LINKS):
        if link.name.isdecimal() and Path(os.path.realpath(link.parent)) in streams:
            return int(link.name)
        if not link.is_symlink():
            break
        link = link.parent / link.readlink()
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _is_special(path: Path) -> bool:
    """A device or a pipe cannot be replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def _draft_for(path: Path) -> Iterator[tuple[Path, Path]]:
    """An empty file beside the one to replace, and that one. A link stays a link."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    mode = target.stat().st_mode if target.exists() else None
    # The bits are asked too, since root has access to everything.
    if mode is not None and not (mode & 0o222 and os.access(target, os.W_OK)):
        raise FileError(f"{path} is write-protected; make it writable, or choose another name")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    with _unwinding_on_signals():
        try:
            draft.touch(exist_ok=False)
            if mode is not None:
                draft.chmod(mode | 0o200)
            yield draft, target
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP would otherwise end the process without its `finally` clauses."""
    in_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as stack:
        for number in signal.Signals:
            fatal = signal.getsignal(number) is signal.SIG_DFL
            if number.name in ("SIGTERM", "SIGHUP") and fatal and in_main:
                stack.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, lambda received, _: sys.exit(128 + received))
        yield


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"cannot write {path}: {error.strerror or error}") from None

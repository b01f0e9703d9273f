"""Writes files whole or not at all, and shows anybody's text. It must stay quick to load."""

import errno
import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_MOST_LINKS = 40
# A draft's name must fit wherever the file's does.
_LONGEST_STEM = 48


def printable(text: str) -> str:
    """Escape what a terminal would obey, and what XML and UTF-8 cannot hold."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def write_together(contents: Mapping[Path, str | bytes]) -> None:
    """Each file is whole at any moment, and none is replaced unless all could be written.

    Text is written in UTF-8. A device, a pipe or an open stream is written to, and not replaced.
    """
    with ExitStack() as stack:
        drafts, streams = [], []
        for path, given in contents.items():
            # A file name may hold a lone surrogate, whose escape is also that of JSON.
            content = given.encode(errors="backslashreplace") if isinstance(given, str) else given
            if _is_stream(path):
                streams.append((path, content))
                continue
            draft, target = stack.enter_context(_draft_for(path))
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            drafts.append((draft, target))
        for path, content in streams:
            descriptor = descriptor_of(path)
            place = path if descriptor is None else descriptor
            with open(place, "wb", closefd=descriptor is None) as file:
                file.write(content)
        for draft, target in drafts:
            draft.replace(target)


def rehearse_writing(path: Path) -> None:
    """Raise before the work the `OSError` that `write_together` would raise after it."""
    if not _is_stream(path):
        with _draft_for(path):
            pass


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


def _is_stream(path: Path) -> bool:
    special = path.exists() and not (path.is_file() or path.is_dir())
    return special or descriptor_of(path) is not None


@contextmanager
def _draft_for(path: Path) -> Iterator[tuple[Path, Path]]:
    """An empty file beside the one to replace, and that one. A link stays a link."""
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    mode = target.stat().st_mode if target.exists() else None
    # The bits are asked too, since root has access to everything.
    if mode is not None and not (mode & 0o222 and os.access(target, os.W_OK)):
        cause = f"{path.name} is write-protected; make it writable, or choose another name"
        raise OSError(errno.EACCES, cause, str(path))
    draft = target.with_name(f".{target.name[:_LONGEST_STEM]}.{secrets.token_hex(8)}.part")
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

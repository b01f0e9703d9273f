"""The files that `majorant-svm` writes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from majorant._output import rehearse_writing, write_together
from majorant.svm.files.text import COMPRESSIONS, FileError


def require_writable(path: Path, *inputs: Path) -> None:
    """Refuse a wrong path before the work, and not after it."""
    with _explained(path):
        if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
            raise FileError(f"{path} is also an input; choose another name to write to")
        rehearse_writing(path)


def write_texts(texts: Mapping[Path, str]) -> None:
    """All or none, in UTF-8, and compressed if a name says so."""
    contents = {path: text.encode() for path, text in texts.items()}
    for path, content in contents.items():
        if compression := COMPRESSIONS.get(path.suffix.lower()):
            contents[path] = compression.compress(content)
    with _explained(*texts):
        write_together(contents)


@contextmanager
def _explained(*paths: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        names = " and ".join(map(str, paths))
        raise FileError(f"cannot write {names}: {error.strerror or error}") from None

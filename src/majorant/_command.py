"""What the `majorant` and `majorant-svm` commands share. It must stay quick to load."""

import os
import sys
from contextlib import suppress
from typing import Any, ClassVar, NoReturn

import typer
from typer.core import TyperGroup

from majorant._output import printable


class OneLineErrors(TyperGroup):
    """Ends a wrong call, a refusal or a failed write with one line and the status 2."""

    prefix: ClassVar[str] = "Error"
    refusals: ClassVar[tuple[type[Exception], ...]] = ()
    """The exceptions whose message is meant for the user."""

    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(*arguments, **options))
        except typer.TyperException as error:
            self._show(error.format_message())
        except self.refusals as error:
            self._show(str(error))
        except OSError as error:  # Such as a full disk behind a redirection.
            with suppress(OSError):
                self._show(f"cannot write {error.filename or 'the output'}: {error.strerror}")
            # Python would try again on its way out, and change the status.
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError):
                    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(2)

    def _show(self, cause: str) -> None:
        # A call without arguments has no message, and has shown the help.
        if line := " ".join(part.strip() for part in cause.strip().splitlines()):
            typer.echo(printable(f"{self.prefix}: {line}"), err=True)

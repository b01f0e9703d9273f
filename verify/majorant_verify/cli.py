"""The `majorant` command. It exits with 0 for a pass, 1 for a failure, 2 for a wrong call."""

import sys

import typer

from majorant_verify.commands.check import check
from majorant_verify.commands.replay import replay
from majorant_verify.commands.verify import laws, verify

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (verify, laws, check, replay):
    app.command()(command)


@app.callback()
def main() -> None:
    """Check optimization theorems against real code."""
    # Redirected output on Windows has an encoding that lacks the symbols of the statements.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]

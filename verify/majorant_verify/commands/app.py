"""The `majorant` command. It exits with 0 for a pass, 1 for a failure, 2 for a wrong call.

A subcommand imports what it needs when it is called, so that help and a wrong call are quick.
"""

import sys
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from majorant_verify import InputError
from majorant_verify.commands.audit import AUDITS, audit
from majorant_verify.commands.bench import bench
from majorant_verify.commands.check import check
from majorant_verify.commands.common import input_errors, named_folder
from majorant_verify.commands.replay import replay
from majorant_verify.commands.verify import RUNS, laws, verify
from majorant_verify.reporting import folders

# What each command writes into its folder, and where that is if the seed names it.
_WRITTEN: dict[str, tuple[folders.Outputs, Path | None]] = {
    "verify": (folders.REPORTS, RUNS),
    "check": (folders.REPORTS, None),
    "audit": (folders.AUDIT, AUDITS),
    "bench": (folders.BENCH, None),
}


class _Commands(TyperGroup):
    """Gives a wrong call one line, and lets no earlier verdict outlive it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # With no arguments the error is the help.
        with input_errors() if args else nullcontext():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with input_errors():
            try:
                return super().invoke(ctx)
            except (InputError, typer.TyperException):
                for subject in ctx.meta.get("subjects", ()):
                    folders.withdraw_reports(subject)
                raise

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in _WRITTEN and "--help" not in args:
            outputs, by_seed = _WRITTEN[args[0]]
            if folder := named_folder(args[1:], by_seed):
                named = [word.removeprefix("--baseline=") for word in args]
                ctx.with_resource(folders.claimed(folder, outputs, reads=named))
            elif args[0] == "check":
                ctx.meta["subjects"] = [word for word in args if ":" in word]
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)
for command in (verify, laws, check, replay, audit, bench):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"majorant {metadata.version('majorant')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Check optimization theorems against real code."""
    # Redirected output on Windows has an encoding that lacks the symbols of the statements.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]

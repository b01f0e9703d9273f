"""`majorant replay`."""

from pathlib import Path
from typing import Annotated

import typer

from majorant_verify import InputError
from majorant_verify.commands.common import (
    Assignments,
    Backend,
    BackendName,
    import_from_here,
    parse_options,
)


def replay(
    file: Annotated[Path, typer.Argument(help="A counterexample file.")],
    subject: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Run this, not the file's optimizer.")
    ] = None,
    spec: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Run this, not the file's reference.")
    ] = None,
    assignments: Assignments = None,
    backend_name: Backend = BackendName.numpy,
) -> None:
    """Evaluate a saved counterexample against the code as it is now."""
    from majorant_verify import casefile
    from majorant_verify.checking import saved
    from majorant_verify.checking.checker import replayed
    from majorant_verify.law import all_laws
    from majorant_verify.reporting import display
    from majorant_verify.results import Verdict
    from majorant_verify.subjects import backend
    from majorant_verify.verifying.judge import judge

    console = display.new_console()
    law_id, case = casefile.load(file)
    if law_id.startswith(saved.PREFIX):
        import_from_here()
        options = parse_options(assignments)
        passed, text = replayed(*saved.restored(file, law_id, case, subject, spec, options))
        console.print(text, soft_wrap=True)
        raise typer.Exit(0 if passed else 1)
    if subject or spec or assignments:
        raise InputError("--subject, --spec and --set are for the files of `majorant check`")
    if (law := all_laws().get(law_id)) is None:
        raise InputError(f"{file} is for {law_id!r}, which `majorant laws` does not list")
    backend.use(backend_name)
    outcome = judge(law, case)
    if outcome.failure and outcome.failure.cause == "harness":
        raise InputError(f"{file} does not hold a case of {law_id}: {outcome.failure.label}")
    if outcome.failure:
        verdict = Verdict.of_failure(law, outcome.failure)
        display.show_failure(console, law, case, outcome.failure, verdict, file)
        raise typer.Exit(0 if verdict is Verdict.REFUTED else 1)
    console.print(f"{law.id}: {outcome.status} on this case. {outcome.reason}".strip())
    raise typer.Exit(0 if outcome.status == "holds" and not law.false else 1)

"""`majorant replay`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from majorant_verify import InputError
from majorant_verify.commands.common import (
    Assignments,
    Backend,
    BackendName,
    Timeout,
    import_from_here,
    parse_options,
)
from majorant_verify.reporting.text import printable
from majorant_verify.workers import TIMEOUT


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
    timeout: Timeout = TIMEOUT,
) -> None:
    """Evaluate a saved counterexample against the code as it is now."""
    from majorant_verify import casefile
    from majorant_verify.checking import saved
    from majorant_verify.checking.checker import Checker
    from majorant_verify.law import all_laws
    from majorant_verify.reporting import display
    from majorant_verify.results import Failure, Outcome, Verdict
    from majorant_verify.subjects import backend
    from majorant_verify.verifying.units import judged
    from majorant_verify.workers.remote import Remote
    from majorant_verify.workers.worker import Lost

    console = display.new_console()
    law_id, case = casefile.load(file)
    if law_id.startswith(saved.PREFIX):
        import_from_here()
        options = parse_options(assignments)
        restore = partial(saved.restored, file, law_id, case, subject, spec, options)
        setting, check, trial = restore()
        checker = Checker(Remote(setting, lambda: restore()[0], timeout))
        passed, text = checker.replayed(check, trial)
        console.print(printable(checker.report.log) + text, soft_wrap=True)
        raise typer.Exit(0 if passed else 1)
    if subject or spec or assignments:
        raise InputError("--subject, --spec and --set are for the files of `majorant check`")
    if (law := all_laws().get(law_id)) is None:
        raise InputError(f"{file} is for {law_id!r}, which `majorant laws` does not list")
    backend.use(backend_name)
    remote = Remote(case, lambda: case, timeout)
    try:
        outcome = remote.call(judged, law_id, backend_name.value)
    except Lost as lost:
        outcome = Outcome("fails", failure=Failure(lost.label, "fatal"))
    console.print(printable(remote.log.decode(errors="replace")), soft_wrap=True, end="")
    if outcome.failure and outcome.failure.cause == "harness":
        raise InputError(f"{file} does not hold a case of {law_id}: {outcome.failure.label}")
    if outcome.failure:
        verdict = Verdict.of_failure(law, outcome.failure)
        display.show_failure(console, law, case, outcome.failure, verdict, file)
        raise typer.Exit(0 if verdict is Verdict.REFUTED else 1)
    console.print(f"{law.id}: {outcome.status} on this case. {outcome.reason}".strip())
    raise typer.Exit(0 if outcome.status == "holds" and not law.false else 1)

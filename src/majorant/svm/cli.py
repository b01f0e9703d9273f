"""The `majorant-svm` command. It exits with 0, or with 2 for a wrong call or a bad file."""

import typer

from majorant._command import OneLineErrors
from majorant.svm.command.predict import predict
from majorant.svm.command.train import TakingLiblinearFlags, train

app = typer.Typer(
    cls=OneLineErrors,
    help="Train a truncated-hinge SVM, and predict with it.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.command(cls=TakingLiblinearFlags)(train)
app.command()(predict)

if __name__ == "__main__":
    app(prog_name="majorant-svm")

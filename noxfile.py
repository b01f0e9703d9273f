"""`nox --list` shows the sessions. Arguments after `--` go to the tool."""

import tempfile
from pathlib import Path

import nox

nox.options.sessions = ["tests", "verify", "lint"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"

PROJECT = nox.project.load_toml("pyproject.toml")


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))


@nox.session
def verify(session: nox.Session) -> None:
    """Check every law against the library."""
    install(session)
    # A release is judged on kernels compiled from the source as it is now.
    with tempfile.TemporaryDirectory() as cache:
        session.run("majorant", "verify", *session.posargs, env={"NUMBA_CACHE_DIR": cache})


@nox.session
def tests(session: nox.Session) -> None:
    """Run the unit tests and the planted faults."""
    install(session, "tests")
    session.run("pytest", "--numprocesses=auto", "--dist=worksteal", *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, types and the rules on imports."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict")
    session.run("lint-imports")


@nox.session
def bench(session: nox.Session) -> None:
    """Time the library beside its peers."""
    install(session, "bench")
    # It has the import name of the single-core build, so it gets a folder of its own.
    folder = Path(session.virtualenv.location, "multicore")
    session.install(
        "--no-deps", "--upgrade", "--target", str(folder), "liblinear-multicore==2.50.0"
    )
    session.run("pytest", "benchmarks", "--benchmark-quiet", *session.posargs)


@nox.session
def power(session: nox.Session) -> None:
    """Measure `check` on the zoo of faulty and correct optimizers."""
    install(session)
    session.run("python", "benchmarks/power.py", *session.posargs)


@nox.session
def survey(session: nox.Session) -> None:
    """Check the optimizers of torch.optim and optax."""
    install(session, "peers")
    session.run("python", "benchmarks/survey.py", *session.posargs)


@nox.session
def mutation(session: nox.Session) -> None:
    """Count the mutants of the library's numerical core that the laws kill."""
    install(session)
    session.run("python", "benchmarks/mutation.py", *session.posargs)


@nox.session
def paper(session: nox.Session) -> None:
    """Repeat the experiment of the MM-SVM paper."""
    install(session)
    session.run("python", "benchmarks/paper.py", *session.posargs)


@nox.session
def growth(session: nox.Session) -> None:
    """Measure how Λ_T grows on random gradients."""
    install(session)
    session.run("python", "benchmarks/growth.py", *session.posargs)

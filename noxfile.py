"""`nox --list` shows the sessions. Arguments after `--` go to the tool."""

import os
import tempfile
from pathlib import Path

import nox

nox.options.sessions = ["tests", "verify", "lint"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
# Otherwise nox skips a session whose Python it cannot find, and exits with 0.
nox.options.error_on_missing_interpreters = True
# An environment made with another Python is made again.
os.environ["NOX_ENABLE_STALENESS_CHECK"] = "1"

PROJECT = nox.project.load_toml("pyproject.toml")

task = nox.session(python=Path(".python-version").read_text("utf-8").strip())


def install(session: nox.Session, *groups: str) -> None:
    session.install("-e", ".", *nox.project.dependency_groups(PROJECT, *groups))


@task
def verify(session: nox.Session) -> None:
    """Check every law against the library."""
    install(session)
    # A release is judged on kernels compiled from the source as it is now.
    with tempfile.TemporaryDirectory() as cache:
        session.run("majorant", "verify", *session.posargs, env={"NUMBA_CACHE_DIR": cache})


@task
def tests(session: nox.Session) -> None:
    """Run the unit tests and the planted faults."""
    install(session, "tests")
    # Each core has a test already, and the idle threads of BLAS and torch would spin on it.
    calm = {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
    session.run("pytest", "--numprocesses=auto", "--dist=worksteal", *session.posargs, env=calm)


@task
def lint(session: nox.Session) -> None:
    """Check style, types and the rules on imports."""
    install(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy", "--strict")
    session.run("lint-imports")


@task
def bench(session: nox.Session) -> None:
    """Time the library beside its peers."""
    install(session, "bench")
    # It has the import name of the single-core build, so it gets a folder of its own.
    folder = Path(session.virtualenv.location, "multicore")
    session.install(
        "--no-deps", "--upgrade", "--target", str(folder), "liblinear-multicore==2.50.0"
    )
    session.run("pytest", "benchmarks", "--benchmark-quiet", *session.posargs)


@task
def power(session: nox.Session) -> None:
    """Measure `check` on the zoo of faulty and correct optimizers."""
    install(session)
    session.run("python", "benchmarks/power.py", *session.posargs)


@task
def survey(session: nox.Session) -> None:
    """Check the optimizers of torch.optim and optax."""
    install(session, "peers")
    session.run("python", "benchmarks/survey.py", *session.posargs)


@task
def mutation(session: nox.Session) -> None:
    """Count the mutants of the library's numerical core that the laws kill."""
    install(session)
    session.run("python", "benchmarks/mutation.py", *session.posargs)


@task
def paper(session: nox.Session) -> None:
    """Repeat the experiment of the MM-SVM paper."""
    install(session)
    session.run("python", "benchmarks/paper.py", *session.posargs)


@task
def growth(session: nox.Session) -> None:
    """Measure how Λ_T grows on random gradients."""
    install(session)
    session.run("python", "benchmarks/growth.py", *session.posargs)

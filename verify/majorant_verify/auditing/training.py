"""Runs a subject on the problem of an audit."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from majorant_verify.auditing.problem import Regression
from majorant_verify.checking.runs import SubjectError
from majorant_verify.rules.hyperparameters import Hyper
from majorant_verify.subjects.subject import Subject
from majorant_verify.subjects.views import View
from majorant_verify.tolerance import Array

# Sums of squares of anything smaller stay far inside float64.
_DIVERGED = 1e30


class Stopped(Exception):
    """The subject raised or diverged. The message says which, and when."""


class Course(NamedTuple):
    """θ_1..θ_{T+1} and g_1..g_T, in rows."""

    theta: Array
    gradients: Array


class Training:
    """One run in float64. θ is a matrix of one column, which matrix methods accept too."""

    def __init__(
        self,
        subject: Subject,
        hyper: Hyper,
        problem: Regression,
        batches: Iterator[Array],
        steps: int,
        schedule: Array | None = None,
    ) -> None:
        self._library, self._problem, self._batches = subject.library, problem, batches
        size = len(problem.start)
        self.course = Course(np.empty((steps + 1, size)), np.empty((steps, size)))
        self.course.theta[0] = problem.start
        with _stopping(0):
            self.stepper = subject.start([self._column(problem.start)], hyper, schedule)

    def steps(self) -> Iterator[None]:
        """Pauses after each step."""
        theta, gradients = self.course
        for t, batch in zip(range(len(gradients)), self._batches, strict=False):
            gradients[t] = self._problem.gradient(batch, theta[t])
            with _stopping(t + 1):
                self.stepper.step([self._column(gradients[t])])
                theta[t + 1] = self._library.read(self.stepper.params[0]).reshape(-1)
            if not (largest := abs(theta[t + 1]).max()) < _DIVERGED:
                raise Stopped(f"it diverged: at step {t + 1} a parameter became {largest:.3g}")
            yield

    def finish(self) -> Course:
        for _ in self.steps():
            pass
        return self.course

    def _column(self, values: Array) -> Any:
        return View(self._library, values[:, None].copy(), "c").array


@contextmanager
def _stopping(step: int) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        when = f"at step {step}" if step else "when it was built"
        cause = " ".join(str(SubjectError(error, step)).split())
        raise Stopped(f"it raised {when}: {cause}") from error

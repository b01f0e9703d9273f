"""A smaller problem: the rows near the margin, and the means of the others that pull on w.

A mean stands for the far rows of one class whose multipliers have one sign, and has the sum of
their boxes. Its loss is at most theirs, and equal while none of them crosses the margin. Its
multiplier is shared out among them, so every dual point is one of the whole problem.
"""

import numpy as np

from majorant._checks import Array
from majorant.svm.problem import Problem
from majorant.svm.record import Point
from majorant.svm.rows import HostRows


class Condensed:
    def __init__(self, whole: Problem, data: HostRows, alpha: Array, near: Array) -> None:
        """Outside the rows `near`, each multiplier is at a bound."""
        self._near, self._far = near, alpha.copy()
        self._far[near] = 0
        pulling = np.flatnonzero(self._far != 0)
        kinds = 2 * (whole.y[pulling] > 0) + (alpha[pulling] > 0)
        self._groups = [rows for kind in range(4) if len(rows := pulling[kinds == kind])]
        self._totals = totals = np.array([alpha[rows].sum() for rows in self._groups])
        means = np.zeros((len(totals), data.features))
        for mean, rows, total in zip(means, self._groups, totals, strict=True):
            mean[:] = data.combine(rows, alpha[rows]) / total
        self.problem = Problem(
            whole.y[np.r_[near, [rows[0] for rows in self._groups]].astype(np.intp)],
            np.r_[whole.lower[near], np.minimum(totals, 0)],
            np.r_[whole.upper[near], np.maximum(totals, 0)],
            whole.constant,
            whole.has_intercept,
            data=data.subset(near, means),
        )
        self.alpha: Array = np.r_[alpha[near], totals]

    def point(self, w: Array, b: float) -> Point:
        return Point(w, b, self.problem.data.residuals(self.problem.y, w, b))

    def shared_out(self, alpha: Array) -> Array:
        whole, count = self._far.copy(), len(self._near)
        whole[self._near] = alpha[:count]
        for rows, share in zip(self._groups, alpha[count:] / self._totals, strict=True):
            if share != 1:
                whole[rows] *= share
        return whole

"""The descent of majorization-minimization, on the SVM and on three other families."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, law
from majorant_verify.laws.svm.fits import fit
from majorant_verify.laws.svm.problems import real_svm_cases, svm_cases
from majorant_verify.oracles.losses import scores
from majorant_verify.tolerance import Array, Rounded

_MAX_STEPS = 6


class _Family(NamedTuple):
    """f(z) = ½‖z‖² + Σ φ(s_i) with s = Az + c, where φ(s) ≤ φ(v) + φ′(v)(s − v) + ½κ(v)(s − v)²."""

    phi: Callable[[Rounded], Rounded]
    slope: Callable[[Rounded], Rounded]
    curvature: Callable[[Rounded], Rounded]


def _root(s: Rounded) -> Rounded:
    return (1 + s * s).sqrt()


_FAMILIES = {
    # A concave function lies below its tangent.
    "difference of convex": _Family(
        lambda s: -abs(s), lambda v: Rounded.of(-np.sign(v.floats), v.precise), lambda v: 0 * v
    ),
    # log(1 + s²) is not convex, and its second derivative is at most 2.
    "quadratic bound": _Family(
        lambda s: (s * s).log1p(), lambda v: 2 * v / (1 + v * v), lambda v: 0 * v + 2
    ),
    # √(1 + s²) is concave in s².
    "reweighted least squares": _Family(
        _root, lambda v: v / _root(v), lambda v: _root(v) / (1 + v * v)
    ),
}


class _Descent(NamedTuple):
    f_before: Rounded
    g_before: Rounded
    g_after: Rounded
    f_after: Rounded
    slack: Rounded
    """How far the surrogate is allowed above f at its own point."""


class _Objective(NamedTuple):
    family: _Family
    A: Array
    c: Array

    def value(self, z: Rounded) -> Rounded:
        return (z * z).sum() / 2 + self.family.phi(scores(z, self.A, self.c)).sum()

    def surrogate(self, z: Rounded, at: Rounded) -> Rounded:
        (phi, slope, curvature), v = self.family, scores(at, self.A, self.c)
        change = scores(z, self.A, self.c) - v
        return (z * z).sum() / 2 + (phi(v) + (slope(v) + curvature(v) * change / 2) * change).sum()

    def majorize(self, at: Array, stride: float) -> mj.mm.Surrogate[Array]:
        """Any `stride` in (0, 2) along the way to its minimiser lowers a quadratic."""
        v = scores(_plain(at), self.A, self.c)
        gradient = at + self.A.T @ self.family.slope(v).floats
        hessian = np.eye(len(at)) + (self.A.T * self.family.curvature(v).floats) @ self.A
        return mj.mm.Surrogate(
            lambda z: float(self.surrogate(_plain(z), _plain(at)).floats),
            lambda: at - stride * np.linalg.solve(hessian, gradient),
        )


def _plain(z: Array) -> Rounded:
    return Rounded.of(z, precise=False)


def _family_steps(
    arithmetic: Arithmetic, family: str, A: Array, c: Array, start: Array, stride: float
) -> Iterator[_Descent | Comparison]:
    problem, points = _Objective(_FAMILIES[family], A, c), [start]
    anchors: list[Array] = []

    def majorize(at: Array) -> mj.mm.Surrogate[Array]:
        anchors.append(at)
        return problem.majorize(at, stride)

    result = mj.mm.minimize(
        lambda z: float(problem.value(_plain(z)).floats),
        majorize,
        start,
        max_steps=_MAX_STEPS,
        scale=float(abs(A).sum() ** 2 + abs(c).sum()),
        on_step=points.append,
    )
    z = [arithmetic.given(point) for point in points]
    f = [problem.value(point) for point in z]
    yield Comparison("the result = the last z", arithmetic.given(result.point), "=", z[-1], False)
    for r, (recorded, value) in enumerate(zip(result.history, f, strict=True)):
        yield Comparison(f"history[{r}] = f(z_{r})", arithmetic.given(recorded), "=", value, False)
    for r, (old, new) in enumerate(pairwise(z)):
        anchor = arithmetic.given(anchors[r])
        yield Comparison(f"the point of surrogate {r + 1} = z_{r}", anchor, "=", old, False)
        g_before, g_after = problem.surrogate(old, old), problem.surrogate(new, old)
        yield _Descent(f[r], g_before, g_after, f[r + 1], arithmetic.given(0))


def _svm_steps(arithmetic: Arithmetic, **case: Any) -> Iterator[_Descent | Comparison]:
    svm, old, stages, _ = fit(arithmetic, **case)
    for stage in stages:
        if old is not None:
            g_before, g_after = (svm.surrogate(z, stage.outliers) for z in (old, stage.point))
            f_before, f_after = svm.objective(old), svm.objective(stage.point)
            yield _Descent(f_before, g_before, g_after, f_after, svm.tie_slack(old))
        old = stage.point


@composite
def _family_cases(draw: st.DrawFn) -> Case:
    rows, d = draw(st.integers(1, 5)), draw(st.integers(1, 3))
    return {
        "family": draw(among(*_FAMILIES)),
        "A": draw(ms.real_arrays(rows, d)) * draw(ms.scales(2)),
        "c": draw(ms.real_arrays(rows)),
        "start": draw(ms.real_arrays(d)) * draw(ms.scales(2)),
        "stride": draw(among(1.0, 0.5, 0.01, 1.9)),
    }


@law(
    "mm.descent",
    "Each MM step has f(z_{r+1}) ≤ g(z_{r+1}; z_r) ≤ g(z_r; z_r) = f(z_r): on the SVM, a "
    "quadratic bound, reweighted least squares and a difference of convex functions.",
    Search(_family_cases(), share=0.6),
    Search(svm_cases(cut_short=True), share=0.4),
    hypotheses="g(·; v) majorizes f at v (up to the SVM's ties), and the step does not raise it.",
    about="code",
    real_cases=real_svm_cases,
)
def descent(arithmetic: Arithmetic, **case: Any) -> Sides:
    found = list((_family_steps if "family" in case else _svm_steps)(arithmetic, **case))
    yield from (item for item in found if isinstance(item, Comparison))
    steps = [item for item in found if isinstance(item, _Descent)]
    ranked = len(steps) >= 3 and case["A" if "family" in case else "X"].shape[1] >= 2
    for r, (f_before, g_before, g_after, f_after, slack) in enumerate(steps):
        old, new = f"z_{r}", f"z_{r + 1}"
        yield Comparison(f"g({old}; {old}) ≤ f({old})", g_before, "≤", f_before + slack, False)
        yield Comparison(f"g({new}; {old}) ≤ g({old}; {old})", g_after, "≤", g_before, False)
        yield Comparison(f"f({new}) ≤ g({new}; {old})", f_after, "≤", g_after, ranked=ranked)

"""Checks a user's own surrogate for touching, dominance and descent."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import hypothesis
import numpy as np
from hypothesis import HealthCheck, Verbosity
from hypothesis import strategies as st

import majorant_strategies as ms
from majorant import _checks, mm
from majorant_verify.tolerance import SAFETY, enough, stands_out

PROPERTIES = ("touching", "dominance", "descent")

# A wrong slope shows only close to v, where the extra curvature has not yet made up for it.
_FRACTIONS = (2.0**-3, 2.0**-6, 2.0**-10, 2.0**-14, 2.0**-18)
_STEPS = 3
_JITTERS = 8
_ROUNDS = 10


@dataclass(frozen=True)
class MajorizerFailure:
    property: str
    """One of `PROPERTIES`."""
    at: Any
    """The point v at which the surrogate was built."""
    point: Any
    """The point z at which it was evaluated, if any."""
    message: str

    def __str__(self) -> str:
        text = f"{self.property} fails: {self.message}\n  v = {self.at!r}"
        return text if self.point is None else f"{text}\n  z = {self.point!r}"


@dataclass(frozen=True)
class MajorizerReport:
    failures: list[MajorizerFailure]
    cases: dict[str, int]
    """For each property, at how many drawn points it could be checked."""
    undecided: dict[str, str] = field(default_factory=dict)
    """The properties that too few points put to the test, each with the reason."""

    @property
    def ok(self) -> bool:
        return not (self.failures or self.undecided)

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = {name: f"{name} holds at {count} points" for name, count in self.cases.items()}
        lines |= {name: f"{name} {reason}" for name, reason in self.undecided.items()}
        lines |= {failure.property: str(failure) for failure in self.failures}
        return "\n".join(lines.values())


def check_majorizer(
    objective: Callable[[Any], float],
    majorize: Callable[[Any], mm.Surrogate[Any] | None],
    points: Any,
    *,
    cases: int = 200,
    scale: float = 1.0,
    seed: int = 0,
) -> MajorizerReport:
    """Search for points at which g(·; v) = `majorize(v)` is no surrogate of f = `objective`.

    The two functions and `scale` are those of `majorant.mm.minimize`. `points` is a Hypothesis
    strategy, or one number or array, whose shape and dtype the drawn points then have. Points that
    are floats or float arrays must come from a convex set.
    """
    if not (callable(objective) and callable(majorize)):
        raise TypeError("objective and majorize must be functions of a point")
    cases, seed = _checks.count("cases", cases), _checks.count("seed", seed, at_least=0)
    strategy = points if isinstance(points, st.SearchStrategy) else _points_like(points)
    subject = _Subject(objective, majorize, _checks.number("scale", scale, at_least=0))
    found = {name: _search(subject, name, strategy, cases, seed) for name in PROPERTIES}
    doubts = {name: subject.doubt(name, cases) for name in PROPERTIES if not found[name]}
    counts = {name: subject.checked[name] for name in PROPERTIES}
    undecided = {name: doubt for name, doubt in doubts.items() if doubt}
    return MajorizerReport([failure for failure in found.values() if failure], counts, undecided)


class _Claim(NamedTuple):
    """left(z) ≤ right(z), or with `equal` the two are the same."""

    text: str
    left: Callable[[Any], float]
    right: Callable[[Any], float]
    z: Any
    equal: bool = False


class _Subject:
    def __init__(self, objective: Any, majorize: Any, scale: float) -> None:
        self._f, self._majorize, self._scale = _on_a_copy(objective), _on_a_copy(majorize), scale
        self.drawn: Counter[str] = Counter()
        self.checked: Counter[str] = Counter()
        self.telling: Counter[str] = Counter()

    def failure(self, name: str, v: Any, z: Any) -> MajorizerFailure | None:
        self.drawn[name] += 1
        telling = False
        try:
            for step in range(_STEPS if name == "descent" else 1):
                if not math.isfinite(self._f(v)) or (surrogate := self._majorize(v)) is None:
                    break
                self.checked[name] += step == 0
                z = surrogate.minimize() if name == "descent" else z
                for claim in self._claims(name, _on_a_copy(surrogate.value), v, z):
                    message, tells = self._decided(claim, v)
                    if message:
                        return MajorizerFailure(name, v, claim.z, message)
                    telling |= tells
                v = z
        except Exception as error:
            return MajorizerFailure(name, v, z, f"it raised {type(error).__name__}: {error}")
        self.telling[name] += telling
        return None

    def covered(self, name: str, wanted: int) -> bool:
        return enough(self.checked[name], min(wanted, self.drawn[name]))

    def doubt(self, name: str, wanted: int) -> str:
        """Why a property that no point broke cannot be said to hold, if it cannot."""
        checked, telling, drawn = self.checked[name], self.telling[name], self.drawn[name]
        if not self.covered(name, wanted):
            return (
                f"was not checked: at {drawn - checked} of {drawn} points f was not finite or "
                "`majorize` returned None; pass a strategy that stays in the domain"
            )
        if not enough(telling, checked):
            return (
                f"is undecided: at {checked - telling} of {checked} points a side was not finite, "
                "or rounding allowed as much as the values; `scale` may be too large"
            )
        return ""

    def _claims(self, name: str, g: Any, v: Any, z: Any) -> Iterator[_Claim]:
        if name == "touching":
            yield _Claim("g(v; v) = f(v)", g, self._f, v, equal=True)
        elif name == "dominance":
            # Where f is not finite is outside the domain, which `minimize` has to respect.
            for point in (p for p in _towards(v, z) if math.isfinite(self._f(p))):
                yield _Claim("f(z) ≤ g(z; v)", self._f, g, point)
        else:
            yield _Claim("g(z; v) ≤ g(v; v) for the step's z", g, lambda _: g(v), z)
            yield _Claim("f(z) ≤ f(v) for the step's z", self._f, lambda _: self._f(v), z)

    def _decided(self, claim: _Claim, v: Any) -> tuple[str, bool]:
        """How the claim is broken, if it is, and whether it is telling."""
        left, right = claim.left(claim.z), claim.right(claim.z)
        sizes = [abs(float(side)) for side in (left, right, self._f(v)) if math.isfinite(side)]
        rounding = mm.relative_rounding(v, left, right)
        allowed, difference = rounding * max([self._scale, *sizes]), float(left) - float(right)
        excess = abs(difference) if claim.equal else difference
        if excess > allowed and _is_float(claim.z):
            allowed += SAFETY * sum(_noise(side, claim.z, rounding) for side in claim[1:3])
        if excess <= allowed:
            return "", bool(stands_out(max(abs(float(left)), abs(float(right))), allowed))
        sides = f"left = {float(left)!r} and right = {float(right)!r}"
        return f"expected {claim.text}, but {sides} (rounding allows {allowed:.2g})", True


def _search(
    subject: _Subject, name: str, points: st.SearchStrategy[Any], cases: int, seed: int
) -> MajorizerFailure | None:
    """Where few points lie in the domain, more are drawn."""
    for round_ in range(_ROUNDS):
        failure = _round(subject, name, points, cases, seed + round_)
        if failure or subject.covered(name, cases):
            break
    return failure


def _round(
    subject: _Subject, name: str, points: st.SearchStrategy[Any], cases: int, seed: int
) -> MajorizerFailure | None:
    smallest = None

    @hypothesis.settings(
        max_examples=cases,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.seed(seed)
    @hypothesis.given(points, points if name == "dominance" else st.none())
    def attempt(v: Any, z: Any) -> None:
        nonlocal smallest
        with np.errstate(all="ignore"):
            failure = subject.failure(name, v, z)
        if failure:
            smallest = failure
            raise _Found

    with suppress(_Found, hypothesis.errors.Flaky):
        attempt()
    return smallest


class _Found(Exception):
    """Makes Hypothesis shrink the current points."""


def _points_like(example: Any) -> st.SearchStrategy[Any]:
    """Entries of up to 400 in size, or those entries added to the example's."""
    centre = _checks.real_array("points, if it is no Hypothesis strategy,", example)
    entries = ms.real_arrays(*centre.shape, dtype=centre.dtype)
    return st.builds(
        lambda array, size, near: (array * size + centre * near)[()],
        entries,
        ms.scales(2),
        st.booleans(),
    ).map(lambda point: float(point) if isinstance(point, float) else point)


def _on_a_copy(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda point: function(deepcopy(point))


def _is_float(point: Any) -> bool:
    return (
        isinstance(point, float | np.floating | np.ndarray) and np.asarray(point).dtype.kind == "f"
    )


def _towards(v: Any, z: Any) -> list[Any]:
    if not (_is_float(v) and _is_float(z) and np.shape(v) == np.shape(z)):
        return [z]
    return [z, *(v + fraction * (z - v) for fraction in _FRACTIONS)]


def _noise(function: Callable[[Any], float], z: Any, rounding: float) -> float:
    """How far the value moves with the last digits of z, which shows terms that cancel."""
    values = []
    for k in range(_JITTERS + 1):
        with suppress(ArithmeticError, ValueError):  # The point has left the domain.
            values.append(float(function(z * (1 - rounding * k / _JITTERS))))
    finite = [value for value in values if math.isfinite(value)]
    return max(finite, default=0.0) - min(finite, default=0.0)

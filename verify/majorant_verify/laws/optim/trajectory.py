"""Runs a method beside its reference, for every law about steps.

A method is part of a case. It has an `optimizer` and its `options`, or else `H`. It may have a box
(`lower`, `upper`) or a ball (`center`, `radius`). With `last_iterate` the rates are the weights,
and the steps are those of ψ.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

import majorant as mj
from majorant_verify.arithmetic import Arithmetic, MalformedResult
from majorant_verify.cases import DIAGONAL, OPTIMIZERS
from majorant_verify.law import Case, Comparison, NotApplicable
from majorant_verify.laws.optim.tensors import Tensors
from majorant_verify.oracles import domains, matrices
from majorant_verify.oracles.dense import BlockReference, DenseReference, GivenReference, blocks_of
from majorant_verify.rules import RULES
from majorant_verify.rules.recurrences import Reference
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import RESOLVED, Array, Rounded, allowance, stack

IN_RANGE = "the run stays within the range of the dtype"

SQUARABLE, CUBABLE = 1e150, 1e100
"""The largest numbers of which a law can multiply two, or three."""

_ONE_PATH = np.zeros((1, 0), int)


class Transition(NamedTuple):
    number: int
    before: Rounded
    after: Rounded
    """What the library did, with the error that it is allowed."""
    expected: Rounded
    direction: Rounded
    H: Rounded
    scaled: Rounded | None

    def compared(self) -> Comparison:
        after, move = self.after.exact(), abs(self.expected.floats - self.before.floats)
        moved = bool((move > RESOLVED * allowance(after, self.expected)).any())
        label = f"θ after step {self.number} = reference"
        return Comparison(label, after, "=", self.expected, moved)


def _over_time(name: str) -> cached_property[Rounded]:
    def stacked(run: "Trajectory") -> Rounded:
        return stack([getattr(step, name) for step in run.steps], axis=1).computed_in(np.float64)

    return cached_property(stacked)


class Trajectory:
    """Each reference step starts from the library's own θ_t, so errors in θ do not add up.

    Each row of `samples` is a path, and all step at once. Too few `rates` are repeated.
    `tensors` hold θ for the library, and `switches` go to its optimizer.

    Once the run is over, the properties have the paths as their first axis and time as the second,
    and arithmetic on them is in float64.
    """

    before, after, expected = _over_time("before"), _over_time("after"), _over_time("expected")
    direction, H, _solved = _over_time("direction"), _over_time("H"), _over_time("scaled")

    def __init__(
        self,
        arithmetic: Arithmetic,
        start: Array,
        rates: Rounded,
        method: Case,
        samples: Array = _ONE_PATH,
        *,
        tensors: Tensors | None = None,
        largest: float = CUBABLE,
        **switches: Any,
    ) -> None:
        self.arithmetic, self.method, self.dtype = arithmetic, method, start.dtype
        self.name, self.domain = method.get("optimizer"), domains.domain_of(method)
        self.diagonal = self.name in DIAGONAL if self.name else method.get("diagonal", False)
        self.schedule, self._largest = rates, largest
        self.last_iterate: bool = method.get("last_iterate", False)
        self.theta = arithmetic.given(starts := np.tile(start, (len(samples), 1)))
        self.steps = list[Transition]()
        if self.name is None:
            self.dtype_of_H, self._step_rates = method["H"].dtype, rates
            self._reference: Any = GivenReference(method, samples, self.theta)
            return

        options, d = dict(method["options"]), len(start)
        # Shampoo sees θ as a matrix with no more columns than rows, so that paths are its blocks.
        width = math.gcd(d, options.pop("columns", 1))
        width = width if width * width <= d else 1
        self.dtype_of_H = self.dtype if self.diagonal else np.float64
        self._step_rates = rates.computed_in(self.dtype).stored() if self.diagonal else rates
        if self.diagonal:
            zero = arithmetic.given(0 * starts, self.dtype)
            self._reference = Reference(RULES[self.name], options, zero)
        elif tensors:
            blocks = blocks_of(self.name, tensors.places, switches.get("block_size"))
            self._reference = BlockReference(self.name, options, blocks)
        else:
            self._reference = DenseReference(self.name, options, d // width, width)
            options = options | {"block_size": d // width}
        # One ball would hold all the paths together, so each then has an optimizer of its own.
        groups = len(samples) if isinstance(self.domain, domains.Ball) else 1
        shapes = [(starts.size // groups // width, width)] * groups
        self.tensors = tensors or Tensors.cut(starts.ravel(), shapes)
        if arithmetic.uses_library:
            first = self.tensors.places[0]
            domain = self.domain and library_domain(self.domain, lambda bound: bound[first % d])
            options = options | {"lr": rates.floats, "track": True, "domain": domain} | switches
            make = partial(built, self.name, last_iterate=self.last_iterate, **options)
            self._subjects = list(map(make, _dealt(self.tensors.params, groups)))

    def step(self, grads: Array) -> Transition | None:
        """Return None, and end the run, if a step after the first would leave the range."""
        arithmetic, t = self.arithmetic, len(self.steps)
        if not abs(grads).max() < self._largest:
            self._require_excuse()
            return None
        g = arithmetic.given(grads.reshape(self.theta.shape), self.dtype)
        rate = self._step_rates[t % len(self.schedule)]
        move = self._reference.step(self.theta.computed_in(self.dtype), g, rate)
        if not (abs(move.theta.floats) + move.theta.error).max() < self._largest:
            self._require_excuse()
            return None
        expected = move.theta
        if self.domain:
            expected = self.domain.project(expected, move.H, self.diagonal)

        def taken() -> Array:
            if self.name is None:
                return self._projected_by_library(move.theta.floats, move.H.floats)
            shares = _dealt(self.tensors.grads(grads.ravel()), len(self._subjects))
            for subject, share in zip(self._subjects, shares, strict=True):
                subject.step(share)
            moved = self.tensors.params
            if self.last_iterate:
                moved = [lead for each in self._subjects for lead in each.optimizer.params]
            return self.tensors.furthest(moved, expected.floats)

        after = arithmetic.observe(f"θ after step {t + 1}", taken, expected)
        parts = move.direction, move.H, getattr(move, "scaled", None)
        self.steps.append(Transition(t + 1, self.theta, after, expected, *parts))
        self.theta = after.exact()
        return self.steps[-1]

    def along(self, gradients: Iterable[Array]) -> Iterable[Transition]:
        """Take the steps that stay in range."""
        for grads in gradients:
            if (step := self.step(grads)) is None:
                return
            yield step

    def move_to(self, theta: Rounded) -> None:
        """Change θ between steps, as a caller who projects or reloads it would."""
        self.theta = theta
        if self.arithmetic.uses_library:
            self.tensors.write(theta.floats.ravel())

    def comparator(self, offset: Array, from_end: bool, end: Rounded | None = None) -> Rounded:
        """A fixed φ in the domain. The bounds are tight only near where a path ends."""
        point = offset + (self.theta if end is None else end).floats[0] if from_end else offset
        return self.arithmetic.given(self.domain.inside(point) if self.domain else point)

    @property
    def subject(self) -> Any:
        """The library's optimizer of the first path."""
        return self._subjects[0]

    @cached_property
    def rates(self) -> Rounded:
        return self.schedule[np.arange(len(self.steps)) % len(self.schedule)]

    @cached_property
    def scaled(self) -> Rounded:
        """H⁻¹·direction."""
        if not (self.name and self.diagonal):
            return self._solved
        direction, H = self.direction.computed_in(self.dtype), self.H.computed_in(self.dtype)
        return (direction / H).computed_in(np.float64)

    @cached_property
    def q(self) -> Rounded:
        return (self.direction * self.scaled).sum(-1)

    @cached_property
    def variation(self) -> Rounded:
        """Λ_T from its definition, with the error that the library is allowed."""
        return matrices.positive_variation(self.H.computed_in(self.dtype_of_H), self.diagonal)

    @cached_property
    def energy(self) -> Rounded:
        """Σ η_t² q_t from its definition, over all that the optimizer holds."""
        rates = self._step_rates[np.arange(len(self.steps)) % len(self.schedule), None]
        rates, copies = rates.computed_in(np.float64), self.tensors.copies
        total = ((rates * self.direction) * (rates * self.scaled) * copies).sum()
        # The library adds every copy of an entry separately.
        return total.widened((copies - 1).sum() * total.unit * abs(total.floats))

    def library_variation(self) -> Array:
        """Λ_T as it was tracked, where it was, or else as a function of the H_t."""
        if len(self.theta) == 1 and self.name not in (None, "shampoo"):
            return np.array([getattr(self.subject, "optimizer", self.subject).variation])
        H = self.H.floats.astype(np.float64 if self.name else self.dtype_of_H)
        return on_backend(mj.positive_variation)(H, self.diagonal)

    def _require_excuse(self) -> None:
        """For leaving the range. A run that the library has led astray has none."""
        for step in self.steps:
            excess, allowed = step.compared().measured()
            if (excess > allowed).any():
                raise MalformedResult(f"θ leaves the range after a wrong step {step.number}")
        if not self.steps:
            raise NotApplicable(IN_RANGE)

    def _projected_by_library(self, points: Array, H: Array) -> Array:
        if self.domain is None:
            return points
        project = on_backend(library_domain(self.domain).project)
        return np.array([project(*pair, self.diagonal) for pair in zip(points, H, strict=True)])


def follow(
    arithmetic: Arithmetic,
    start: Array,
    gradients: Array,
    rates: Array,
    record: bool = True,
    largest: float = CUBABLE,
    **method: Any,
) -> Trajectory:
    """The whole of one path."""
    each = arithmetic.given(np.resize(rates, len(gradients)))
    run = Trajectory(arithmetic, start, each, method, record=record, largest=largest)
    list(run.along(gradients))
    return run


def built(optimizer: str, params: Any, lr: Any, last_iterate: bool = False, **options: Any) -> Any:
    """One of the library's optimizers. In a `LastIterate`, `lr` holds the weights."""
    if last_iterate:
        return on_backend(mj.LastIterate)(OPTIMIZERS[optimizer], params, lr, **options)
    return on_backend(OPTIMIZERS[optimizer])(params, lr, **options)


def library_domain(domain: domains.Domain, shaped: Callable[[Array], Array] = np.asarray) -> Any:
    if isinstance(domain, domains.Box):
        return mj.Box(shaped(domain.lower), shaped(domain.upper))
    return mj.Ball(domain.radius, shaped(domain.center))


def _dealt(tensors: list[Array], optimizers: int) -> list[Any]:
    """One tensor for each optimizer, or all for the only one."""
    return tensors if len(tensors) == optimizers else [tensors]

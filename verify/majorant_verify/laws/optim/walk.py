"""A run that a theorem is about: one of the library's optimizers, or steps under given H_t.

A method is part of a case. It has an `optimizer` and its `options`, or else `H`. It may have a box
(`lower`, `upper`) or a ball (`center`, `radius`). Several paths walk at once, as the first axis.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import majorant as mj
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import NotApplicable
from majorant_verify.laws.optim.trajectory import IN_RANGE, OPTIMIZERS
from majorant_verify.oracles import domains, matrices
from majorant_verify.oracles.dense import DenseReference, Move
from majorant_verify.rules import RULES
from majorant_verify.rules.recurrences import Reference
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import SAFETY, Array, Rounded, stack

DENSE: dict[str, Any] = {
    "full-adagrad": mj.FullAdaGrad,
    "full-rmsprop": mj.FullRMSProp,
    "shampoo": mj.Shampoo,
}

# The laws multiply three such numbers.
_LARGEST = 1e100


class Step(NamedTuple):
    """Later arithmetic on these values is in float64."""

    rate: Rounded
    before: Rounded
    after: Rounded
    """What the library did, with the error that it is allowed."""
    expected: Rounded
    direction: Rounded
    scaled: Rounded
    """H⁻¹·direction."""
    q: Rounded
    H: Rounded


def domain_of(case: dict[str, Any]) -> domains.Domain | None:
    if "lower" in case:
        return domains.Box(case["lower"].astype(float), case["upper"].astype(float))
    return domains.Ball(case["center"], case["radius"]) if "radius" in case else None


def library_domain(domain: domains.Domain, shaped: Callable[[Array], Array] = np.asarray) -> Any:
    if isinstance(domain, domains.Box):
        return mj.Box(shaped(domain.lower), shaped(domain.upper))
    return mj.Ball(domain.radius, shaped(domain.center))


class Walk:
    """Each reference step starts from the library's own θ_t, so errors in θ do not add up.

    With `last_iterate`, `rates` are the weights, the steps are those of ψ, and `followers` are the
    library's θ. With `record`, a library optimizer keeps its `run`.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        start: Array,
        rates: Rounded,
        method: dict[str, Any],
        paths: int = 1,
        *,
        record: bool = True,
        last_iterate: bool = False,
    ) -> None:
        self.arithmetic, self.method, self.dtype = arithmetic, method, start.dtype
        self.name, self.domain = method.get("optimizer"), domain_of(method)
        self.diagonal = self.name in OPTIMIZERS if self.name else method.get("diagonal", False)
        self.rates, self.steps = rates, list[Step]()
        self.followers = np.tile(start, (paths, 1))
        self.theta = arithmetic.given(self.followers)
        self.subjects: list[Any] = []
        if self.name is None:
            self._rule = self._given_rule()
            return
        options = dict(method["options"])
        # Shampoo sees θ as a matrix with no more columns than rows, so that paths are its blocks.
        width = math.gcd(len(start), options.pop("columns", 1))
        width = width if width * width <= len(start) else 1
        self._shape, height = (-1, width), len(start) // width
        if self.name in DENSE:
            self._reference: Any = DenseReference(self.name, options, height, width)
            options["block_size"] = height
        else:
            zero = arithmetic.given(0 * self.followers, self.dtype)
            self._reference = Reference(RULES[self.name], options, zero)
        self._rule = self._optimizer_rule
        if arithmetic.uses_library:
            # One ball would hold all the paths together.
            self._groups = paths if isinstance(self.domain, domains.Ball) else 1
            options |= {"record": record, "track": True}
            self.subjects = [
                self._subject(group, options, last_iterate)
                for group in np.split(self.followers, self._groups)
            ]

    def step(self, grads: Array, samples: Array | None = None) -> Step | None:
        """Return None, and end the run, if the step would leave the range of the dtype."""
        arithmetic, rate = self.arithmetic, self.rates[len(self.steps)]
        if not abs(grads).max() < _LARGEST:
            return None
        move = self._rule(arithmetic.given(grads, self.dtype), rate, samples)
        expected = move.theta
        if not (expected.bounded and (abs(expected.floats) + expected.error).max() < _LARGEST):
            return None
        if self.domain is not None:
            expected = self.domain.project(expected, move.H, self.diagonal)

        def take_step() -> Array:
            if self.name is None:
                return self._projected_by_library(move)
            for subject, grad in zip(self.subjects, np.split(grads, self._groups), strict=True):
                subject.step(grad.reshape(self._shape))
            leads = [getattr(each, "optimizer", each).params[0] for each in self.subjects]
            return np.concatenate(leads).reshape(grads.shape)

        after = arithmetic.observe(f"θ after step {len(self.steps) + 1}", take_step, expected)
        direction, scaled, H = (part.computed_in(np.float64) for part in move[1:])
        q = (direction * scaled).sum(-1)
        self.steps.append(Step(rate, self.theta, after, expected, direction, scaled, q, H))
        self.theta = after.exact()
        return self.steps[-1]

    def stacked(self) -> Step:
        """All steps so far, with time after the paths."""
        rates, *others = zip(*self.steps, strict=True)
        return Step(stack(rates), *(stack(parts, axis=1) for parts in others))

    def comparator(self, offset: Array, from_end: bool, end: Rounded | None = None) -> Rounded:
        """A fixed φ in the domain. The bounds are tight only near where a path ends."""
        point = offset + from_end * (self.theta if end is None else end).floats[0]
        return self.arithmetic.given(self.domain.inside(point) if self.domain else point)

    def variation(self, H: Rounded) -> Rounded:
        """Λ_T of each path from its definition, with the error that the library is allowed."""
        if self.name is None:
            dtype = self.method["H"].dtype
        else:
            dtype = self.dtype if self.diagonal else np.float64
        return matrices.positive_variation(H.computed_in(dtype), self.diagonal)

    def library_variation(self, H: Rounded) -> Array:
        """Λ_T of each path as it was tracked, where it was, or else as a function of the H_t."""
        if len(H) == 1 and self.name not in (None, "shampoo"):
            return np.array([getattr(self.subjects[0], "optimizer", self.subjects[0]).variation])
        dtype = np.float64 if self.name else self.method["H"].dtype
        return on_backend(mj.positive_variation)(H.floats.astype(dtype), self.diagonal)

    def _subject(self, theta: Array, options: dict[str, Any], last_iterate: bool) -> Any:
        def shaped(bound: Array) -> Array:
            return np.tile(bound, len(theta)).reshape(self._shape)

        domain = library_domain(self.domain, shaped) if self.domain else None
        arguments = (theta.reshape(self._shape), self.rates.floats)
        preset = (OPTIMIZERS | DENSE)[self.method["optimizer"]]
        if last_iterate:
            return on_backend(mj.LastIterate)(preset, *arguments, domain=domain, **options)
        return on_backend(preset)(*arguments, domain=domain, **options)

    def _optimizer_rule(self, g: Rounded, rate: Rounded, _samples: Array | None) -> Move:
        theta = self.theta.computed_in(self.dtype)
        if self.name in DENSE:
            return Move(*self._reference.step(theta, g, rate))
        after, direction, H = self._reference.step(theta, g, rate.computed_in(self.dtype).stored())
        return Move(after, direction, direction / H, H)

    def _given_rule(self) -> Callable[[Rounded, Rounded, Array | None], Move]:
        """H_t is H[t], times a power of two that depends on the sample. `beta` adds momentum."""
        terms, momentum = self.arithmetic.given(self.method["H"]), 0 * self.theta
        if (matrices.eigenvalues(terms, self.diagonal).floats <= 0).any():
            raise NotApplicable("H_t ≻ 0")

        def rule(g: Rounded, rate: Rounded, samples: Array | None) -> Move:
            nonlocal momentum
            if "beta" in self.method:
                beta = self.arithmetic.given(self.method["beta"])
                g = momentum = beta * momentum + (1 - beta) * g
            scales = self.method.get("sample_scales")
            scales = np.ones(len(g)) if scales is None else scales[samples]
            H = terms[len(self.steps)]
            scaled = matrices.solve(H, g, self.diagonal) / scales[:, None]
            each = Rounded(np.multiply.outer(scales, H.value))
            return Move(self.theta - rate * scaled, g, scaled, each)

        return rule

    def _projected_by_library(self, move: Move) -> Array:
        if self.domain is None:
            return move.theta.floats
        domain, pairs = (
            library_domain(self.domain),
            zip(move.theta.floats, move.H.floats, strict=True),
        )
        return np.array([on_backend(domain.project)(y, H, self.diagonal) for y, H in pairs])


def follow(
    arithmetic: Arithmetic,
    start: Array,
    gradients: Array,
    rates: Array,
    record: bool = True,
    **method: Any,
) -> Walk:
    """Take every step of one path that stays in range. Too few rates are repeated."""
    every_rate = arithmetic.given(np.resize(rates, len(gradients)))
    walk = Walk(arithmetic, start, every_rate, method, record=record)
    for grad in gradients:
        if walk.step(grad[None]) is None:
            break
    if not walk.steps:
        raise NotApplicable(IN_RANGE)
    return walk


def never_falls(method: dict[str, Any]) -> bool:
    """Whether a method's H_t are monotone on every path."""
    if "optimizer" in method:
        forgets = {"alpha", "betas"} & set(method["options"]) and method["optimizer"] != "amsgrad"
        return not forgets or method["options"].get("monotone", False)
    H, scales = method["H"], method.get("sample_scales", np.ones(1))
    rises = _rises(Rounded.of(H, False, H.dtype), method.get("diagonal", False))
    return bool((rises.floats >= -SAFETY * rises.error).all() and (scales == scales[0]).all())


def _rises(H: Rounded, diagonal: bool) -> Rounded:
    return matrices.eigenvalues(matrices.increments(H.stored(), diagonal), diagonal)


def monotone_trace(H: Rounded, diagonal: bool) -> Rounded:
    """tr(H_T) of sequences that must be monotone, with what their rounding may add to Λ_T."""
    spectra = _rises(H, diagonal)
    if (spectra.floats < -SAFETY * spectra.error).any():
        raise NotApplicable("H_t ⪰ H_{t−1} ⪰ 0")
    last = H[..., -1, :] if diagonal else H[..., -1, :, :]
    trace = matrices.trace(last.computed_in(np.float64), diagonal)
    return trace.widened(spectra.error.sum(axis=(-2, -1)))

"""What a subject is held to: a known rule in one of its variants, or the user's own function."""

import inspect
import itertools
import math
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from majorant_verify import InputError
from majorant_verify.checking.claims import rounded_to
from majorant_verify.checking.runs import Trace, traced, witnessed
from majorant_verify.checking.trial import Trial
from majorant_verify.law import NotApplicable
from majorant_verify.number.rounded import Undecidable
from majorant_verify.rules import RULES
from majorant_verify.rules.hyperparameters import USUAL, Hyper
from majorant_verify.rules.recurrences import Recurrences
from majorant_verify.rules.rule import Rule, State, Update
from majorant_verify.subjects import addresses
from majorant_verify.subjects.subject import Subject, gathered, parameters
from majorant_verify.tolerance import Rounded, stack

_PROBED_STEPS, _PROBED_SHAPE = 40, (2, 3, 4)
_elementwise: WeakKeyDictionary[Rule, bool] = WeakKeyDictionary()


@dataclass(frozen=True)
class Spec:
    """A rule in one of its variants: a built-in one by its name, or the user's `own`."""

    rule: str
    variant: tuple[str, ...] = ()
    own: Rule | None = None

    @classmethod
    def of(cls, function: Callable[..., Any], address: str | None = None) -> "Spec":
        if not callable(function) or len(parameters(function)[0]) < 3:
            raise InputError("a reference takes theta, g and state, then its hyperparameters")
        name = address or addresses.address_of(function) or getattr(function, "__name__", "own")
        return cls(str(name), own=Rule(str(name), function))

    def __str__(self) -> str:
        return f"{self.rule} ({', '.join(self.variant)})" if self.variant else self.rule

    @property
    def definition(self) -> Rule:
        return self.own or RULES[self.rule]

    @property
    def monotone(self) -> bool:
        """Whether the rule promises that H_t never falls."""
        return self.definition.monotone or "max-after" in self.variant

    def drawn(self, subject: Subject) -> list[str]:
        optional, used = self.definition.optional, self._shared(subject)
        names = [n for n in USUAL if n in used and subject.takes(n, wanted=n not in optional)]
        return [name for name in names if name not in subject.fixed] + list(self.centres(subject))

    def trace(self, subject: Subject, trial: Trial) -> Trace:
        """As much of a run as it takes to hold the subject to this."""
        return (witnessed if self.is_elementwise(subject) else traced)(subject, trial)

    def centres(self, subject: Subject) -> Hyper:
        """The drawn hyperparameters that are not in `USUAL`, with the values to draw around."""
        centres: Hyper = {}
        for keyword, value in self._arguments(subject, {}).items():
            if subject.takes(keyword, wanted=True) and not subject.fixes(keyword):
                # The first items of `betas` are among the usual names.
                items = _items(keyword, value)[len(subject.hyperparameters_in(keyword)) :]
                if all(isinstance(x, int | float) and math.isfinite(x) for _, x in items):
                    centres |= dict(items)
        return centres

    def undrawn(self, subject: Subject) -> dict[str, Any]:
        drawn = {name.partition("[")[0] for name in self.drawn(subject)}
        arguments = self._arguments(subject, {}).items()
        others = {k: v for k, v in arguments if not subject.hyperparameters_in(k)}
        return {k: v for k, v in (self.values(subject, {}) | others).items() if k not in drawn}

    def values(self, subject: Subject, hyper: Hyper) -> Hyper:
        """Its hyperparameters that are in `USUAL`. One that nothing states has its default."""
        values: dict[str, Any] = dict(USUAL)
        for keyword, default in self._keywords.items():
            if default is not inspect.Parameter.empty:
                items = (item for _, item in _items(keyword, default))
                values |= zip(subject.hyperparameters_in(keyword), items, strict=False)
        values |= subject.held | subject.fixed | hyper
        try:
            return {name: float(values[name] or 0) for name in self._shared(subject)}
        except (TypeError, ValueError):
            raise NotApplicable("a fixed hyperparameter is not a number") from None

    def is_elementwise(self, subject: Subject) -> bool:
        rule = self.definition
        if rule not in _elementwise:
            with np.errstate(all="ignore"):
                _elementwise[rule] = rule.in_bulk or self._moves_alike(subject)
        return _elementwise[rule]

    def _moves_alike(self, subject: Subject) -> bool:
        """Whether elements move alike in a tensor, in a vector and two by two, at any scale."""
        random, shape = np.random.default_rng(0), (_PROBED_STEPS, *_PROBED_SHAPE)
        sizes = 10.0 ** random.integers(-6, 7, (_PROBED_STEPS, 1, 1, 1))
        theta, g = (Rounded(random.normal(size=shape) * sizes) for _ in range(2))
        lr, hyper = Rounded(np.full((_PROBED_STEPS, 1), 0.1)), {"weight_decay": 0.1}
        try:
            whole, *parts = (
                self.steps(subject, hyper, theta[part], g[part], lr, g.dtype).theta.floats
                for part in (np.s_[:], np.s_[:, 0], np.s_[:, 0, 0], np.s_[:, 0, 0, :2])
            )
        except InputError:  # It may take only matrices. Any other fault will show in the checks.
            return False
        wanted = whole[:, 0], whole[:, 0, 0], whole[:, 0, 0, :2]
        return all(
            np.array_equal(*pair, equal_nan=True) for pair in zip(parts, wanted, strict=True)
        )

    def steps(
        self, subject: Subject, hyper: Hyper, theta: Rounded, g: Rounded, lr: Rounded, dtype: Any
    ) -> Update:
        """A step of a tensor from each θ, with time as the first axis. State may be in `dtype`."""
        rule, zero = self.definition, Rounded.of(np.zeros(g.shape[1:]), g.precise, g.dtype)
        stated = {name: _stated(subject, rule, name) for name in rule.stated}
        keywords = {k: _lifted(v, g) for k, v in (self._arguments(subject, hyper) | stated).items()}
        rates = [key for key in keywords if subject.hyperparameters_in(key) == ("lr",)]
        state: Any
        if rule.in_bulk:
            state = Recurrences(zero, self.variant, np.dtype(dtype))
            state.t = np.arange(1, len(g) + 1)[:, None]
            return self._step(theta, g, state, keywords | dict.fromkeys(rates, lr))
        state, updates = State(zero, self.variant), []
        for t in range(len(g)):
            state.t = t + 1
            try:
                keywords |= dict.fromkeys(rates, lr[t, 0])
                updates.append(self._step(theta[t], g[t], state, keywords))
            except Undecidable:  # The state is unknown from here on.
                updates += [Update(theta[s].widened(np.inf)) for s in range(t, len(g))]
                break
        after, *parts = (None if None in x else stack(x) for x in zip(*updates, strict=True))
        assert after is not None
        return Update(rounded_to(dtype, after, theta), *parts)

    def _step(self, theta: Rounded, g: Rounded, state: Any, keywords: dict[str, Any]) -> Update:
        try:
            result = self.definition.step(theta, g, state, **keywords)
        except Undecidable:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:2]
            line = "".join(f" in `{frame.line}`" for frame in frames if frame.line)
            problem = f"{type(error).__name__}: {error}"
            raise InputError(f"the reference {self.rule} failed{line}: {problem}") from error
        update = result if isinstance(result, Update) else Update(result)
        if not isinstance(update.theta, Rounded) or update.theta.shape != theta.shape:
            raise InputError(f"the reference {self.rule} must return the new θ, made from theta")
        return update

    def _arguments(self, subject: Subject, hyper: Hyper) -> dict[str, Any]:
        """What the rule is called with. The subject gets the same, where it takes it."""
        usual, arguments = self.values(subject, hyper), dict[str, Any]()
        for keyword, default in self._keywords.items():
            own, theirs = (
                None if default is inspect.Parameter.empty else default,
                subject.setting(keyword),
            )
            value = theirs if subject.fixes(keyword) or own is None else own
            if names := subject.hyperparameters_in(keyword):
                pair = keyword == "betas"
                value = (*map(usual.get, names), *(value or ())[2:]) if pair else usual[names[0]]
            elif value is None and default is not None:
                if not (subject.takes(keyword) or subject.fixes(keyword)):
                    raise InputError(f"the reference {self.rule} needs a default for {keyword!r}")
            elif type(value) is int and isinstance(theirs, float):
                value = float(value)
            arguments[keyword] = value
        return gathered(arguments, {k: v for k, v in hyper.items() if k not in USUAL})

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        rule = self.definition
        return {name: value for name, value in rule.arguments.items() if name not in rule.stated}

    def _shared(self, subject: Subject) -> list[str]:
        return ["lr", *(name for key in self._keywords for name in subject.hyperparameters_in(key))]


def _lifted(value: Any, like: Rounded) -> Any:
    """A subject may hold a hyperparameter in its own dtype, and 1/(1 − β) magnifies that."""
    if isinstance(value, tuple | list):
        return tuple(_lifted(item, like) for item in value)
    finite = isinstance(value, float) and math.isfinite(value)
    return Rounded.of(value, like.precise, like.dtype).stored() if finite else value


def _stated(subject: Subject, rule: Rule, name: str) -> float:
    values = [*map(subject.setting, rule.stated[name]), rule.arguments[name]]
    return next(float(value) for value in values if isinstance(value, int | float) and value)


def _items(keyword: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, tuple | list):
        return [(f"{keyword}[{index}]", item) for index, item in enumerate(value)]
    return [(keyword, value)]


def chosen(subject: Subject, spec: Any, variant: str | Iterable[str] | None) -> Spec | None:
    """The spec that `check` was asked for. With no variant, the subject's documented one."""
    own = callable(spec) or (isinstance(spec, str) and ":" in spec)
    if variant is not None and (own or spec is None):
        raise InputError(f"a variant needs one of the specs {', '.join(RULES)}")
    if spec is None:
        return None
    if own:
        address = None if callable(spec) else spec
        result = Spec.of(addresses.imported(address) if address else spec, address)
    elif isinstance(spec, str) and spec.lower() in RULES:
        names = variant.replace(",", " ").split() if isinstance(variant, str) else variant
        rule = spec.lower()
        documented = (v.name for v in RULES[rule].variants if v.recognised(subject, rule))
        result = named(rule, documented if names is None else names)
    else:
        raise InputError(f"spec must be a function or one of {', '.join(RULES)}; got {spec!r}")
    try:
        result.undrawn(subject)
    except NotApplicable as reason:
        advice = "its factory and schedules=True" if subject.built else "schedules=True and no lr"
        raise InputError(f"{reason}; for a schedule, pass {advice}") from None
    return result


def named(rule: str, names: Iterable[str]) -> Spec:
    """`torch` stands for no departure at all."""
    asked, standard = set(names) - {"torch"}, RULES[rule].standard
    known = [variant.name for variant in RULES[rule].variants]
    if unknown := asked - set(known):
        has = ", ".join(["torch", *known])
        raise InputError(f"{rule} has no variant {min(unknown)!r}; it has {has}")
    for group in _groups(rule):
        if len(clash := asked & set(group)) > 1:
            raise InputError(f"the variants {' and '.join(sorted(clash))} exclude each other")
        if standard and standard.name in group and not clash:
            asked.add(standard.name)
    return Spec(rule, tuple(name for name in known if name in asked))


def variants(rule: str) -> Iterator[Spec]:
    """Every variant of a rule, those nearest to torch's first."""
    choices = itertools.product(*(["torch", *group] for group in _groups(rule)))
    specs = dict.fromkeys(named(rule, names) for names in choices)
    yield from sorted(specs, key=lambda spec: len(spec.variant))


def _groups(rule: str) -> list[list[str]]:
    groups = itertools.groupby(RULES[rule].variants, lambda variant: variant.group)
    return [[variant.name for variant in group] for _, group in groups]

"""What a subject is held to: a known rule in one of its variants, or the user's own function."""

import inspect
import itertools
import math
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from majorant_verify import InputError
from majorant_verify.checking.claims import rounded_to
from majorant_verify.law import NotApplicable
from majorant_verify.oracles.steps import Reference, Update
from majorant_verify.rules.formulas import Number, State, number
from majorant_verify.subjects import addresses
from majorant_verify.subjects.subject import USUAL, Hyper, Subject, gathered, parameters
from majorant_verify.tolerance import Rounded, stack

_ADAM = ("lr", "beta1", "beta2", "eps")
RULES = {
    "sgd": ("lr", "momentum"),
    "adagrad": ("lr", "eps"),
    "rmsprop": ("lr", "alpha", "eps"),
    "adam": _ADAM,
    "adamw": (*_ADAM, "weight_decay"),
    "amsgrad": _ADAM,
}

_ADAMS = ("adam", "adamw", "amsgrad")
# Each departure from torch's rule, with the rules that it fits. A variant has one from each group.
_GROUPS: list[dict[str, tuple[str, ...]]] = [
    {"max-before": ("amsgrad", "adamw"), "max-after": ("amsgrad", "adamw", "rmsprop")},
    {"eps-inside-root": ("adagrad", "rmsprop", *_ADAMS), "eps-before-correction": _ADAMS},
    {"initial-accumulator": ("adagrad", "rmsprop")},
    {"decay-decoupled": ("sgd", "adagrad", "rmsprop", "amsgrad"), "decay-after-step": (*RULES,)},
]
_DEFAULTS = {"adagrad": {"eps": 1e-10, "lr": 1e-2}, "rmsprop": {"lr": 1e-2}}
_DEFAULTS |= {"adamw": {"weight_decay": 1e-2}}
_INITIAL = {"adagrad": 0.1, "rmsprop": 1.0}  # Those of optax and of TensorFlow 1.
_INITIAL_KEYWORDS = ("initial_accumulator_value", "initial_scale")


@dataclass(frozen=True)
class Spec:
    rule: str
    variant: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.rule} ({', '.join(self.variant)})" if self.variant else self.rule

    @property
    def monotone(self) -> bool:
        """Whether the rule promises that H_t never falls."""
        return self.rule in ("sgd", "adagrad") or "max-after" in self.variant

    def drawn(self, subject: Subject) -> list[str]:
        wanted, used = self._wanted(subject), self._used(subject)
        names = [n for n in USUAL if n in used and subject.takes(n, wanted=n in wanted)]
        return [name for name in names if name not in subject.fixed] + list(self.centres(subject))

    def centres(self, subject: Subject) -> Hyper:
        """The drawn hyperparameters that are not in `USUAL`, with the values to draw around."""
        return {}

    def undrawn(self, subject: Subject) -> dict[str, Any]:
        drawn = self.drawn(subject)
        return {
            name: value for name, value in self.values(subject, {}).items() if name not in drawn
        }

    def values(self, subject: Subject, hyper: Hyper) -> Hyper:
        """Every hyperparameter of the rule. One that nothing states has torch's default."""
        values = self._defaults(subject) | subject.held | subject.fixed | hyper
        try:
            return {name: float(values[name] or 0) for name in self._used(subject)}
        except (TypeError, ValueError):
            raise NotApplicable("a fixed hyperparameter is not a number") from None

    def expected(
        self, subject: Subject, hyper: Hyper, theta: Rounded, g: Rounded, lr: Rounded, dtype: Any
    ) -> Rounded:
        """θ after each step, from each row of `theta`. State may be kept in `dtype`."""
        return self.updates(subject, hyper, theta, g, lr, dtype).theta

    def updates(
        self, subject: Subject, hyper: Hyper, theta: Rounded, g: Rounded, lr: Rounded, dtype: Any
    ) -> Update:
        initial = _initial_value(subject) or _INITIAL.get(self.rule, 0.0)
        options = self.values(subject, hyper) | {"initial": initial}
        zero = Rounded.of(np.zeros(g.shape[1]), g.precise, g.dtype)
        reference = Reference(self.rule, options, zero, self.variant, np.dtype(dtype))
        return reference.steps(theta, g, lr)

    def _wanted(self, subject: Subject) -> tuple[str, ...]:
        return RULES[self.rule]

    def _used(self, subject: Subject) -> tuple[str, ...]:
        return (*self._wanted(subject), "weight_decay")

    def _defaults(self, subject: Subject) -> dict[str, Any]:
        return USUAL | _DEFAULTS.get(self.rule, {})


@dataclass(frozen=True, kw_only=True)
class OwnSpec(Spec):
    """`function(theta, g, state, **hyperparameters)` returns the new θ of one step."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, function: Callable[..., Any], address: str | None = None) -> "OwnSpec":
        if not callable(function) or len(parameters(function)[0]) < 3:
            raise InputError("a reference takes theta, g and state, then its hyperparameters")
        name = address or addresses.address_of(function) or getattr(function, "__name__", "own")
        return cls(str(name), function=function)

    @property
    def monotone(self) -> bool:
        return False

    def centres(self, subject: Subject) -> Hyper:
        centres: Hyper = {}
        for keyword, value in self._arguments(subject, {}).items():
            if subject.takes(keyword, wanted=True) and not subject.fixes(keyword):
                # The first items of `betas` are among the usual names.
                usual = subject.hyperparameters_in(keyword)
                items = _items(keyword, value)[len(usual) :]
                if all(isinstance(x, int | float) and math.isfinite(x) for _, x in items):
                    centres |= dict(items)
        return centres

    def undrawn(self, subject: Subject) -> dict[str, Any]:
        drawn = {name.partition("[")[0] for name in self.centres(subject)}
        arguments = self._arguments(subject, {}).items()
        others = {k: v for k, v in arguments if not (k in drawn or subject.hyperparameters_in(k))}
        return super().undrawn(subject) | others

    def expected(
        self, subject: Subject, hyper: Hyper, theta: Rounded, g: Rounded, lr: Rounded, dtype: Any
    ) -> Rounded:
        def lifted(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return tuple(map(lifted, value))
            return number(value, g) if isinstance(value, float) else value

        keywords = {key: lifted(value) for key, value in self._arguments(subject, hyper).items()}
        rates = [key for key in keywords if subject.hyperparameters_in(key) == ("lr",)]
        state, rows = State(Number(Rounded.of(np.zeros(g.shape[1]), g.precise, g.dtype))), []
        for t in range(len(g)):
            state.t += 1
            keywords |= dict.fromkeys(rates, Number(lr[t, 0]))
            rows.append(self._step(Number(theta[t]), Number(g[t]), state, keywords))
        return rounded_to(dtype, stack(rows), theta)

    def _step(self, theta: Number, g: Number, state: State, keywords: dict[str, Any]) -> Rounded:
        try:
            result = self.function(theta, g, state, **keywords)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:2]
            line = "".join(f" in `{frame.line}`" for frame in frames if frame.line)
            problem = f"{type(error).__name__}: {error}"
            raise InputError(f"the reference {self.rule} failed{line}: {problem}") from error
        if not isinstance(result, Number) or result.rounded.shape != theta.rounded.shape:
            raise InputError(f"the reference {self.rule} must return the new θ, made from theta")
        return result.rounded

    def _arguments(self, subject: Subject, hyper: Hyper) -> dict[str, Any]:
        """What the function is called with. The subject gets the same, where it takes it."""
        usual, arguments = self.values(subject, hyper), dict[str, Any]()
        for keyword, own in self._keywords().items():
            own, theirs = None if own is inspect.Parameter.empty else own, subject.setting(keyword)
            value = theirs if subject.fixes(keyword) or own is None else own
            if names := subject.hyperparameters_in(keyword):
                pair = keyword == "betas"
                value = (*map(usual.get, names), *(value or ())[2:]) if pair else usual[names[0]]
            elif value is None and self._keywords()[keyword] is not None:
                if not (subject.takes(keyword) or subject.fixes(keyword)):
                    raise InputError(f"the reference {self.rule} needs a default for {keyword!r}")
            elif type(value) is int and isinstance(theirs, float):
                value = float(value)
            arguments[keyword] = value
        return gathered(arguments, {k: v for k, v in hyper.items() if k not in USUAL})

    def _keywords(self) -> dict[str, Any]:
        return dict(list(parameters(self.function)[0].items())[3:])

    def _wanted(self, subject: Subject) -> tuple[str, ...]:
        return tuple(name for key in self._keywords() for name in subject.hyperparameters_in(key))

    def _used(self, subject: Subject) -> tuple[str, ...]:
        return ("lr", *self._wanted(subject))

    def _defaults(self, subject: Subject) -> dict[str, Any]:
        defaults: dict[str, Any] = dict(USUAL)
        for keyword, value in self._keywords().items():
            if value is not inspect.Parameter.empty:
                values = [item for _, item in _items(keyword, value)]
                defaults |= zip(subject.hyperparameters_in(keyword), values, strict=False)
        return defaults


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
        result: Spec = OwnSpec.of(addresses.imported(address) if address else spec, address)
    elif isinstance(spec, str) and spec.lower() in RULES:
        names = variant.replace(",", " ").split() if isinstance(variant, str) else variant
        rule = spec.lower()
        result = named(rule, _convention(subject, rule) if names is None else names)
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
    asked = set(names) - {"torch"}
    groups = [[name for name, rules in group.items() if rule in rules] for group in _GROUPS]
    known = [name for group in groups for name in group]
    if unknown := asked - set(known):
        has = ", ".join(["torch", *known])
        raise InputError(f"{rule} has no variant {min(unknown)!r}; it has {has}")
    for group in groups:
        if len(clash := asked & set(group)) > 1:
            raise InputError(f"the variants {' and '.join(sorted(clash))} exclude each other")
    if rule == "amsgrad" and "max-after" not in asked:
        asked.add("max-before")
    return Spec(rule, tuple(name for name in known if name in asked))


def variants(rule: str) -> Iterator[Spec]:
    """Every variant of a rule, those nearest to torch's first."""
    groups = [["torch", *(name for name, rules in g.items() if rule in rules)] for g in _GROUPS]
    specs = dict.fromkeys(named(rule, names) for names in itertools.product(*groups))
    yield from sorted(specs, key=lambda spec: len(spec.variant))


def _convention(subject: Subject, rule: str) -> list[str]:
    """What torch, optax and majorant document for their own classes, given the options."""
    torch, optax, ours = map(subject.comes_from, ("torch", "optax", "majorant"))
    decoupled = any(c.__name__ == "AdamW" for c in getattr(subject.core, "__mro__", ()))
    asked_initial = any(subject.options.get(keyword) for keyword in _INITIAL_KEYWORDS)
    holds = {
        "max-before": torch and subject.setting("amsgrad"),
        "max-after": (rule == "amsgrad" and (optax or ours))
        or (ours and subject.setting("monotone")),
        "eps-inside-root": optax and (rule == "adagrad" or subject.setting("eps_in_sqrt")),
        "initial-accumulator": _initial_value(subject) and (optax or asked_initial),
        "decay-decoupled": (torch or ours)
        and (decoupled or subject.setting("decoupled_weight_decay")),
    }
    return [name for g in _GROUPS for name, rules in g.items() if rule in rules and holds.get(name)]


def _initial_value(subject: Subject) -> float:
    values = [subject.setting(keyword) for keyword in _INITIAL_KEYWORDS]
    return next((float(value) for value in values if isinstance(value, int | float)), 0.0)

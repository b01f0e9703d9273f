"""The departures from torch's conventions that several rules have. `Recurrences` makes them."""

from typing import Any

from majorant_verify.rules.rule import Variant

INITIAL_KEYWORDS = ("initial_accumulator_value", "initial_scale")


def _takes_the_maximum_of_H(subject: Any, rule: str) -> object:
    ours = subject.comes_from("majorant")
    named = rule == "amsgrad" and (ours or subject.comes_from("optax"))
    return named or (ours and subject.setting("monotone"))


def _starts_above_zero(subject: Any, _: str) -> object:
    stated = subject.setting if subject.comes_from("optax") else subject.options.get
    return any(isinstance(x := stated(key), int | float) and x for key in INITIAL_KEYWORDS)


def _decouples(subject: Any, _: str) -> object:
    named = any(c.__name__ == "AdamW" for c in getattr(subject.core, "__mro__", ()))
    known = subject.comes_from("torch") or subject.comes_from("majorant")
    return known and (named or subject.setting("decoupled_weight_decay"))


MAX_BEFORE = Variant(
    "max-before",
    "maximum",
    "the running maximum of v replaces v, as with torch's `amsgrad=True`",
    lambda subject, _: subject.comes_from("torch") and subject.setting("amsgrad"),
)
MAX_AFTER = Variant(
    "max-after",
    "maximum",
    "H is the running maximum of H, as in `optax.amsgrad` and with majorant's `monotone=True`",
    _takes_the_maximum_of_H,
)
EPS_INSIDE = Variant(
    "eps-inside-root",
    "eps",
    "H = √(v + ε), with v bias-corrected in Adam, as in `optax.adagrad` and `optax.rmsprop`",
    lambda s, rule: s.comes_from("optax") and (rule == "adagrad" or s.setting("eps_in_sqrt")),
)
EPS_BEFORE = Variant(
    "eps-before-correction", "eps", "H = (√v + ε)/√(1 − β₂ᵗ), as in TensorFlow's Adam"
)
INITIAL = Variant(
    "initial-accumulator",
    "start",
    "v starts at the subject's `initial_accumulator_value` or `initial_scale`, or else at 0.1 in "
    "AdaGrad and 1 in RMSProp",
    _starts_above_zero,
)
DECOUPLED = Variant(
    "decay-decoupled", "decay", "θ ← (1 − ηλ)θ before the step, as in `adamw`", _decouples
)
DECAY_AFTER = Variant("decay-after-step", "decay", "θ ← (1 − ηλ)θ after the step")

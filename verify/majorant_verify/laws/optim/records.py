"""What an optimizer keeps of its run, and which runs the bounds accept."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, law
from majorant_verify.laws.optim.trajectory import OPTIMIZERS
from majorant_verify.laws.optim.walk import DENSE, never_falls
from majorant_verify.laws.svm.fits import none_of
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import Array


@st.composite
def _runs(draw: st.DrawFn, widths: st.SearchStrategy[int]) -> Case:
    case = draw(cases.methods(cases.EVERY_OPTIMIZER, plain=draw(st.booleans())))
    case["options"].pop("columns", None)
    steps, led = draw(st.sampled_from([3, 2, 1])), draw(st.sampled_from([False, False, True]))
    rates = st.sampled_from([0.5, 0.125] if led else [0.5, 0.125, 0.0])
    return case | {
        "gradients": draw(ms.real_arrays(steps, 2))[:, : draw(widths)].copy(),
        "rates": np.array([draw(rates) for _ in range(steps)]),
        "led": led,
        "projected": draw(st.sampled_from([False, False, True])),
    }


def _subject(
    theta: Array,
    optimizer: str,
    options: dict[str, Any],
    rates: Array,
    led: bool,
    projected: bool,
) -> Any:
    """If `led`, it is a `LastIterate`, and the rates are its weights."""
    preset, domain = (OPTIMIZERS | DENSE)[optimizer], mj.Ball(0.25) if projected else None
    if led:
        return on_backend(mj.LastIterate)(
            preset, theta, rates, domain=domain, record=True, **options
        )
    return on_backend(preset)(theta, rates, domain=domain, record=True, **options)


@law(
    "step.resume",
    "A run that goes on from `state_dict()` is bit-identical to an unbroken one, record and all, "
    "for every optimizer and `LastIterate`. The totals are 0 before a step, or with no elements.",
    Search(_runs(st.sampled_from([2, 2, 0])), share=0.6),
    about="code",
)
def resume(arithmetic: Arithmetic, gradients: Array, **method: Any) -> Sides:
    theta, resumed = np.zeros((2, gradients.shape[1]))
    whole, piece = _subject(theta, **method), _subject(resumed, **method)

    def idle() -> Comparison:
        inner = getattr(whole, "optimizer", whole)
        totals = [inner.variation, inner.trace, inner.energy]
        totals += [] if whole.run.momentum is None else [whole.run.momentum.variation]
        return none_of(arithmetic, "the totals of nothing", np.abs(totals))

    yield idle()
    for gradient in gradients:
        saved, resumed = copy.deepcopy(piece.state_dict()), resumed.copy()
        piece = _subject(resumed, **method)
        piece.load_state_dict(saved)
        piece.step(gradient)
        whole.step(gradient)
        yield Comparison("θ is the same", arithmetic.given(resumed), "=", arithmetic.given(theta))
    one, other = whole.state_dict(), piece.state_dict()
    differing = [not np.array_equal(one[key], other[key]) for key in one]
    yield none_of(arithmetic, "parts of the state that differ", differing)
    yield none_of(arithmetic, "steps that are not counted", len(gradients) - one["steps"])
    yield none_of(arithmetic, "formats other than 1", one["format"] != 1)
    if not len(theta):
        yield idle()


@law(
    "regret.scope",
    "Each function of `bounds` refuses exactly the recorded runs that its theorem does not cover, "
    "and tr(H_T) stands in for Λ_T only if the optimizer is monotone.",
    Search(_runs(st.just(2)), share=0.8),
    about="code",
)
def scope(arithmetic: Arithmetic, gradients: Array, **method: Any) -> Sides:
    subject = _subject(np.zeros(gradients.shape[1]), **method)
    for gradient in gradients:
        subject.step(gradient)
    options, rates, led, projected = (method[k] for k in ("options", "rates", "led", "projected"))
    rates = mj.schedules.rates_from_weights(rates) if led else rates
    decays, run = options["weight_decay"] > 0, subject.run
    plain = not decays and not options.get("betas", [options.get("momentum")])[0]
    decoupled = decays and method["optimizer"] == "adamw"
    has_momentum = "betas" in options or options.get("momentum")
    has_weights = len(rates) >= 2 and rates[:-1].all()
    covered = {
        "regret": not decoupled and not (projected and led),
        "average": plain and rates.any() and not (projected and led),
        "last_implicit": plain and (led or (has_weights and not projected)),
        "last_explicit": plain and has_weights and not projected,
        "momentum": has_momentum and rates.all() and not (decays or projected or led),
    }

    def verdict(label: str, due: object, bound: Callable[..., object], **more: Any) -> Comparison:
        try:
            accepted = bound(run, 1.0, **more) is not None
        except ValueError:
            accepted = False
        sides = arithmetic.given(accepted), arithmetic.given(bool(due))
        return Comparison(f"{label} is accepted = it is covered", sides[0], "=", sides[1])

    for name, due in covered.items():
        yield verdict(f"bounds.{name}", due, getattr(mj.bounds, name))
    yield verdict(
        "the trace", covered["regret"] and never_falls(method), mj.bounds.regret, trace=True
    )
    if led:
        yield verdict(
            "a second set of weights", False, mj.bounds.last_implicit, weights=run.weights
        )
    elif has_weights:
        own = mj.schedules.weights_from_rates(rates[:-1])
        for label, factor in [("its weights", 1.0), ("other weights", 1.001)]:
            due = covered["last_implicit"] and factor == 1
            yield verdict(label, due, mj.bounds.last_implicit, weights=factor * own)

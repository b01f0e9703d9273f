"""What an optimizer keeps of its run, and which runs the bounds accept."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, law, none_of
from majorant_verify.laws.optim.sequences import never_falls
from majorant_verify.laws.optim.trajectory import built
from majorant_verify.tolerance import Array


@composite
def _runs(draw: st.DrawFn, widths: st.SearchStrategy[int]) -> Case:
    case = draw(cases.methods(cases.EVERY_OPTIMIZER, plain=draw(st.booleans()), columns=False))
    steps, last = draw(among(3, 2, 1)), draw(among(False, False, True))
    rates = among(0.5, 0.125) if last else among(0.5, 0.125, 0.0)
    return case | {
        "gradients": draw(ms.real_arrays(steps, 2))[:, : draw(widths)].copy(),
        "rates": np.array([draw(rates) for _ in range(steps)]),
        "last_iterate": last,
        "projected": draw(among(False, False, True)),
    }


def _subject(theta: Array, options: Case, rates: Array, projected: bool, **method: Any) -> Any:
    domain = mj.Ball(0.25) if projected else None
    return built(params=theta, lr=rates, domain=domain, record=True, **method, **options)


@law(
    "step.resume",
    "A run that goes on from `state_dict()` is bit-identical to an unbroken one, record and all, "
    "for every optimizer and `LastIterate`. The totals are 0 before a step, or with no elements.",
    Search(_runs(among(2, 2, 0)), share=0.6),
    about="code",
)
def resume(arithmetic: Arithmetic, gradients: Array, **method: Any) -> Sides:
    theta, resumed = np.zeros((2, gradients.shape[1]))
    whole, piece = _subject(theta, **method), _subject(resumed, **method)

    def idle() -> Comparison:
        inner = getattr(whole, "optimizer", whole)
        totals = [inner.variation, inner.trace, inner.energy]
        totals += [] if whole.run.momentum is None else [whole.run.momentum.variation]
        return none_of("the totals of nothing", np.abs(totals))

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
    yield none_of("parts of the state that differ", differing)
    yield none_of("steps that are not counted", len(gradients) - one["steps"])
    yield none_of("formats other than 1", one["format"] != 1)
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
    options, rates = method["options"], method["rates"]
    last, projected = method["last_iterate"], method["projected"]
    rates = mj.schedules.rates_from_weights(rates) if last else rates
    decays, run = options["weight_decay"] > 0, subject.run
    plain = not decays and not options.get("betas", [options.get("momentum")])[0]
    decoupled = decays and method["optimizer"] == "adamw"
    has_momentum = "betas" in options or options.get("momentum")
    has_weights = len(rates) >= 2 and rates[:-1].all()
    covered = {
        "regret": not decoupled and not (projected and last),
        "average": plain and rates.any() and not (projected and last),
        "last_implicit": plain and (last or (has_weights and not projected)),
        "last_explicit": plain and has_weights and not projected,
        "momentum": has_momentum and rates.all() and not (decays or projected or last),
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
    monotone = covered["regret"] and never_falls(method)
    yield verdict("the trace", monotone, mj.bounds.regret, trace=True)
    if last:
        yield verdict("second weights", False, mj.bounds.last_implicit, weights=run.weights)
    elif has_weights:
        own = mj.schedules.weights_from_rates(rates[:-1])
        for label, factor in [("its weights", 1.0), ("other weights", 1.001)]:
            due = covered["last_implicit"] and factor == 1
            yield verdict(label, due, mj.bounds.last_implicit, weights=factor * own)

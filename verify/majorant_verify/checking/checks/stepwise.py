"""The checks that follow every step: against the spec, or with none, against the other elements."""

import math

import numpy as np

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking.claims import LARGEST_DECAY, agree, drift, finite
from majorant_verify.checking.definition import Check, Claims
from majorant_verify.checking.draws import COLUMNS, Draws
from majorant_verify.checking.reference import follows
from majorant_verify.checking.runs import witnessed
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.trial import Trial, representable
from majorant_verify.law import NotApplicable

_ODD_SHAPES = [(), (1,), (1, 1), (3, 1), (1, 3), (2, 1, 3), (1, 2, 1, 2), (2, 1, 2, 2, 2)]
_MATRICES = [(24, 17), (17, 33)]
_LIST_LENGTHS = (40, 130, 530)
# Sizes are swept around these powers of two. The few are for when each size is compiled, and the
# small for a method that may keep a matrix of all its elements.
_POWERS, _FEW_POWERS, _SMALL_POWERS = (*range(3, 19), 20, 22), (10, 17), (3, 5, 7)
_LONGEST, _SHORTER = 5000, (1100, 300, 300, 300)


def _steps(setting: Setting, trial: Trial, arithmetic: Arithmetic) -> Claims:
    subject, spec = setting.subject, setting.spec
    if spec:
        yield follows(subject, spec, trial, spec.trace(subject, trial), arithmetic)
        return
    trace = witnessed(subject, trial)
    yield finite(trace)
    if setting.elementwise:
        first = trace.theta[:, trace.homes()]
        label = "θ = θ of the first element with the same start and gradients"
        yield agree(label, trace, first, drift(first, trial.dtype), "copy")


def _run(setting: Setting, draws: Draws, shapes: list[tuple[int, ...]], steps: int) -> Trial:
    return draws.wild(shapes, steps) if setting.spec else draws.tame(shapes, steps)


def _telling_run(
    setting: Setting, draws: Draws, shapes: list[tuple[int, ...]], steps: int
) -> Trial:
    """For a size that comes only once: every element moves, and every hyperparameter matters."""
    trial = draws.tame(shapes, steps).but(reuse=bool(setting.spec) and draws.chance(0.5))
    if not setting.spec:
        return trial
    return trial.but(hyper=draws.usual_hyper(lr=0.1, beta2=0.5, eps=0.01, weight_decay=0.1))


def _short(setting: Setting, draws: Draws, index: int) -> Trial:
    steps = draws.between(20, 70) if index % 10 == 9 else draws.between(1, 12)
    return _run(setting, draws, draws.shapes(), steps)


def _odd(setting: Setting, draws: Draws, index: int) -> Trial:
    shape = _ODD_SHAPES[index % len(_ODD_SHAPES)]
    shapes = draws.pick([[shape, draws.shape()], [draws.shape(), shape, shape]])
    if index < len(_ODD_SHAPES):
        return _telling_run(setting, draws, shapes, 4)
    return _run(setting, draws, draws.pick([[shape], shapes]), draws.between(2, 6))


def _sweep(setting: Setting) -> list[list[tuple[int, ...]]]:
    """The shapes of each trial of `sizes`."""
    sweep: list[list[tuple[int, ...]]]
    if not setting.elementwise or setting.subject.library.compiles:
        powers = _FEW_POWERS if setting.elementwise else _SMALL_POWERS
        sweep = [[(2**power + 1,)] for power in powers]
        if setting.spec and not setting.elementwise:
            sweep += [[shape] for shape in _MATRICES]
        return [*sweep, [(COLUMNS,)] * _LIST_LENGTHS[0]]
    sweep = [[(n,) for n in range(first, first + 65)] for first in (2, 2100)]
    sweep += [[(2 + i % 3,) for i in range(length)] for length in _LIST_LENGTHS]
    sweep += [[(10**power,)] for power in range(2, 7)]
    for power in _POWERS:
        besides = (0, 1, -1) if power < 19 else (3,)
        sweep += [[(2**power + beside,)] for beside in besides]
        # A method may be elementwise on small matrices, and factor the large ones.
        if setting.spec and power < 19:
            sweep.append([(3,), (2 ** (power // 2) + 1, 2 ** (power - power // 2) + 3), (2, 5)])
    return sweep


def _sized(setting: Setting, draws: Draws, index: int) -> Trial:
    shapes = _sweep(setting)[index]
    steps = 3 if math.prod(shapes[0]) < 2**17 else 2
    # The widest dtype is sure to see each size, so the others can try it on any input.
    anything = draws.dtype != setting.dtypes[0] and draws.chance(0.4)
    return (_run if anything else _telling_run)(setting, draws, shapes, steps)


def _long(setting: Setting, draws: Draws, index: int) -> Trial:
    """A first gradient, then a cycle. Some columns start with a spike, and one falls silent."""
    shapes = [(COLUMNS,)] if index == 0 else draws.shapes() + ([(67, 63)] if index == 2 else [])
    trial = draws.tame(shapes, draws.between(6, 30))
    trial = trial.but(steps=_SHORTER[index - 1] if index else _LONGEST, head=1)
    if not setting.spec:
        return trial.but(hyper=draws.usual_hyper(), steps=2100 if setting.elementwise else 300)
    gradients = trial.gradients.copy()
    gradients[0, ::2] *= 4 if trial.half else 2**10
    gradients[1:, 0 if index < len(_SHORTER) else slice(None)] = 0
    gradients[draws.between(1, 5)] *= draws.chance(0.5)
    if index:
        return trial.but(gradients=gradients, hyper=draws.hyper() | draws.only({"lr": 1e-3}))
    # Decay factors so near 1 that the step counter and the oldest gradient still matter.
    lasting = dict.fromkeys(("beta2", "alpha"), LARGEST_DECAY) | {"beta1": 0.999, "momentum": 0.999}
    return trial.but(gradients=gradients, hyper=draws.usual_hyper(weight_decay=0.01, **lasting))


def _memory(setting: Setting, trial: Trial, arithmetic: Arithmetic) -> Claims:
    assert setting.spec is not None
    trace = witnessed(setting.subject, trial)
    yield follows(setting.subject, setting.spec, trial, trace, arithmetic, single_state=True)


def _fading(setting: Setting, draws: Draws, index: int) -> Trial:
    """A spike, then signs that alternate, which keeps θ small enough for its steps to be seen."""
    spike, quiet = draws.rng.uniform(1, 64, COLUMNS), draws.rng.uniform(0.25, 1, COLUMNS)
    hyper = draws.usual_hyper(lr=1.0, beta1=0.0, alpha=0.999, eps=1e-3)
    trial = draws.trial(hyper, [(COLUMNS,)], 0 * spike, np.array([spike, quiet, -quiet]))
    return trial.but(steps=3000, head=1)


def _scheduled(setting: Setting, draws: Draws, index: int) -> Trial:
    trial = _run(setting, draws, draws.shapes(), draws.between(2, 12))
    t, peak = np.arange(trial.steps), draws.rate() if setting.spec else 0.1
    anything = [min(draws.rate(), peak or 1) * draws.chance(0.7) for _ in t]
    rates = draws.pick(
        [peak * t / len(t), peak * t[::-1] / len(t), peak / np.sqrt(t + 1), anything]
    )
    return trial.but(rates=representable(rates, "float32"))


def _with_a_rate(setting: Setting) -> int:
    if not setting.subject.takes("lr", wanted=True):
        raise NotApplicable("it takes no lr")
    return 30


def _bounds_its_squares(setting: Setting) -> bool:
    rule = setting.spec.definition if setting.spec else None
    return rule is not None and rule.in_bulk and "eps" in rule.arguments


def _sizes_count(setting: Setting) -> int:
    return len(_sweep(setting))


def _long_count(setting: Setting) -> int:
    return 1 + len(_SHORTER) * (bool(setting.spec) and not setting.subject.library.compiles)


def _once_if_elementwise(setting: Setting) -> int:
    if not setting.elementwise:
        raise NotApplicable("the rule is not elementwise")
    return 1


_EQUALS = "Steps equal the spec, or with none stay finite and treat equal elements alike,"

CHECKS = [
    Check(
        "reference",
        "Every step equals the spec, for any hyperparameters and gradients of any size.",
        _steps,
        _short,
        lambda setting: 60 if setting.subject.library.compiles else 200,
        asked=lambda setting: setting.spec,
    ),
    Check(
        "shapes",
        f"{_EQUALS} on 0-d tensors, axes of length one and five axes.",
        _steps,
        _odd,
        lambda setting: 4 if setting.subject.library.compiles else 3 * len(_ODD_SHAPES),
    ),
    Check(
        "sizes",
        f"{_EQUALS} at sizes around powers of two and in long lists of tensors.",
        _steps,
        _sized,
        _sizes_count,
    ),
    Check("long", f"{_EQUALS} for thousands of steps.", _steps, _long, _long_count),
    Check(
        "memory",
        "In half precision, the second moment goes on changing as the spec says.",
        _memory,
        _fading,
        lambda _: 1,
        asked=lambda s: _bounds_its_squares(s) and "16" in s.dtypes[-1],
        dtypes=lambda setting: [dtype for dtype in setting.dtypes if "16" in dtype],
        tunable=False,
    ),
    Check(
        "schedules",
        f"{_EQUALS} when the rate changes, and may be zero.",
        _steps,
        _scheduled,
        _with_a_rate,
        asked=lambda setting: setting.schedules,
    ),
    Check(
        "large",
        f"{_EQUALS} at both ends of a huge tensor.",
        _steps,
        lambda setting, draws, _: _telling_run(setting, draws, [(setting.large,)], 2),
        _once_if_elementwise,
        asked=lambda setting: setting.large,
        dtypes=lambda setting: setting.dtypes[-1:],
    ),
]

"""The checks that need no reference. Most compare a run with a twin that must come out the same."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from majorant_verify.arithmetic import Arithmetic
from majorant_verify.checking.claims import Claim, agree, drift, finite, none, unit
from majorant_verify.checking.definition import Check, Claims
from majorant_verify.checking.draws import COLUMNS, Draws
from majorant_verify.checking.runs import WIDEST, Driver, Trace, traced, witnessed
from majorant_verify.checking.setting import Setting
from majorant_verify.checking.trial import Tensor, Trial, contiguous, representable, without_empty
from majorant_verify.law import NotApplicable
from majorant_verify.rules.hyperparameters import USUAL
from majorant_verify.tolerance import Array

_EMPTY_SHAPES = [(0,), (0, 3), (2, 0), (2, 0, 2)]
_VIEW_SHAPES = [(5,), (3, 4), (4, 4), (2, 3, 4), (3, 1), (2, 2, 3, 2), (1, 6), (37, 2)]
_LARGE_VIEW_SHAPES = [(1031,), (67, 65), (257, 259)]


def rival(trial: Trial) -> Trial:
    """Another instance's run: the same shapes, and everything else different."""
    halved = {name: value / 2 for name, value in trial.hyper.items() if name in USUAL}
    return trial.but(hyper=trial.hyper | halved, gradients=-trial.gradients)


def _as_twin(label: str, trial: Trial, found: Trace, twin: Trace, slack: Any = 0.0) -> Claim:
    """A method may mix its elements, so each is allowed the error of the worst."""
    error = drift(twin.theta.astype(np.float64), trial.dtype).max(axis=1, keepdims=True, initial=0)
    return agree(label, found, twin.theta, error + slack)


def _layout(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    found, twin = (traced(setting.subject, t) for t in (trial, contiguous(trial)))
    slack = 0.0 if setting.elementwise else _sensitivity(setting, contiguous(trial), twin)
    yield _as_twin("θ in a view = θ in a contiguous array", trial, found, twin, slack)


def _sensitivity(setting: Setting, trial: Trial, trace: Trace) -> float:
    """How far the run moves when its gradients change as a rounding to bfloat16 would change them.

    A method that sums or multiplies matrices does so in another order for another layout, and may
    work in half precision.
    """
    signs = np.random.default_rng(0).choice([-1, 1], trial.gradients.shape)
    gradients = representable(trial.gradients * (1 + 2 * unit("bfloat16") * signs), trial.dtype)
    nudged = traced(setting.subject, trial.but(gradients=gradients)).theta.astype(np.float64)
    steps = min(len(nudged), len(trace.theta))
    return float(abs(nudged[:steps] - trace.theta[:steps].astype(np.float64)).max(initial=0))


def _in_views(setting: Setting, draws: Draws, index: int) -> Trial:
    """Sweeps the pairs of layouts, each on shapes of every rank. Large views come last."""
    layouts = setting.subject.library.layouts
    round_, pair = divmod(index, len(layouts) ** 2)
    param, grad = (layouts[i] for i in divmod(pair, len(layouts)))
    shapes = [draws.pick(_VIEW_SHAPES), draws.shape()][: draws.between(1, 2)]
    if not round_:
        shapes = _VIEW_SHAPES[:4]
    elif setting.elementwise and (param == grad or "c" in (param, grad)):
        shapes = _LARGE_VIEW_SHAPES[: 2 + (param == grad)]
    trial = draws.tame(shapes, 3)
    return trial.but(tensors=tuple(t._replace(param=param, grad=grad) for t in trial.tensors))


def _outside(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    run = Driver(setting.subject, trial, keep_grads=True)
    run.finish()
    yield none("elements changed next to the arrays", run.stray_writes(), "outside")


def _inputs(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    run = Driver(setting.subject, trial, keep_grads=True)
    run.finish()
    yield none("elements changed in the gradients", run.changed_gradients(), "inputs")


def _any_input(setting: Setting, draws: Draws, index: int) -> Trial:
    if index % 3 == 2:
        return _in_views(setting, draws, draws.between(0, _layout_count(setting) - 1))
    return _extreme(setting, draws, index) if index % 3 else _ordinary(setting, draws, index)


def _ordinary(setting: Setting, draws: Draws, index: int) -> Trial:
    return draws.tame(draws.shapes(), draws.between(3, 8))


def _empty(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    found = traced(setting.subject, trial)
    if not trial.elements:
        yield finite(found)
        return
    twin = traced(setting.subject, without_empty(trial))
    if setting.elementwise:
        yield _as_twin("θ beside an empty tensor = θ without it", trial, found, twin)
    elif np.isfinite(twin.theta).all():
        # An empty tensor may count in an average, or take a random key.
        yield finite(found)
        skipped = _moved(twin) & ~np.isin(found.places[:, 0], found.places[_moved(found), 0])
        yield none("elements skipped beside an empty tensor", skipped[None], "moved", found.places)


def _with_empty(setting: Setting, draws: Draws, index: int) -> Trial:
    trial = draws.tame([draws.shape(), draws.shape()], 3)
    kind, position = divmod(index, 4)
    before, after = trial.tensors[:position], trial.tensors[position:]
    empty = (Tensor(_EMPTY_SHAPES[kind % len(_EMPTY_SHAPES)]),)
    return trial.but(tensors=empty if position == 3 else before + empty + after)


def _moved(trace: Trace) -> Array:
    return np.asarray((trace.theta != trace.theta[0]).any(axis=0))


def _moves(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    trace = traced(setting.subject, trial)
    pushed = (trial.gradients[0] * trial.start)[trace.columns] != 0
    if trial.steps >= 8:
        idle = pushed & ~_moved(trace).any()
        yield none("runs in which no element moves", idle[None], "moved", trace.places)


def _finite(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    yield finite(witnessed(setting.subject, trial))


def _extreme(setting: Setting, draws: Draws, index: int) -> Trial:
    """Zeros, and sizes from the least subnormal number to the largest whose square is finite."""
    trial = draws.wild(draws.shapes(), draws.between(1, 8))
    least = np.log10(float(np.nextafter(*np.array([0, 1], trial.dtype))))
    sizes = 10 ** draws.rng.uniform(least, WIDEST[trial.dtype], draws.pick([1, len(trial.start)]))
    gradients = draws.pick([trial.gradients, np.sign(trial.gradients) * sizes])
    if not setting.elementwise:
        # It may multiply gradients together, and to any power, so the range of squares is not its.
        scale = draws.spread(1e-6, 10 if trial.half else 1e4)
        gradients = np.sign(trial.gradients) * draws.rng.uniform(1, 2, len(trial.start)) * scale
    start = draws.rng.normal(size=len(trial.start)) * draws.pick([0, 1])
    numbers = {"start": start, "gradients": gradients * (index > 1)}
    numbers = {name: representable(values, trial.dtype) for name, values in numbers.items()}
    lr = draws.pick([0.0, 1e-3, 1e-3, 0.1])
    hyper = draws.usual_hyper(lr=lr, eps=draws.pick([1e-8, 1e-12]))
    return trial.but(hyper=hyper, reuse=False, **numbers)


def _determinism(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    first, second = traced(setting.subject, trial), traced(setting.subject, trial)
    yield agree("θ = θ of an earlier run", second, first.theta, np.zeros((len(first), 1)))


def _independence(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    twin = traced(setting.subject, trial)
    run, other = Driver(setting.subject, trial), Driver(setting.subject, rival(trial))
    while not (run.over or other.over):
        other.step()
        run.step()
    yield _as_twin("θ beside another instance = θ alone", trial, run.finish(), twin)


def _resume(setting: Setting, trial: Trial, _: Arithmetic) -> Claims:
    run = Driver(setting.subject, trial)
    if not run.resumable:
        raise NotApplicable("it has no state_dict and load_state_dict")
    while run.taken < trial.pause and not run.over:
        run.step()
    if run.over:
        return
    saved, loaded = (dict(_formats(state)) for state in run.resume())
    twin = traced(setting.subject, trial)
    yield _as_twin("θ after saving and loading = θ of an unbroken run", trial, run.finish(), twin)
    changed = sum(saved[path] != loaded[path] for path in saved.keys() & loaded.keys())
    yield none("arrays of the state whose dtype or device changed", changed, "dtypes")


def _formats(state: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(state, Mapping | list | tuple):
        for key, value in state.items() if isinstance(state, Mapping) else enumerate(state):
            yield from _formats(value, f"{path}/{key}")
    elif hasattr(state, "dtype") and not isinstance(state, np.generic):
        yield path, f"{state.dtype} {getattr(state, 'device', 'cpu')}"


def _paused(setting: Setting, draws: Draws, index: int) -> Trial:
    late = setting.elementwise and not setting.subject.library.compiles
    if index == 11 and late:
        hyper = draws.usual_hyper(beta2=0.9999)
        return draws.tame([(COLUMNS,)], 9).but(hyper=hyper, steps=305, pause=301)
    trial = draws.tame(draws.shapes(), draws.between(6, 12))
    layout = draws.pick(setting.subject.library.layouts) if index % 3 == 2 else "c"
    tensors = tuple(tensor._replace(param=layout, grad=layout) for tensor in trial.tensors)
    return trial.but(tensors=tensors, pause=index % (trial.steps - 1))


def _layout_count(setting: Setting) -> int:
    if not setting.subject.library.mutable:
        raise NotApplicable("its arrays are immutable, and have no layout")
    return 2 * len(setting.subject.library.layouts) ** 2


def _if_repeatable(count: Callable[[Setting], int]) -> Callable[[Setting], int]:
    def guarded(setting: Setting) -> int:
        if not setting.repeatable:
            raise NotApplicable("two equal runs differ, so runs cannot be compared")
        return count(setting)

    return guarded


def _same(trial: Trial) -> Trial:
    return trial


CHECKS = [
    Check(
        "layout",
        "Parameters and gradients in transposed, strided or reversed views give the same steps.",
        _layout,
        _in_views,
        _if_repeatable(_layout_count),
        twin=contiguous,
    ),
    Check("outside", "A step writes nothing next to a view.", _outside, _in_views, _layout_count),
    Check(
        "inputs",
        "A step changes no gradient, neither its own nor an earlier one.",
        _inputs,
        _any_input,
        lambda setting: _layout_count(setting) // 2,
    ),
    Check(
        "empty",
        "An empty tensor is accepted, and makes no difference to the others.",
        _empty,
        _with_empty,
        _if_repeatable(lambda setting: 4 if setting.subject.library.compiles else 16),
        twin=without_empty,
    ),
    Check(
        "finite",
        "Parameters stay finite when gradients are zero, tiny or huge.",
        _finite,
        _extreme,
        lambda setting: 30 if setting.subject.library.compiles else 60,
        tunable=False,
    ),
    Check(
        "moves",
        "Eight steps on ordinary gradients change the parameters.",
        _moves,
        lambda _, draws, __: draws.tame([(3, 4)], 8),
        lambda _: 1,
        asked=lambda setting: not setting.spec,
        dtypes=lambda setting: setting.dtypes[:1],
        tunable=False,
    ),
    Check(
        "determinism",
        "Two runs on the same input give the same bits.",
        _determinism,
        _ordinary,
        lambda _: 10,
        twin=_same,
    ),
    Check(
        "independence",
        "An instance is not disturbed by another that steps in turn with it.",
        _independence,
        _ordinary,
        _if_repeatable(lambda _: 6),
        twin=_same,
        disturbance="rival",
    ),
    Check(
        "resume",
        "A new instance that loads the saved state goes on as the unbroken run does, and its state "
        "keeps its dtypes and devices.",
        _resume,
        _paused,
        _if_repeatable(lambda _: 20),
        twin=_same,
        disturbance="pause",
        of_rule=True,
    ),
]

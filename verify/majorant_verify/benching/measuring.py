"""Times one step of each code on one list of tensors, and a copy on the same device."""

import itertools
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from majorant_verify.benching.codes import Code
from majorant_verify.benching.results import Bandwidth, Part, Row
from majorant_verify.benching.timer import Call, Job, in_turns
from majorant_verify.benching.workloads import Workload
from majorant_verify.checking.checks.timed import as_timed, filled
from majorant_verify.subjects.numpy import Library, Stepper

_RANDOM = 1_048_573
"""How many random numbers there are before they repeat."""
_COPIED = 2**25, 2**28
"""The fewest and the most elements of the copy. The fewest are more than a cache holds."""
_STRETCH = 256
"""Steps on one gradient. Too few for a moment to decay from 1 to a subnormal number at 0.9."""


def measured(codes: list[Code], load: Workload, seed: int, turns: int) -> Part:
    """The first code is the subject. All get the same numbers, in arrays of their own."""
    jobs, memory = {}, {}
    for code in codes:
        jobs[code.name], memory[code.name] = _started(code, load, seed)
    copied = int(np.clip(load.elements, *_COPIED))
    home = Library() if codes[0].device.kind == "cpu" else codes[0].subject.library
    noise = np.random.default_rng(seed).standard_normal(4099, np.float32)
    copy = codes[0].device.copy(*(filled(home, noise, (copied,)) for _ in range(2)))
    # The copy takes turns too, since a virtual machine's memory changes speed within seconds.
    timings = in_turns(jobs | {"": copy}, turns=turns)
    size = load.elements * np.dtype(codes[0].setting.dtypes[0]).itemsize
    rows = [
        Row(c.name, timings[c.name], c.passes and c.passes * size, *memory[c.name]) for c in codes
    ]
    return Part(load, rows, Bandwidth(2 * 4 * copied, timings[""]))


def _started(code: Code, load: Workload, seed: int) -> tuple[Job, tuple[int | None, ...]]:
    subject, device, random = as_timed(code.subject), code.device, np.random.default_rng(seed)

    def arrays() -> list[Any]:
        count = min(load.elements, _RANDOM)
        values = random.uniform(0.5, 2, count) * random.choice([-1, 1], count)
        values = values.astype(code.setting.dtypes[0])
        return [filled(subject.library, values, shape) for shape in load.shapes]

    params, gradients = arrays(), [arrays()]
    if code.values.get("weight_decay"):
        # On one gradient θ would come to rest where the decay cancels it, and the moments fade.
        gradients.append(arrays())
    steppers: list[Stepper] = []

    def start() -> tuple[Stepper, list[Any]]:
        steppers.append(subject.start(params, code.hyper))
        for _ in range(2):
            steppers[0].step(gradients[0])
        return steppers[0], gradients[0]

    memory = device.memory(start)
    device.wait(steppers[0])
    call = _alternating(steppers[0], gradients, device.step)
    return Job(call, partial(device.wait, steppers[0])), memory


def _alternating(
    stepper: Stepper, gradients: list[list[Any]], repeat: Callable[[Stepper, list[Any]], Call]
) -> Call:
    if len(gradients) == 1:
        return repeat(stepper, gradients[0])
    stretches: Iterable[list[Call]] = (
        [partial(stepper.step, g), *[repeat(stepper, g)] * _STRETCH] for g in gradients
    )
    calls = itertools.cycle(call for stretch in stretches for call in stretch)
    return lambda: next(calls)()

"""Times named calls in turns, so that a machine whose speed drifts treats them all alike.

timings = in_turns({"ours": f, "theirs": g}, wait=cupy.cuda.Device().synchronize)
timings["ours"].median, timings["ours"].speedup_over(timings["theirs"])
"""

import gc
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np

Call = Callable[[], object]

TURNS, SECONDS = 15, 0.02
_SLOW = 0.1
"""A call of this many seconds gains nothing from warm caches and threads."""


class Job(NamedTuple):
    """A call with its own way to wait until its work is done."""

    call: Call
    wait: Call


@dataclass(frozen=True)
class Timing:
    turns: tuple[float, ...]
    """The seconds that one call took, in each turn."""
    calls: int = 1
    """How many calls each turn timed."""

    @property
    def median(self) -> float:
        return float(np.median(self.turns))

    @property
    def quartiles(self) -> tuple[float, float]:
        low, high = np.quantile(self.turns, [0.25, 0.75])
        return float(low), float(high)

    @property
    def spread(self) -> float:
        """The interquartile range as a share of the median."""
        low, high = self.quartiles
        return (high - low) / self.median

    def speedup_over(self, other: "Timing") -> float:
        """The median over the turns of the other's time divided by this one's."""
        return float(np.median(np.divide(other.turns, self.turns)))


def in_turns(
    calls: Mapping[str, Call | Job],
    wait: Call = lambda: None,
    *,
    turns: int = TURNS,
    seconds: float = SECONDS,
) -> dict[str, Timing]:
    """Warm each call up, then give each `turns` turns of about `seconds`, or of one call.

    `wait` returns when the device is idle. It comes before and after a turn and not between calls,
    so the slower of host and device sets the time. With `seconds=0` a call runs `turns` + 1 times.
    """
    jobs = {name: c if isinstance(c, Job) else Job(c, wait) for name, c in calls.items()}
    counts = {name: _calls_that_fill(seconds, job) for name, job in jobs.items()}
    samples: dict[str, list[float]] = {name: [] for name in jobs}
    for turn in range(turns):
        # In reverse every other time, so that none always follows the same one.
        for name in list(jobs)[:: -1 if turn % 2 else 1]:
            if seconds and min(samples[name], default=0) < _SLOW:
                # The last code has taken the caches, and its threads may still be spinning.
                _elapsed(jobs[name], -(-counts[name] // 2))
            samples[name].append(_elapsed(jobs[name], counts[name]) / counts[name])
    return {name: Timing(tuple(samples[name]), counts[name]) for name in jobs}


def _calls_that_fill(seconds: float, job: Job) -> int:
    _elapsed(job, 1)  # It may compile, or allocate its state.
    if not seconds:
        return 1
    count = 1
    # The quicker of two, since one interruption would leave every turn too short.
    while (elapsed := min(_elapsed(job, count), _elapsed(job, count))) < seconds / 4:
        count *= 2
    return math.ceil(count * seconds / elapsed)


def _elapsed(job: Job, count: int) -> float:
    call, collecting = job.call, gc.isenabled()
    job.wait()
    gc.disable()
    try:
        start = perf_counter()
        for _ in range(count):
            call()
        job.wait()
        return perf_counter() - start
    finally:
        if collecting:
            gc.enable()


def duration(seconds: float) -> str:
    rounded = float(f"{seconds:.3g}")
    scale, unit = (1, "s") if rounded >= 1 else (1e3, "ms") if rounded >= 1e-3 else (1e6, "µs")
    return f"{rounded * scale:g} {unit}"

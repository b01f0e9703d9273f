"""The report of a `Monitor`."""

import numpy as np

import majorant as mj
from majorant_verify.auditing.growth import FEWEST_STEPS
from majorant_verify.auditing.history import History
from majorant_verify.auditing.results import Audit, Schedule

_CONVEXITY = (
    "The bounds assume convex losses, which a network's are not, so none is claimed here. "
    "One run gives no interval; repeat it with other seeds."
)
_SEVERAL_RATES = (
    "Tensors had different rates, and the bounds assume one. η_t is the largest of them."
)


def report(name: str, history: History, one_rate: bool, decay: float) -> Audit:
    found = Audit(f"{name} in training", {}, ("torch",), decay=decay)
    finite = np.asarray(np.isfinite(history).all(axis=0))
    if not finite.all():
        found.failure = f"its state was not finite at step {finite.argmin() + 1}"
    elif len(finite) < FEWEST_STEPS:
        found.failure = f"a report needs {FEWEST_STEPS} steps, and {len(finite)} were recorded"
    else:
        found.history = History(*(values[None] for values in history))
        found.notes = [_CONVEXITY, *([] if one_rate else [_SEVERAL_RATES])]
        # The distance to an optimum is unknown, so only the shape of the schedule is.
        shape = mj.schedules.refine(history.q)
        found.schedule = Schedule(shape * (history.rates.max() / shape.max()))
    return found

"""When `mm.minimize` stops, on objectives that follow a script."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
from majorant_strategies.reuse import among, composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, Search, Sides, law, none_of
from majorant_verify.tolerance import Array

_ALLOWED_EPSILONS = 1024


@composite
def _scripts(draw: st.DrawFn) -> Case:
    """Falls, and rises on either side of what passes for rounding."""
    dtype, scale = draw(cases.DTYPES), draw(among(0.0, 1.0, 64.0))
    script = [draw(among(8.0, -8.0, 0.25))]
    for fall in draw(st.lists(among(0.0, 0.0, 0.125, 1.0, 4.0), min_size=1, max_size=5)):
        epsilons = draw(among(0, 1000, 1100))
        rise = epsilons * float(np.spacing(np.ones((), dtype))) * max(scale, *map(abs, script))
        script.append(script[-1] - fall if fall else script[-1] + rise)
    return {
        "script": np.array(script, dtype),
        "tol": draw(among(None, 0.0, 0.125, 0.5)),
        "max_steps": draw(among(9, 9, 0, 1, 2)),
        "scale": scale,
        "dominance": draw(among(0.0, 0.25, 0.75, 2.0)),
    }


@law(
    "mm.loop",
    "`mm.minimize` stops when no surrogate is left, after a step that gains at most `tol` of the "
    "objective, or unconverged at `max_steps`. A rise of over 1,024 epsilons of the scale is an "
    "error, which blames the surrogate's height if it accounts for less than half of the rise.",
    Search(_scripts(), share=0.8),
    about="code",
    host_only=True,
)
def loop(
    arithmetic: Arithmetic,
    script: Array,
    tol: float | None,
    max_steps: int,
    scale: float,
    dominance: float,
) -> Sides:
    """Point r has the objective `script[r]`. A surrogate makes `dominance` of each change."""
    f, allowed = script.tolist(), _ALLOWED_EPSILONS * float(np.finfo(script.dtype).eps)
    last, due = 0, "converged"
    while last + 1 < len(f):
        rise = f[last + 1] - f[last]
        if last == max_steps:
            due = "unconverged"
        elif rise > allowed * max(scale, *map(abs, f[: last + 1])):
            due = "does not lie above" if dominance < 0.5 else "was not lowered"
        if due != "converged":
            break
        last += 1
        if tol is not None and -rise <= tol * abs(f[last - 1]):
            break

    def majorize(r: int) -> mj.mm.Surrogate[int] | None:
        surrogate = mj.mm.Surrogate(lambda z: f[r] + dominance * (f[z] - f[r]), lambda: r + 1)
        return surrogate if r + 1 < len(f) else None

    visited, options = [0], dict[str, Any](tol=tol, max_steps=max_steps, scale=scale)
    try:
        result = mj.mm.minimize(script.__getitem__, majorize, 0, on_step=visited.append, **options)
    except mj.mm.AscentError as error:
        yield none_of("errors that are not due", due not in str(error))
    else:
        ending = "converged" if result.converged else "unconverged"
        yield none_of(f"runs that are {ending} when they should not be", ending != due)
    reached, expected = arithmetic.given(visited[-1]), arithmetic.given(last)
    yield Comparison("the steps taken = the steps due", reached, "=", expected)

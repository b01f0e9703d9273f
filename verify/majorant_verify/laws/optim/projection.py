"""Long runs inside a set: Adam's divergence, and what goes wrong with the wrong projection."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant as mj
from majorant_strategies.reuse import among, composite, either
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.optim.trajectory import built
from majorant_verify.subjects.backend import on_backend
from majorant_verify.tolerance import Array, Rounded


@composite
def _reddi_cases(draw: st.DrawFn, periods: st.SearchStrategy[int]) -> Case:
    return {
        "C": draw(either(among(4.0, 3.0, 10.0), st.floats(2.01, 30))),
        "share": draw(either(among(0.5, 0.99), st.floats(0.05, 0.99))),
        "periods": draw(periods),
        "corrected": draw(st.booleans()),
        "dtype": np.dtype(draw(cases.DTYPES)).name,
    }


@law(
    "regret.reddi",
    "On [−1, 1], with gradients C, −1, −1, … and η_t = η/√t, Adam is back at the worst point, +1, "
    "after every period. AMSGrad falls by at least η(C − 2)/(C√t) a period until it is at −1. The "
    "regret bound with Λ_T holds for both.",
    Search(_reddi_cases(st.integers(1, 60)), share=0.98),
    Search(_reddi_cases(st.integers(500, 1000)), share=0.02),
    hypotheses="θ_1 = 1, C > 2, β₁ = 0, β₂ = 1/(1 + C²), η < √(1 − β₂), with or without bias "
    "correction (Reddi, Kale and Kumar, 2018).",
    about="code",
)
def reddi(
    arithmetic: Arithmetic, C: float, share: float, periods: int, corrected: bool, dtype: str
) -> Sides:
    gradients = np.tile(np.array([C, -1, -1], dtype), periods)
    C, eps = float(gradients[0]), 1e-30
    beta = 1 / (1 + C * C)
    rates = share * np.sqrt(1 - beta) / np.sqrt(np.arange(1.0, len(gradients) + 1))
    options: dict[str, Any] = {"betas": (0.0, beta)} if corrected else {"alpha": beta}
    options |= {"eps": eps, "domain": mj.Box(-1, 1), "record": True}
    eta = arithmetic.given(rates, dtype).stored()

    for name, monotone in [("Adam", False), ("AMSGrad", True)]:
        theta, points, rule = np.ones(1, dtype), [1.0], "adam" if corrected else "rmsprop"
        optimizer = built(rule, theta, rates, monotone=monotone, **options)
        for gradient in gradients[:, None]:
            optimizer.step(gradient)
            points.append(theta[0])
        # A step is a handful of roundings of numbers no larger than one.
        path = arithmetic.given(points, dtype).widened((1 - eta[0] * C / C).error)
        starts, ends = path[:-1:3], path[3::3]
        if monotone:
            # Between √(1 − β₂)·C and C, H is no lower in a period's last steps than in its first.
            fall = eta[::3] * (C - 2) / C
            rebound = (eta[1::3] + eta[2::3]) / (arithmetic.given(1 - beta, dtype).sqrt() * C)
            label = "AMSGrad's θ after a period ≤ max(θ before it − its fall, −1 + its rebound)"
            yield Comparison(label, ends, "≤", (starts - fall).maximum(rebound - 1))
        else:
            yield Comparison("Adam's θ after each period = 1", ends, "=", arithmetic.given(1.0))
        # Each step's rounding moves its H_t·‖θ − φ‖²/2 by at most H_t·R times that, with H_t ≤ C.
        regret = (eta * gradients.astype(float) * (path[:-1] + 1)).sum()
        bound = arithmetic.given(mj.bounds.regret(optimizer.run, 2.0), dtype).stored()
        label = f"{name}: Σ η g·(θ + 1) ≤ (R²Λ_T + Σ η²q)/2"
        yield Comparison(label, regret, "≤", bound.widened(2 * C * path.error.sum()), ranked=True)


@composite
def _repeated_steps(draw: st.DrawFn) -> Case:
    return {
        "heights": 1 + abs(draw(cases.small_arrays(2, largest=8))),
        "gradient": draw(cases.small_arrays(2)),
        "rate": 2.0 ** -draw(st.integers(0, 4)),
        "steps": 2 ** draw(either(st.integers(0, 12), st.integers(10, 12))),
    }


@law(
    "false.euclidean-projection",
    "The regret bound with Λ_T survives the ordinary projection onto the unit ball.",
    Search(_repeated_steps()),
    hypotheses="One diagonal H, g and η, repeated from θ_1 = 0, with φ = −g/‖g‖ and R = 2.",
)
def euclidean_projection(
    arithmetic: Arithmetic, heights: Array, gradient: Array, rate: float, steps: int
) -> Sides:
    if not gradient.any():
        raise NotApplicable("g ≠ 0")
    g, H = arithmetic.given(gradient), arithmetic.given(heights)
    move, length = rate * g / H, (g * g).sum().sqrt()

    def position_sum(project: Any, move: Array) -> Any:
        """θ stays on the ray of −H⁻¹g, so it stops moving once it reaches the sphere."""
        theta, total = 0 * move, 0 * move
        for t in range(steps):
            y = theta - move
            if y @ y > 1:
                return total + theta + (steps - t - 1) * project(y)
            theta, total = y, total + theta
        return total

    by_hand = position_sum(lambda y: y / (y @ y) ** 0.5, move.value)
    # No θ_t is longer than 1, and each has been through at most t roundings.
    defined = Rounded(by_hand, steps * steps * (1 - move).error.sum())
    project = on_backend(mj.Ball(1).project)
    total = yield from arithmetic.checked(
        "Σ θ", lambda: position_sum(project, move.floats), defined
    )
    regret = 2 * rate * ((g * total).sum() + steps * length)
    bound = 4 * H.max() + steps * rate * (g * move).sum()
    yield Comparison("2 Σ η g·(θ − φ) ≤ R²Λ_T + Σ η²q", regret, "≤", bound)

"""Measures how Λ_T grows on standard normal gradients, with the audit's estimator."""

from pathlib import Path

import numpy as np
import typer

import majorant as mj
from majorant_verify.auditing.estimates import estimate
from majorant_verify.auditing.growth import CAVEAT, growth_of

ROOT = Path(__file__).parents[1]
DIMENSION = 8
# Each method with the slope that the theory's notes give for 1e5 to 1e6 steps.
METHODS = {
    "AdaGrad": (mj.AdaGrad, 0.50),
    "Adam, β₂ = 0.999": (mj.Adam, 0.97),
    "RMSProp, α = 0.99": (mj.RMSProp, 1.00),
    "AMSGrad": (mj.AMSGrad, 0.00),
}


def variation(method, steps, seed):
    optimizer, values = method(np.zeros(DIMENSION), track=True, check_finite=False), np.empty(steps)
    for t, gradient in enumerate(np.random.default_rng(seed).standard_normal((steps, DIMENSION))):
        optimizer.step(gradient)
        values[t] = optimizer.variation
    return values


def main(steps: int = 1_000_000, runs: int = 4, out: Path = ROOT / "reports" / "growth.md"):
    lines = [
        "# Growth of Λ_T",
        "",
        f"Written by `nox -s growth`. {runs} runs of {steps:,} steps of each optimizer with "
        f"`track=True`, on standard normal gradients in {DIMENSION} dimensions. "
        "± is a 95% interval from the spread between the runs. "
        "[The audit](../docs/audit.md#growth) defines both exponents.",
        "",
        "| method | expected slope, 1e5 to 1e6 | slope, T/10 to T | late exponent | growth | Λ_T |",
        "| --- | --- | --- | --- | --- | --- |",
    ]
    for name, (method, expected) in METHODS.items():
        values = np.array([variation(method, steps, seed) for seed in range(runs)])
        slope, late, kind = growth_of(values)
        last = estimate(values[:, -1])
        cells = [name, f"{expected:.2f}", f"{slope:.4f}", f"{late:.4f}" if late else "none", kind]
        lines.append(f"| {' | '.join(cells)} | {last:,.1f} |")
        print(lines[-1], flush=True)
    out.write_text("\n".join([*lines, "", CAVEAT, ""]), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)

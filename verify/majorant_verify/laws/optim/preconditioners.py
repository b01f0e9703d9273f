"""What is special about the H_t of AdaGrad, RMSProp, Shampoo and AMSGrad."""

from collections.abc import Generator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant_strategies as ms
from majorant_strategies.reuse import among, composite, either
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import (
    Case,
    Checked,
    Comparison,
    NotApplicable,
    Search,
    Sides,
    Undecided,
    law,
)
from majorant_verify.laws.optim.sequences import is_ranked
from majorant_verify.laws.optim.tensors import Tensors
from majorant_verify.laws.optim.trajectory import IN_RANGE, Trajectory, built
from majorant_verify.oracles import convex, matrices
from majorant_verify.tolerance import SAFETY, Array, Rounded, stack


def heights(
    arithmetic: Arithmetic, gradients: Array, **method: Any
) -> Generator[Comparison, None, tuple[Trajectory, Rounded]]:
    """Compare each H_t of an optimizer with its definition. Return the run, and H_1..H_T."""
    start, rates = np.zeros_like(gradients[0]), arithmetic.given(np.zeros(len(gradients)))
    run, terms = Trajectory(arithmetic, start, rates, method, record=True), []
    for _ in run.along(gradients):
        terms.append((yield from _latest_H(run)))
    if len(terms) < len(gradients):
        raise NotApplicable(IN_RANGE)
    return run, stack(terms)


def _latest_H(run: Trajectory) -> Checked:
    H = run.steps[-1].H[0].computed_in(np.float64)
    what, check = f"H_{len(run.steps)}", run.arithmetic.checked
    return check(what, lambda: run.subject.preconditioners()[0].reshape(H.shape), H)


def rising(H: Rounded, diagonal: bool) -> Comparison:
    least = matrices.eigenvalues(matrices.increments(H, diagonal), diagonal).min(-1)
    return Comparison("0 ≤ λ_min(H_t − H_{t−1})", 0 * least.exact(), "≤", least, len(H) >= 2)


@composite
def streams(draw: st.DrawFn, methods: st.SearchStrategy[Case]) -> Case:
    dtype = draw(cases.DTYPES)
    widest = cases.CUBED_EXPONENT if dtype is np.float64 else None
    gradients = draw(ms.gradient_streams(dtype=dtype, max_exponent=widest))
    return draw(methods) | {"gradients": gradients}


@law(
    "variation.adagrad",
    "AdaGrad's H_t = Σ_t^{1/2} + εI, full or diagonal, is monotone, with "
    "Λ_T ≤ tr(H_T) ≤ √(d·Σ‖g_t‖²) + dε and Σ q_t ≤ 2 tr(H_T).",
    Search(streams(cases.methods(("full-adagrad", "adagrad"), plain=True))),
    hypotheses="ε > 0.",
)
def adagrad(arithmetic: Arithmetic, gradients: Array, **method: Any) -> Sides:
    run, H = yield from heights(arithmetic, gradients, **method)
    yield rising(H, run.diagonal)
    (count, d), g = gradients.shape, arithmetic.given(gradients)

    def observed(name: str, defined: Rounded) -> Checked:
        return arithmetic.checked(name, lambda: np.sum(getattr(run.subject.run, name)), defined)

    size = yield from observed("variation", run.variation[0])
    trace = yield from observed("trace", matrices.trace(run.H[0, -1], run.diagonal))
    q = yield from observed("q", run.q.sum())
    ceiling = (d * (g * g).sum()).sqrt() + d * arithmetic.given(method["options"]["eps"])
    for label, left, right in [
        ("Λ_T ≤ tr(H_T)", size, trace),
        ("tr(H_T) ≤ √(d·Σ‖g‖²) + dε", trace, ceiling),
        ("Σ q ≤ 2 tr(H_T)", q, 2 * trace),
    ]:
        yield Comparison(label, left, "≤", right, count >= 2, is_ranked(gradients))


@composite
def _full_rank(draw: st.DrawFn) -> Case:
    d, steps = draw(st.integers(1, 4)), draw(st.integers(1, 4))
    spanning = draw(ms.orthogonal_matrices(d)) * 2.0 ** -draw(st.integers(0, 6))
    rows = np.vstack([draw(ms.real_arrays(steps, d)), spanning]) * draw(ms.scales(4))
    return {"gradients": rows.astype(draw(cases.DTYPES))}


@law(
    "variation.adagrad-optimal",
    "FullAdaGrad's H = Σ^{1/2} minimises tr(H) + tr(ΣH⁻¹), as a cvxpy SDP finds it, and the "
    "minimum is 2 tr(Σ^{1/2}).",
    Search(_full_rank()),
    hypotheses="Σ = Σ g_t g_tᵀ ≻ 0.",
    needs_solver=True,
)
def adagrad_optimal(arithmetic: Arithmetic, gradients: Array) -> Sides:
    d, G, eps = gradients.shape[1], arithmetic.given(gradients), 1e-20
    options = {"eps": eps, "weight_decay": 0.0}
    _, H = yield from heights(arithmetic, gradients, optimizer="full-adagrad", options=options)
    root = H[-1] - eps * np.eye(d)
    spectrum = matrices.eigenvalues(root, False)
    if (spectrum.floats <= SAFETY * spectrum.error).any():
        raise NotApplicable("Σ ≻ 0")
    trace = matrices.trace(root, False)
    cost = trace + (G * matrices.solve(root, G, False)).sum()
    yield Comparison("tr(H) + tr(ΣH⁻¹) = 2 tr(H)", cost, "=", 2 * trace)
    if (solved := convex.least_adagrad_cost(G)) is None:
        raise Undecided("the SDP solver's bounds are too far apart")
    ranked = is_ranked(gradients)
    yield Comparison("tr(H) + tr(ΣH⁻¹) ≤ the SDP's minimum", cost, "≤", solved.upper, ranked=ranked)
    yield Comparison("the SDP's minimum ≤ tr(H) + tr(ΣH⁻¹)", solved.lower, "≤", cost)


@composite
def _alternations(draw: st.DrawFn) -> Case:
    low, gap = abs(draw(ms.real_arrays(1))[0]), draw(ms.weight_sequences(1))[0]
    pair = np.array([low + max(gap, low / 64), low]) * draw(ms.scales(6))
    periods = draw(either(st.integers(1, 20), among(100, 1000)))
    case = {"pair": pair.astype(draw(cases.DTYPES)), "beta": draw(cases.DECAYS)}
    return case | {"periods": periods, "dense": periods <= 20 and draw(st.booleans())}


@law(
    "variation.linear",
    "RMSProp on gradients a, b, a, b, … has Λ_T/T → (√v₊ − √v₋)/2, where v₊ = (a² + βb²)/(1 + β) "
    "and v₋ = (b² + βa²)/(1 + β). From v_0 = v₋, each period after the first adds √v₊ − √v₋.",
    Search(_alternations()),
    hypotheses="a > b ≥ 0 and 0 ≤ β < 1.",
    about="code",
)
def linear(arithmetic: Arithmetic, pair: Array, beta: float, periods: int, dense: bool) -> Sides:
    (a, b), eps = (arithmetic.given(g, pair.dtype) for g in pair), 1e-12
    decay = arithmetic.given(beta, pair.dtype).stored()
    exact = [(x * x + decay * y * y) / (1 + decay) for x, y in [(a, b), (b, a)]]
    # The roundings of each step fade by β a step, so at most 1/(1 − β) of them add up.
    once = decay * exact[0].exact() + (1 - decay) * a * a
    high, low = (v.widened(once.error / (1 - beta)).sqrt() + eps for v in exact)
    rise = (high - low).computed_in(np.float64)

    def variations(v: float) -> Array:
        name = "full-rmsprop" if dense else "rmsprop"
        optimizer = built(name, np.zeros(1, pair.dtype), 0.0, alpha=beta, eps=eps, track=True)
        state = {"roots.0.1x1": [[v**0.5]]} if dense else {"squares.0": np.array([v], pair.dtype)}
        optimizer.load_state_dict(optimizer.state_dict() | state)
        totals, (first, second) = [], pair[:, None]
        for _ in range(periods):
            optimizer.step(first)
            optimizer.step(second)
            totals.append(optimizer.variation)
        return np.array(totals)

    # Λ_T is a running sum of two increments a period.
    counts = np.arange(1.0, periods + 1)
    line = high.computed_in(np.float64) + rise * (counts - 1)
    line = line.widened(2 * counts * line.unit * line.floats)
    steady = yield from arithmetic.checked("Λ_T", lambda: variations(float(exact[1].floats)), line)
    added = steady.exact().stored()[1:] - steady.exact().stored()[:-1]
    yield Comparison("what each period adds = √v₊ − √v₋", added, "=", rise)
    # From zero, √v_t is within β^{t/2}·√v₋ of that cycle, which moves each increment twice.
    root = arithmetic.given(beta).sqrt()
    lag = low * (1 + 2 * root * (1 + root) / (1 - arithmetic.given(beta)))
    cold = arithmetic.observe("Λ_T", lambda: variations(0.0), line)
    label = "|Λ_T − T(√v₊ − √v₋)/2| ≤ a constant"
    yield Comparison(label, abs(cold - rise * counts), "≤", lag, ranked=periods >= 2)


@composite
def _matrix_streams(draw: st.DrawFn) -> Case:
    rows, columns = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    stream = draw(ms.gradient_streams(rows * columns, dtype=draw(cases.DTYPES), max_exponent=8))
    return {"matrices": stream.reshape(-1, rows, columns), "eps": draw(cases.EPSILONS)}


@law(
    "variation.shampoo",
    "Shampoo's H_t = L_t^{1/4} ⊗ M_t^{1/4} is monotone, its step L_t^{-1/4}G_t M_t^{-1/4} is "
    "H_t⁻¹g_t, and the tr(H_T) that it tracks is at least Λ_T.",
    Search(_matrix_streams()),
    hypotheses="ε > 0, L_t = εI + Σ G_s G_sᵀ, M_t = εI + Σ G_sᵀG_s, and g is G flattened by rows.",
)
def shampoo(arithmetic: Arithmetic, eps: float, **case: Array) -> Sides:
    grads, options = case["matrices"], {"eps": eps, "weight_decay": 0.0}
    start, rates, terms = np.zeros_like(grads[0]).ravel(), arithmetic.given(np.ones(len(grads))), []
    method = {"optimizer": "shampoo", "options": options}
    run = Trajectory(
        arithmetic, start, rates, method, tensors=Tensors.cut(start, [grads.shape[1:]])
    )
    for step, grad in zip(run.along(grads), grads, strict=False):
        yield step.compared()
        terms.append((yield from _latest_H(run)))
        pulled = -matrices.apply(terms[-1], step.after[0], False)
        yield Comparison("H_t·step = g_t", pulled, "=", arithmetic.given(grad.ravel()))
        run.move_to(step.before)
    H = stack(terms)
    yield rising(H, False)
    trace = yield from arithmetic.checked("tr(H_T)", lambda: run.subject.variation, H[-1].trace())
    size = matrices.positive_variation(H, False)
    yield Comparison("Λ_T ≤ tr(H_T)", size, "≤", trace, len(H) >= 2, is_ranked(H))


@composite
def _small_streams(draw: st.DrawFn) -> Case:
    gradients = draw(cases.small_arrays(draw(st.integers(2, 5)), 1))
    return {"gradients": gradients, "beta": draw(among(0.5, 0.9, 0.999))}


@law(
    "false.amsgrad-max-first",
    "AMSGrad's H_t is monotone when the maximum is taken before bias correction, as in PyTorch.",
    Search(_small_streams()),
)
def amsgrad_max_first(arithmetic: Arithmetic, gradients: Array, beta: float) -> Sides:
    # Without bias correction Adam's second moment is RMSProp's, and ε is too small to matter.
    options = {"alpha": beta, "eps": 1e-30, "weight_decay": 0.0, "monotone": True}
    _, peaks = yield from heights(arithmetic, gradients, optimizer="rmsprop", options=options)
    H = peaks[:, 0] / (1 - arithmetic.given(beta).powers(len(gradients))).sqrt()
    yield Comparison("H_{t−1} ≤ H_t", H[:-1], "≤", H[1:].widened(options["eps"] / (1 - beta)))

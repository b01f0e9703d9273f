"""The last iterate, with expectations taken exactly over every sample path."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from hypothesis import strategies as st

import majorant as mj
import majorant_strategies as ms
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.oracles import losses, matrices
from majorant_verify.tolerance import Array, Rounded, stack
from majorant_verify.trajectory import IN_RANGE, Trajectory

# For each number of samples n, the longest run: there are nᵀ paths.
_LONGEST = {1: 12, 2: 9, 3: 6, 4: 5}


class _Move(NamedTuple):
    """One step of all paths, which are the first axis."""

    theta: Rounded
    scaled: Rounded
    """H_t⁻¹g_t."""
    H: Rounded


_Stepper: TypeAlias = Callable[[int, Rounded, Array], _Move]


def _by_optimizer(
    arithmetic: Arithmetic, starts: Array, rates: Rounded, optimizer: str, options: dict[str, Any]
) -> _Stepper:
    """A diagonal optimizer runs all paths as the coordinates of one tensor."""
    run = Trajectory(arithmetic, optimizer, options, starts.ravel(), rates, len(rates), track=False)

    def move(_t: int, _theta: Rounded, g: Array) -> _Move:
        if (step := run.step(g.ravel())) is None:
            raise NotApplicable(IN_RANGE)
        parts = (step.after, step.direction / step.H, step.H)
        return _Move(*(part.rearranged(lambda a: a.reshape(g.shape)) for part in parts))

    return move


def _by_sequence(
    arithmetic: Arithmetic, paths: Array, rates: Rounded, H: Array, sample_scales: Array
) -> _Stepper:
    """H_t is H[t] times a power of two that depends on the sample x_t."""
    terms = arithmetic.given(H)
    inverses = matrices.inverse(terms)

    def move(t: int, theta: Rounded, g: Array) -> _Move:
        scale = sample_scales[paths[:, t], None]
        scaled = matrices.apply(inverses[t], arithmetic.given(g), False) / scale
        return _Move(theta - rates[t] * scaled, scaled, terms[t] * scale[..., None])

    return move


@st.composite
def _cases(draw: st.DrawFn, dense: bool) -> Case:
    loss = draw(ms.convex_losses())
    n, _, d = loss.slopes.shape
    steps = draw(st.integers(1, _LONGEST[n]))
    if dense:
        powers = draw(st.lists(st.integers(-2, 2), min_size=n, max_size=n))
        H = draw(ms.psd_sequences(d, steps, definite=True, monotone=draw(st.booleans())))
        method = {"H": H, "sample_scales": 2.0 ** np.array(powers)}
    else:
        method = draw(cases.methods(plain=True))
    return method | {
        "loss": loss.kind,
        "slopes": loss.slopes,
        "offsets": loss.offsets,
        "start": draw(ms.real_arrays(d, dtype=np.float64 if dense else draw(cases.DTYPES))),
        "comparator": draw(ms.real_arrays(d)) if draw(st.booleans()) else np.zeros(d),
        "weights": draw(ms.weight_sequences(steps)),
    }


@law(
    "last.implicit",
    "With η_t = w_t·w_{t+1:T}/w_{1:T}: E[L(θ_T) − L(φ)] ≤ E[R²Λ_T + Σ w_t² q_t]/(2w_{1:T}) for "
    "any φ, where R = max ‖ψ_t − φ‖, ψ_1 = θ_1 and ψ_{t+1} = ψ_t − w_t H_t⁻¹g_t.",
    Search(_cases(dense=False), share=0.7),
    Search(_cases(dense=True), share=0.3),
    hypotheses="i.i.d. samples x_t, convex L(x, ·) with subgradient g_t at θ_t, H_t ≻ 0 that "
    "depends on x_1..x_t only, fixed w_t > 0, no momentum and no weight decay.",
    steered=True,
)
def implicit(
    arithmetic: Arithmetic,
    loss: str,
    slopes: Array,
    offsets: Array,
    start: Array,
    comparator: Array,
    weights: Array,
    **method: Any,
) -> Sides:
    (n, _, d), steps, diagonal = slopes.shape, len(weights), "optimizer" in method
    paths = np.array(list(itertools.product(range(n), repeat=steps)))
    starts, w = np.tile(start, (len(paths), 1)), arithmetic.given(weights)
    rates = arithmetic.observe(
        "the rates", lambda: mj.schedules.rates_from_weights(weights), losses.rates_from_weights(w)
    )
    if diagonal:
        stepper = _by_optimizer(arithmetic, starts, rates, **method)
    else:
        stepper = _by_sequence(arithmetic, paths, rates, **method)

    theta = arithmetic.given(starts)
    lead = theta - comparator  # ψ_t − φ
    drift, slack = np.zeros(starts.shape), np.zeros(len(paths))
    square_radii, energies, terms = [], [], []
    for t, samples in enumerate(paths.T):
        g = ms.FiniteSum(loss, slopes, offsets).subgradient(theta.floats, samples)
        g = g.astype(start.dtype)
        sample = (loss, slopes[samples], offsets[samples])
        slack += _slack(*sample, theta.widened(drift), comparator, lead, start.dtype)
        move = stepper(t, theta, g)
        square_radii.append((lead * lead).sum(-1))
        energies.append(w[t] * w[t] * (move.scaled * g).sum(-1))
        terms.append(move.H)
        if t < steps - 1:
            theta, drift = move.theta.exact(), drift + move.theta.error
            lead = lead - w[t] * move.scaled

    H = stack(terms, axis=1)
    defined = matrices.positive_variation(H, diagonal)
    variation = arithmetic.observe(
        "Λ_T", lambda: mj.positive_variation(H.floats, diagonal), defined
    )
    bounds = (stack(square_radii).max(0) * variation + stack(energies).sum(0)) / (2 * w.sum())

    def mean_loss(points: Rounded) -> Rounded:
        each = losses.loss(loss, losses.scores(points[..., None, :], slopes, offsets))
        return each.sum(-1) / len(slopes)

    gaps = (mean_loss(theta) - mean_loss(arithmetic.given(comparator))).widened(slack)
    gap, bound = gaps.sum() / len(paths), bounds.sum() / len(paths)
    if not (gap.bounded and bound.bounded):  # A quadratic loss under a tiny H_t diverges.
        raise NotApplicable(IN_RANGE)
    label = "E[L(θ_T) − L(φ)] ≤ E[R²Λ_T + Σ w²q]/(2w_{1:T})"
    yield Comparison(label, gap, "≤", bound, steps >= 2, steps >= 3 and d >= 2)


def _slack(
    loss: str,
    slopes: Array,
    offsets: Array,
    theta: Rounded,
    comparator: Array,
    lead: Rounded,
    dtype: np.dtype[Any],
) -> Array:
    """How far rounding may leave one step's gradient from satisfying the convexity inequality.

    The proof uses that inequality from θ_t towards φ and θ_{t−1}, each with a weight of at most 1
    (the second along ψ_t − θ_t). θ_t has drifted from where exact steps would have put it, and the
    gradient itself is rounded to the dtype.
    """
    scores = losses.scores(theta, slopes, offsets)
    steepest = (abs(scores).maximum(1)[..., None] * abs(slopes)).computed_in(dtype).exact().sum(-2)
    distance = abs(theta.floats - comparator) + abs(lead.floats)
    misplaced = losses.loss(loss, scores).error + (steepest.floats * theta.error).sum(-1)
    return np.asarray(2 * (misplaced + (steepest.error * distance).sum(-1)))

"""Every sample path of a finite sum, so that an expectation is an exact mean."""

import itertools
from functools import partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant_strategies as ms
from majorant_strategies.reuse import among, composite, either
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, NotApplicable
from majorant_verify.laws.optim.trajectory import IN_RANGE, Trajectory
from majorant_verify.oracles import losses
from majorant_verify.tolerance import Array, Rounded, lengths, stack

HYPOTHESES = (
    "i.i.d. samples x_t, convex L(x, ·) with subgradient g_t at θ_t, H_t ≻ 0 that depends on "
    "x_1..x_t only, a fixed schedule, no momentum and no weight decay."
)

# For each number of samples n, the longest run: there are nᵀ paths.
_LONGEST = {1: 12, 2: 9, 3: 6, 4: 5}
# Where every path needs a decomposition or a projection of its own.
_LONGEST_COSTLY = {1: 12, 2: 5, 3: 3, 4: 3}


class Descent:
    """A run along the subgradients of a loss, for these paths of samples, or else for all.

    With `last_iterate` the run is that of ψ, and θ follows it as in `mj.LastIterate`.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        rates: Rounded,
        loss: str,
        slopes: Array,
        offsets: Array,
        start: Array,
        samples: Array | None = None,
        **method: Any,
    ) -> None:
        if samples is None:
            samples = np.array(list(itertools.product(range(len(slopes)), repeat=len(rates))))
        self._loss, self._samples = ms.FiniteSum(loss, slopes, offsets), samples
        self.run = run = Trajectory(arithmetic, start, rates, method, samples, record=True)
        theta, points, grads = run.theta, [], []
        for t, sample in enumerate(samples.T):
            g = self._loss.subgradient(theta.floats, sample).astype(run.dtype)
            if (step := run.step(g)) is None:
                raise NotApplicable(IN_RANGE)
            points.append(theta)
            grads.append(g)
            if run.last_iterate:
                theta = self._follow(theta, step.after.exact() - step.before, t)
            else:
                theta = step.after.widened(theta.error)
        self.drifted = stack(points, axis=1)
        """θ_1..θ_T, with how far rounding may have taken each from where exact steps lead."""
        self.thetas, self.grads = self.drifted.exact(), arithmetic.given(np.stack(grads, 1))

    def sample_losses(self, points: Rounded) -> Rounded:
        """L(x_t, ·) at one point for each path and step."""
        return losses.loss(self._loss.kind, self._scores(points, self._samples))

    def mean_loss(self, points: Rounded) -> Rounded:
        each = losses.loss(self._loss.kind, self._scores(points[..., None, :], slice(None)))
        return each.sum(-1) / each.shape[-1]

    def slack(self, thetas: Rounded, distances: Array) -> Array:
        """How far rounding may leave each step from the convexity inequality, over such distances.

        The gradient is rounded to the dtype, and may be that of a point just across a kink.
        """
        scores, slopes = self._scores(thetas, self._samples), self._loss.slopes[self._samples]
        pulls = abs(scores).maximum(1)[..., None] * abs(slopes)
        steepest = pulls.computed_in(self.run.dtype).exact().sum(-2)
        misplaced = losses.loss(self._loss.kind, scores).error
        misplaced = misplaced + (steepest.floats * thetas.error).sum(-1)
        return np.asarray(2 * (misplaced + (steepest.error * distances).sum(-1)))

    def last_gap(self, comparator: Rounded, leads: Rounded, drifting: bool = True) -> Rounded:
        """L(θ_T) − L(φ) on each path. `leads` are the ψ_t − φ.

        The proof uses convexity from θ_t towards φ and θ_{t−1}, each with a weight of at most 1
        (the second along ψ_t − θ_t).
        """
        distances = abs((self.thetas - comparator).floats) + abs(leads.floats)
        slack = self.slack(self.drifted if drifting else self.thetas, distances).sum(-1)
        gaps = self.mean_loss(self.thetas[:, -1]) - self.mean_loss(comparator)
        return gaps.widened(slack)

    def _scores(self, points: Rounded, samples: Any) -> Rounded:
        return losses.scores(points, self._loss.slopes[samples], self._loss.offsets[samples])

    def _follow(self, theta: Rounded, move: Rounded, t: int) -> Rounded:
        run, w = self.run, self.run.schedule
        share = (w[t + 1 :].sum() / w.sum()).computed_in(run.dtype).stored()
        expected = theta.computed_in(run.dtype) + share * move.computed_in(run.dtype).stored()
        if run.domain is not None:  # Pulling θ back from a rounding outside mixes its coordinates.
            size = lengths(expected.floats) + float(run.domain.diameter(theta).floats)
            expected = expected.widened((theta.shape[-1] * expected.unit * size)[:, None])
        if run.name is None:
            return expected
        held = partial(run.tensors.furthest, run.tensors.params, expected.floats)
        return run.arithmetic.observe(f"θ_{t + 2}", held, expected)


def expectation(each_path: Rounded) -> Rounded:
    mean = each_path.sum() / len(each_path)
    if not mean.bounded:  # A quadratic loss under a tiny H_t diverges.
        raise NotApplicable(IN_RANGE)
    return mean


@composite
def loss_cases(
    draw: st.DrawFn,
    method: st.SearchStrategy[Case] | None,
    schedule: str,
    *,
    projected: bool = False,
    fewest_steps: int = 1,
) -> Case:
    """A loss, a start, a comparator, and `weights` or `rates`. With no method, H_t is given."""
    case: dict[str, Any] = {} if method is None else draw(method)
    wide = case.get("optimizer") == "shampoo" and draw(st.booleans())
    # One sample makes the run deterministic, where the bounds come closest to equality.
    samples = either(among(1), st.integers(1, 4))
    loss = draw(ms.convex_losses(4 if wide else st.integers(1, 3), samples))
    n, _, d = loss.slopes.shape
    costly = projected or case.get("optimizer") in cases.DENSE
    steps = draw(st.integers(fewest_steps, (_LONGEST_COSTLY if costly else _LONGEST)[n]))
    dtype = np.float64 if method is None else draw(cases.DTYPES)
    if method is None:
        monotone = draw(st.booleans())
        powers = among(0) if monotone else st.integers(-2, 2)
        case = draw(cases.sequences(dim=d, steps=steps, definite=True, monotone=monotone))
        case["sample_scales"] = 2.0 ** np.array(draw(st.lists(powers, min_size=n, max_size=n)))
    numbers = ms.rate_schedules if schedule == "any rates" else ms.weight_sequences
    case |= draw(cases.domains(d, dtype)) if projected else {}
    case |= {"loss": loss.kind, "slopes": loss.slopes, "offsets": loss.offsets}
    return case | {
        "start": draw(ms.real_arrays(d, dtype=dtype)),
        "comparator": draw(cases.or_zero(d)),
        "from_end": draw(st.booleans()),
        schedule.removeprefix("any "): draw(numbers(steps)) * draw(cases.SHRINKAGES),
    }

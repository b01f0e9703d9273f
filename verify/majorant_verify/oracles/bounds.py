"""The right sides of the theorems. Time is the last axis, and `size` is R²Λ_T or R²·tr(H_T)."""

from itertools import pairwise

import numpy as np

from majorant_verify.tolerance import Rounded, stack


def regret(size: Rounded, rates: Rounded, q: Rounded) -> Rounded:
    return (size + (rates * rates * q).sum(-1)) / 2


def average(size: Rounded, rates: Rounded, q: Rounded) -> Rounded:
    return (size + (rates * rates * q).sum(-1)) / (2 * rates.sum())


last_implicit = average
"""With the weights for rates."""


def last_explicit(size: Rounded, rates: Rounded, q: Rounded) -> Rounded:
    """`rates` are η_1..η_{T−1}, and any that is to count as η_T."""
    early = slice(q.shape[-1] - 2)
    middle = (rates[early] ** 2 * q[..., early] / (4 * _tails(rates)[early])).sum(-1)
    return size / (4 * rates.sum()) + middle + rates[early.stop] * (q[..., -2] + q[..., -1]) / 2


def momentum(radius: Rounded, variation: Rounded, p: Rounded, beta: Rounded, m: Rounded) -> Rounded:
    """`variation` is that of the K_t, and `m` is m_T."""
    lag = radius * (m * m).sum(-1).sqrt() + p[..., :-1].sum(-1)
    return radius * radius * variation / 2 + p.sum(-1) / 2 + beta / (1 - beta) * lag


def rates_from_weights(w: Rounded) -> Rounded:
    """η_t = w_t·w_{t+1:T}/w_{1:T}."""
    return w * _tails(w) / w.sum()


def _tails(w: Rounded) -> Rounded:
    """w_{t+1:T}."""
    later: Rounded = w.rearranged(lambda a: np.append(a[1:], 0 * a[:1]))[::-1].cumsum()[::-1]
    return later


def weights_from_rates(rates: Rounded) -> Rounded:
    """From η_1..η_{T−1}, by u_T = √η_{T−1} and u_t = u_{t+1} + η_t/u_{t+1}."""
    u = [rates[-1].sqrt()]
    for t in reversed(range(len(rates))):
        u.insert(0, u[0] + rates[t] / u[0])
    return stack([*(u[0] * rates[t] / u[t + 1] for t in range(len(rates))), u[0] * u[-1]])


def best_weights(size: Rounded, q: Rounded) -> tuple[Rounded, Rounded]:
    """The weights at which the implicit bound is least, and its value there."""
    inverses = 1 / q
    least = (size / inverses.sum()).sqrt()
    return least * inverses, least


def smoothed(q: Rounded, window: int, floor: float) -> Rounded:
    """As many windows as fit share the steps. With nothing but zeros, q counts as 1."""
    edges = np.linspace(0, len(q), max(len(q) // window, 1) + 1).round().astype(int)
    spans = [(start, stop) for start, stop in pairwise(edges) if q.floats[start:stop].any()]
    if not spans:
        return q + 1
    means = stack([q[start:stop].sum() / float(stop - start) for start, stop in spans])
    middle = np.argsort(means.floats)[[(len(spans) - 1) // 2, len(spans) // 2]]
    means = means.maximum(means[middle].sum() / 2 * floor)
    centres, steps = np.mean(spans, axis=1) - 0.5, np.arange(len(q))
    shares = np.array([np.interp(steps, centres, unit) for unit in np.eye(len(spans))])
    # A share is a difference from 1.
    return (means[:, None] * q.lifted(shares).widened(np.where(shares, q.unit, 0))).sum(0)

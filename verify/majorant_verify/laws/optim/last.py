"""The last iterate, with expectations taken exactly over every sample path."""

from functools import cached_property, partial
from typing import Any

import numpy as np
from hypothesis import strategies as st

import majorant_strategies as ms
from majorant_strategies.reuse import composite
from majorant_verify import cases
from majorant_verify.arithmetic import Arithmetic
from majorant_verify.law import Case, Checked, Comparison, NotApplicable, Search, Sides, law
from majorant_verify.laws.optim import paths
from majorant_verify.laws.optim.guarantees import Regret, checked_bound, confined, radius_of, sizes
from majorant_verify.laws.optim.paths import Descent, expectation, loss_cases
from majorant_verify.laws.optim.schedules import converted
from majorant_verify.laws.optim.trajectory import library_domain
from majorant_verify.oracles import bounds
from majorant_verify.oracles.domains import domain_of
from majorant_verify.tolerance import Array, Rounded, stack

_PLAIN = cases.methods(cases.EVERY_OPTIMIZER, plain=True)
_ANY = cases.methods(cases.EVERY_OPTIMIZER)


class _Coupled(Descent):
    """θ steps at the rates and ψ at the weights. With `last_iterate`, only ψ does."""

    def __init__(
        self,
        arithmetic: Arithmetic,
        start: Array,
        comparator: Array,
        weights: Array | None = None,
        rates: Array | None = None,
        from_end: bool = False,
        **case: Any,
    ) -> None:
        if weights is None:
            if len(eta := arithmetic.given(np.asarray(rates))) < 2:
                raise NotApplicable("T ≥ 2")
            w = arithmetic.observe("the weights", *converted("weights_from_rates", eta[:-1]))
        else:
            w = arithmetic.given(weights)
            eta = arithmetic.observe("the rates", *converted("rates_from_weights", w))
        if domain := domain_of(case):
            start = domain.inside(start).astype(start.dtype)
        super().__init__(arithmetic, w if case.get("last_iterate") else eta, start=start, **case)
        run, psi = self.run, [self.run.steps[0].before]
        for t, step in enumerate(run.steps):
            moved = step.after.exact() if run.last_iterate else psi[-1] - w[t] * run.scaled[:, t]
            psi.append(moved)
        self.w, self.psi = w, stack(psi[:-1], axis=1)
        self.phi = run.comparator(comparator, from_end, psi[-1])

    @cached_property
    def gaps(self) -> Rounded:
        return self.last_gap(self.phi, self.psi - self.phi)

    @cached_property
    def radius(self) -> Rounded:
        return radius_of(self.psi - self.phi)

    def bound(self, name: str, radius: Rounded, trace: bool = False) -> Checked:
        w = self.w if name == "last_implicit" else None
        return checked_bound(self.run, name, radius, trace, w)

    def compared(self, label: str, gaps: Rounded, each_bound: Rounded) -> Comparison:
        _, steps, d = self.psi.shape
        gap, bound = expectation(gaps), expectation(each_bound)
        label = f"E[L(θ_T) − L(φ)] ≤ {label}"
        return Comparison(label, gap, "≤", bound, steps >= 2, steps >= 3 and d >= 2)

    def bounded(self, name: str, gaps: Rounded) -> Checked:
        """Returns the bound with Λ_T."""
        found = []
        for size, trace in sizes(self.run).items():
            found.append((yield from self.bound(name, self.radius, trace)))
            yield self.compared(f"E[{name} with {size}]", gaps, found[-1])
        return found[0]


def _either_form(method: st.SearchStrategy[Case]) -> st.SearchStrategy[Case]:
    return cases.extended(loss_cases(method, "weights"), last_iterate=st.booleans())


@law(
    "last.coupling",
    "θ_t = (w_{t:T}ψ_t + Σ_{k<t} w_kψ_k)/w_{1:T}, whether θ steps at the rates "
    "η_t = w_t·w_{t+1:T}/w_{1:T} or follows ψ in `LastIterate`.",
    Search(_either_form(cases.methods(cases.EVERY_OPTIMIZER, decoupled_decay=False)), share=0.8),
    Search(loss_cases(None, "weights"), share=0.2),
    hypotheses="w_t > 0, ψ_1 = θ_1 and ψ_{t+1} = ψ_t − w_t H_t⁻¹g_t.",
)
def coupling(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, **case)
    w, psi = descent.w, descent.psi
    for t in range(len(w)):
        mixed = (w[t:].sum() * psi[:, t] + (w[:t, None] * psi[:, :t]).sum(1)) / w.sum()
        label = f"θ_{t + 1} = its mixture of the ψ's"
        yield Comparison(label, descent.drifted[:, t], "=", mixed, t >= 1)


@law(
    "last.core",
    "For any optimizer, with ψ_1 = θ_1 and ψ_{t+1} − ψ_t = (w_{1:T}/w_{t+1:T})(θ_{t+1} − θ_t): "
    "E[L(θ_T) − L(φ)] ≤ Σ w_t E[g_t·(ψ_t − φ)]/w_{1:T} for any φ.",
    Search(_either_form(_ANY), share=0.8),
    Search(loss_cases(None, "weights"), share=0.2),
    hypotheses="i.i.d. samples x_t, convex L(x, ·) with subgradient g_t at θ_t, θ_t that depends "
    "on x_1..x_{t−1} only, and fixed w_t > 0.",
    steered=True,
)
def core(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, **case)
    w, psi, phi = descent.w, descent.psi, descent.phi
    if not descent.run.last_iterate:
        theta, leads = descent.thetas, [psi[:, 0]]
        for t in range(1, len(w)):
            leads.append(leads[-1] + w.sum() / w[t:].sum() * (theta[:, t] - theta[:, t - 1]))
        psi = stack(leads, axis=1)
    linear = (w * (descent.grads * (psi - phi)).sum(-1)).sum(-1) / w.sum()
    gaps = descent.last_gap(phi, psi - phi, drifting=descent.run.last_iterate)
    yield descent.compared("Σ w E[g·(ψ − φ)]/w_{1:T}", gaps, linear)


@composite
def _far_from_the_kink(draw: st.DrawFn) -> Case:
    """The loss is linear along the whole run and φ is where ψ ends, so convexity costs nothing."""
    d, steps = draw(st.integers(2, 4)), draw(st.integers(3, 8))
    loss = {"loss": "absolute", "slopes": 5 + draw(ms.real_arrays(1, 1, d))}
    points = {"start": np.zeros(d), "comparator": np.zeros(d), "from_end": True}
    weights = draw(ms.weight_sequences(steps))
    return draw(_PLAIN) | loss | points | {"offsets": np.full((1, 1), 1e5), "weights": weights}


@law(
    "last.implicit",
    "With η_t = w_t·w_{t+1:T}/w_{1:T}: E[L(θ_T) − L(φ)] ≤ E[R²Λ_T + Σ w_t² q_t]/(2w_{1:T}) for "
    "any φ, where R = max ‖ψ_t − φ‖, ψ_1 = θ_1 and ψ_{t+1} = ψ_t − w_t H_t⁻¹g_t. The same holds "
    "with tr(H_T) when H_t is monotone.",
    Search(loss_cases(_PLAIN, "weights"), share=0.7),
    Search(loss_cases(None, "weights"), share=0.3),
    Search(_far_from_the_kink(), share=0.05),
    hypotheses=f"w_t > 0, {paths.HYPOTHESES}",
    steered=True,
)
def implicit(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, **case)
    yield from descent.bounded("last_implicit", descent.gaps)


@law(
    "last.explicit",
    "With η_T counted as 0: E[L(θ_T) − L(φ)] ≤ E[R²Λ_T/(4η_{1:T}) + Σ_{t≤T−2} η_t² q_t/"
    "(4η_{t+1:T}) + η_{T−1}(q_{T−1} + q_T)/2], which is never below the implicit bound. The same "
    "holds with tr(H_T) when H_t is monotone.",
    Search(loss_cases(_PLAIN, "rates", fewest_steps=2), share=0.7),
    Search(loss_cases(None, "rates", fewest_steps=2), share=0.3),
    hypotheses=f"T ≥ 2, η_t > 0, R measured on the ψ of `last.weights`, {paths.HYPOTHESES}",
    steered=True,
)
def explicit(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, **case)
    looser = yield from descent.bounded("last_explicit", descent.gaps)
    tighter = yield from descent.bound("last_implicit", descent.radius)
    yield Comparison("the implicit bound ≤ the explicit one", tighter, "≤", looser, False)


@law(
    "last.projected",
    "If ψ is projected in the H_t norm onto a box or a ball, and θ moves by w_{t+1:T}/w_{1:T} of "
    "ψ's move, then θ stays in the set, and the implicit bound holds with R its diameter.",
    Search(loss_cases(_PLAIN, "weights", projected=True), share=0.75),
    Search(loss_cases(None, "weights", projected=True), share=0.25),
    hypotheses=f"θ_1 and φ in the set, w_t > 0, {paths.HYPOTHESES}",
)
def projected(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, last_iterate=True, **case)
    run, domain = descent.run, descent.run.domain
    assert domain is not None
    yield from confined(run, descent.thetas if run.name else descent.drifted)
    computed = partial(library_domain(domain).diameter, case["start"])
    diameter = yield from arithmetic.checked("the diameter", computed, domain.diameter(descent.psi))
    stored = radius_of(descent.psi.computed_in(run.dtype).stored() - descent.phi)
    yield Comparison("max ‖ψ_t − φ‖ ≤ the diameter", stored, "≤", diameter, False)
    # That makes the bound at the measured radius the stronger claim.
    rounding = Regret(run, descent.phi).rounding / descent.w.floats.sum()
    yield from descent.bounded("last_implicit", descent.gaps.widened(rounding))


@composite
def _small_cases(draw: st.DrawFn, schedule: str, samples: int, fewest_steps: int) -> Case:
    """One coordinate, and a loss with a kink at its minimum, φ = 0."""
    steps = draw(st.integers(fewest_steps, 2))

    def counts(*shape: int) -> Array:
        return np.asarray(2 ** abs(draw(cases.small_arrays(*shape))))

    return {
        "loss": "max-affine",
        "slopes": counts(samples, 2, 1) * [[1], [-1]],
        "offsets": np.zeros((samples, 2)),
        "start": counts(1),
        "comparator": np.zeros(1),
        "H": counts(steps, 1),
        "diagonal": True,
        schedule: counts(steps),
    }


@law(
    "false.radius-of-theta",
    "The implicit bound on the last iterate holds with R = max ‖θ_t − φ‖.",
    Search(_small_cases("weights", samples=1, fewest_steps=2)),
)
def radius_of_theta(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, **case)
    bound = yield from descent.bound("last_implicit", radius_of(descent.drifted - descent.phi))
    yield descent.compared("the implicit bound with R measured on θ", descent.gaps, bound)


@law(
    "false.last-pathwise",
    "The implicit bound on the last iterate holds on every single path.",
    Search(_small_cases("weights", samples=2, fewest_steps=1)),
)
def last_pathwise(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, **case)
    bound = yield from descent.bound("last_implicit", descent.radius)
    yield Comparison("L(θ_T) − L(φ) ≤ the implicit bound, on each path", descent.gaps, "≤", bound)


@law(
    "false.last-rate-counted",
    "The explicit bound on the last iterate holds with η_T > 0 counted in its sums.",
    Search(_small_cases("rates", samples=1, fewest_steps=2)),
)
def last_rate_counted(arithmetic: Arithmetic, **case: Any) -> Sides:
    descent = _Coupled(arithmetic, **case)
    run, radius = descent.run, descent.radius
    size = yield from arithmetic.checked("Λ_T", run.library_variation, run.variation)
    bound = bounds.last_explicit(radius * radius * size, run.rates, run.q)
    yield descent.compared("the explicit bound with η_T counted", descent.gaps, bound)

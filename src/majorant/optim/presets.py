"""The named optimizers, with the argument names and defaults of `torch.optim`.

All of them take:

- `params`: a float32 or float64 array, or a list of them, to update in place.
- `lr`: a number, a sequence with one rate per step, or a function of the step t = 1, 2, …
- `weight_decay`: λ. Except in `AdamW`, λθ is added to the gradient.
- `monotone`: replace H_t by its envelope. An H_t that is monotone already stays as it is.
- `domain`: a `Box` or a `Ball` to project onto after each step, in the H_t norm.
- `track`: accumulate `variation` and `energy`.
- `record`: also keep η_t and q_t of every step, as `run`.
- `check_finite`: refuse a gradient that is NaN or infinite or would overflow the state.
"""

from typing import Unpack

from majorant._checks import flag, number
from majorant.optim.arguments import Arrays
from majorant.optim.base import Options, Rate
from majorant.optim.dense import FullMatrixOptimizer, KroneckerOptimizer
from majorant.optim.diagonal import DiagonalOptimizer
from majorant.optim.recipe import Average, Recipe

_SUM = Average(1.0, 1.0)


class SGD(DiagonalOptimizer):
    """b ← μb + g, then θ ← θ − ηb."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-3,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        decay = _decay("momentum", momentum)
        recipe = _recipe(Average(decay, 1.0) if decay else None, None, 1.0, weight_decay, monotone)
        super().__init__(params, lr, recipe, **options)


class AdaGrad(DiagonalOptimizer):
    """v ← v + g², then θ ← θ − ηg/(√v + ε). Its preconditioner is monotone."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-2,
        *,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        recipe = _recipe(None, _SUM, eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, **options)


class RMSProp(DiagonalOptimizer):
    """v ← αv + (1 − α)g², then θ ← θ − ηg/H with H = √v + ε, or its running maximum."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-2,
        *,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        recipe = _recipe(None, _moving(alpha), eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, **options)


class Adam(DiagonalOptimizer):
    """θ ← θ − ηm̂/H with H = √v̂ + ε, or its running maximum; m̂ and v̂ are bias-corrected."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        recipe = _recipe(*_moments(betas), eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, **options)


class AdamW(DiagonalOptimizer):
    """θ ← (1 − ηλ)θ, then Adam's step."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        recipe = _recipe(*_moments(betas), eps, weight_decay, monotone, decoupled=True)
        super().__init__(params, lr, recipe, **options)


class AMSGrad(DiagonalOptimizer):
    """`Adam(monotone=True)`. The maximum comes after bias correction, unlike torch's."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        monotone: bool = True,
        **options: Unpack[Options],
    ) -> None:
        if not flag("monotone", monotone):
            raise ValueError("AMSGrad is always monotone; without the envelope it is Adam")
        recipe = _recipe(*_moments(betas), eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, **options)


class FullAdaGrad(FullMatrixOptimizer):
    """V ← V + ggᵀ, then θ ← θ − η(V^{1/2} + εI)⁻¹g. Its preconditioner is monotone.

    Each tensor is flattened by rows and has a V of its own, or one for each `block_size` elements.
    """

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-2,
        *,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        block_size: int | None = None,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        recipe = _recipe(None, _SUM, eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, block_size, **options)


class FullRMSProp(FullMatrixOptimizer):
    """`FullAdaGrad` with V ← αV + (1 − α)ggᵀ."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-2,
        *,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        block_size: int | None = None,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        recipe = _recipe(None, _moving(alpha), eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, block_size, **options)


class Shampoo(KroneckerOptimizer):
    """Θ ← Θ − η·L^{-1/4}·G·M^{-1/4}, with L = εI + Σ GGᵀ and M = εI + Σ GᵀG. It is monotone.

    A tensor is a matrix of its first axis against all the others, so a vector is one column.
    `block_size` cuts it into square blocks. `variation` is tr(H_T), which bounds Λ_T.
    """

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-2,
        *,
        eps: float = 1e-12,
        weight_decay: float = 0.0,
        block_size: int | None = None,
        monotone: bool = False,
        **options: Unpack[Options],
    ) -> None:
        recipe = _recipe(None, _SUM, eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, block_size, **options)


def _recipe(
    momentum: Average | None,
    squares: Average | None,
    eps: float,
    weight_decay: float,
    monotone: bool,
    decoupled: bool = False,
) -> Recipe:
    return Recipe(
        momentum,
        squares,
        number("eps", eps, above=0),
        flag("monotone", monotone),
        number("weight_decay", weight_decay, at_least=0),
        decoupled,
    )


def _moving(alpha: float) -> Average:
    decay = _decay("alpha", alpha)
    return Average(decay, 1 - decay)


def _moments(betas: tuple[float, float]) -> tuple[Average, Average]:
    try:
        first, second = betas
    except (TypeError, ValueError):
        raise ValueError(f"betas must be a pair of numbers, got {betas!r}") from None
    first, second = _decay("betas[0]", first), _decay("betas[1]", second)
    return Average(first, 1 - first, corrected=True), Average(second, 1 - second, corrected=True)


def _decay(name: str, value: float) -> float:
    return number(name, value, at_least=0, below=1)

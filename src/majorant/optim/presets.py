"""The named optimizers, with the argument names and defaults of `torch.optim`.

All of them take:

- `params`: a float32 or float64 array, or a list of them, to update in place.
- `lr`: a number, a sequence with one rate per step, or a function of the step t = 1, 2, …
- `weight_decay`: λ. Except in `AdamW`, λθ is added to the gradient.
- `track`: accumulate `variation` and `energy`.
- `check_finite`: refuse a gradient that is NaN or infinite or would overflow the state.
"""

from majorant._checks import flag, number
from majorant.optim.diagonal import DiagonalOptimizer, Rate
from majorant.optim.recipe import Average, Recipe
from majorant.optim.tensors import Arrays


class SGD(DiagonalOptimizer):
    """b ← μb + g, then θ ← θ − ηb."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-3,
        *,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        track: bool = False,
        check_finite: bool = True,
    ) -> None:
        decay = _decay("momentum", momentum)
        recipe = _recipe(Average(decay, 1.0) if decay else None, None, 1.0, weight_decay)
        super().__init__(params, lr, recipe, track, check_finite)


class AdaGrad(DiagonalOptimizer):
    """v ← v + g², then θ ← θ − ηg/(√v + ε). Its preconditioner is monotone."""

    def __init__(
        self,
        params: Arrays,
        lr: Rate = 1e-2,
        *,
        eps: float = 1e-10,
        weight_decay: float = 0.0,
        track: bool = False,
        check_finite: bool = True,
    ) -> None:
        recipe = _recipe(None, Average(1.0, 1.0), eps, weight_decay)
        super().__init__(params, lr, recipe, track, check_finite)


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
        track: bool = False,
        check_finite: bool = True,
    ) -> None:
        decay = _decay("alpha", alpha)
        recipe = _recipe(None, Average(decay, 1 - decay), eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, track, check_finite)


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
        track: bool = False,
        check_finite: bool = True,
    ) -> None:
        recipe = _recipe(*_moments(betas), eps, weight_decay, monotone)
        super().__init__(params, lr, recipe, track, check_finite)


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
        track: bool = False,
        check_finite: bool = True,
    ) -> None:
        recipe = _recipe(*_moments(betas), eps, weight_decay, monotone, decoupled=True)
        super().__init__(params, lr, recipe, track, check_finite)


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
        track: bool = False,
        check_finite: bool = True,
    ) -> None:
        recipe = _recipe(*_moments(betas), eps, weight_decay, monotone=True)
        super().__init__(params, lr, recipe, track, check_finite)


def _recipe(
    momentum: Average | None,
    squares: Average | None,
    eps: float,
    weight_decay: float,
    monotone: bool = False,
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


def _moments(betas: tuple[float, float]) -> tuple[Average, Average]:
    try:
        first, second = betas
    except (TypeError, ValueError):
        raise ValueError(f"betas must be a pair of numbers, got {betas!r}") from None
    first, second = _decay("betas[0]", first), _decay("betas[1]", second)
    return Average(first, 1 - first, corrected=True), Average(second, 1 - second, corrected=True)


def _decay(name: str, value: float) -> float:
    return number(name, value, at_least=0, below=1)

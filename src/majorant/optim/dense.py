"""The optimizers whose preconditioner is made of full matrices.

The state is float64 whatever the parameters are. A step is worked out in full beside the old
state, which it replaces only if everything is finite.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextvars import copy_context
from functools import partial
from operator import setitem
from typing import Any, NamedTuple, Unpack

import numpy as np

from majorant import _checks, monotone
from majorant._arrays import decomposed, on_device
from majorant._checks import Array
from majorant._interrupts import at_once, uninterrupted
from majorant._metric import Metric, transposed
from majorant.domains import Box
from majorant.optim.arguments import Arrays, checked_grad, refusal, require_writeable
from majorant.optim.base import Optimizer, Options, Rate
from majorant.optim.rank_one import NOISE
from majorant.optim.recipe import Average, Recipe
from majorant.optim.roots import Root, denoised
from majorant.optim.saving import require_envelope, require_orthonormal
from majorant.optim.tiles import Tiles, memory_beside, require_memory, tiled

# A box is a quadratic program in all the elements of a block, at a cubic cost or more.
_LARGEST_BOXED_BLOCK = 1024

# The state takes in, and so corrects, a drift of its basis before the step would follow it.
_STEP_NOISE = 16 * NOISE

type State = dict[str, Array]


class _Move(NamedTuple):
    state: State
    metric: Metric
    theta: Array
    q: float
    rise: float


class DenseOptimizer(Optimizer):
    """θ ← θ − η_t·H_t⁻¹g_t for a block-diagonal H_t."""

    _BUILT = ("_tiles", "_states", "_limits")

    def __init__(
        self,
        params: Arrays,
        lr: Rate,
        recipe: Recipe,
        block_size: int | None,
        **options: Unpack[Options],
    ) -> None:
        assert recipe.squares is not None
        self._average: Average = recipe.squares
        self._block_size = None if block_size is None else _checks.count("block_size", block_size)
        super().__init__(params, lr, recipe, **options)

    @abstractmethod
    def _as_matrix(self, shape: tuple[int, ...]) -> tuple[int, int]: ...

    @abstractmethod
    def _empty_state(self, like: Array) -> State:
        """For blocks shaped `like`."""

    @abstractmethod
    def _absorb(self, state: State, grads: Array, step: int) -> tuple[State, float]:
        """The next state, and how much it adds to Λ_T if that is tracked."""

    @abstractmethod
    def _metric(self, state: State) -> Metric: ...

    @abstractmethod
    def _reach(self, state: State) -> Array | float:
        """The most that the last gradient can have along each eigenvector."""

    def _build(self) -> None:
        matrices = [self._as_matrix(param.shape) for param in self._params]
        require_memory(matrices, self._block_size, memory_beside(self._params[0]))
        self._tiles = tiled(matrices, self._block_size)
        largest = max((tiles.height * tiles.width for tiles in self._tiles), default=0)
        if isinstance(self._domain, Box) and largest > _LARGEST_BOXED_BLOCK:
            raise ValueError(
                f"a Box needs blocks of at most {_LARGEST_BOXED_BLOCK} elements, but one has "
                f"{largest}; set block_size, or use a Ball"
            )
        limits = self._domain.limits(self._params) if self._domain else [()] * len(self._params)
        self._limits = [tuple(map(tiles.cut, limits[tiles.tensor])) for tiles in self._tiles]
        self._states = [self._empty_state(t.cut(self._params[t.tensor])) for t in self._tiles]
        self._variation = self._energy = 0.0

    def _apply(self, grads: list[Any], step: int, rate: float) -> None:
        # In a context of its own, so that an interrupt cannot leave NumPy's `errstate` set.
        changes = copy_context().run(self._changes, grads, step, rate)
        if on_device(self._params[0]):
            uninterrupted(at_once, changes)  # CuPy may run Python code.
        else:
            at_once(changes)

    def _changes(self, grads: list[Any], step: int, rate: float) -> list[Callable[[], object]]:
        """Work out the step, and return the calls that take it."""
        require_writeable(self._params)
        grads = list(map(checked_grad, range(len(grads)), grads, self._params))
        with np.errstate(all="ignore"):
            moves = [
                self._move(tiles, state, grads[tiles.tensor], step, rate)
                for tiles, state in zip(self._tiles, self._states, strict=True)
            ]
            if self._domain is not None:
                points, metrics = [m.theta for m in moves], [m.metric for m in moves]
                self._domain.confine(points, self._limits, metrics)
            results = [np.empty_like(param, order="C") for param in self._params]
            for tiles, move in zip(self._tiles, moves, strict=True):
                tiles.paste(move.theta, results[tiles.tensor])
        q = math.fsum(move.q for move in moves)
        energy = self._energy + rate * (rate * q)
        if self._track and not math.isfinite(energy):
            raise FloatingPointError("grads would overflow the energy; nothing was modified")
        for index, result in enumerate(results):
            if not np.isfinite(result).all():
                raise _overflow(index)

        following = {
            "_states": [move.state for move in moves],
            "_steps": step,
            "_variation": self._next_variation(moves),
            "_energy": energy,
        }
        return [
            *(partial(setitem, p, ..., r) for p, r in zip(self._params, results, strict=True)),
            partial(vars(self).update, following),
            *([partial(self._log.extend, (rate, q))] if self._log else []),
        ]

    def _move(self, tiles: Tiles, state: State, grad: Array, step: int, rate: float) -> _Move:
        index = tiles.tensor
        theta, g = tiles.cut(self._params[index]), tiles.cut(grad)
        if not np.isfinite(g).all():
            raise refusal(index, f"contains {'NaN' if np.isnan(g).any() else 'infinity'}")
        if self._recipe.weight_decay:
            g += self._recipe.weight_decay * theta
        try:
            # Squared, a length below this leaves LAPACK and the norms in range.
            if not abs(g).max() < 1e150:
                raise FloatingPointError
            state, rise = self._absorb(state, g, step)
        except FloatingPointError:
            raise _overflow(index) from None
        metric, reach = self._metric(state), self._reach(state)
        along = np.clip(denoised(metric.coordinates(g), _STEP_NOISE), -reach, reach)
        scaled = along / metric.values
        theta -= rate * metric.points(scaled)
        if not np.isfinite(theta).all():
            raise _overflow(index)
        return _Move(state, metric, theta, float((along * scaled).sum()), rise)

    def _next_variation(self, moves: list[_Move]) -> float:
        return self._variation + max((move.rise for move in moves), default=0.0)

    def _totals(self) -> tuple[float, float]:
        return self._variation, self._energy

    def _require_coherent(self, arrays: Mapping[str, Array]) -> None:
        for key, array in arrays.items():
            name, _, block = key.partition(".")
            if name.endswith("basis"):
                require_orthonormal(key, array)
            elif name == "root_envelope":
                root = Root(arrays[f"roots.{block}"], arrays[f"basis.{block}"])
                require_envelope(key, array, root)

    def _restore(self, arrays: Mapping[str, Array], totals: tuple[float, float]) -> None:
        super()._restore(arrays, totals)
        self._variation, self._energy = totals

    def _metrics(self) -> list[Metric]:
        return [self._metric(state) for state in self._states]

    def _state_arrays(self) -> dict[str, Array]:
        return {
            f"{name}.{tiles.tensor}.{tiles.height}x{tiles.width}": array
            for tiles, state in zip(self._tiles, self._states, strict=True)
            for name, array in state.items()
        }


class FullMatrixOptimizer(DenseOptimizer):
    """H = V^{1/2} + εI, or its envelope, where V averages ggᵀ over each flattened tensor."""

    @property
    def _rule(self) -> str:
        return "FullRMSProp" if self._recipe.forgets else "FullAdaGrad"

    def _as_matrix(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return 1, math.prod(shape)

    def _empty_state(self, like: Array) -> State:
        state = _saved("", _zero_root(like))
        if self._recipe.parts.envelope:
            state["root_envelope"] = np.zeros_like(state["basis"])
        return state

    def _absorb(self, state: State, grads: Array, step: int) -> tuple[State, float]:
        old = _root("", state)
        new = old.absorbing(grads, self._average, step)
        following = _saved("", new)
        # Adding εI to every term commutes with the envelope, and cancels in each increment.
        if self._recipe.parts.envelope:
            before = state["root_envelope"]
            following["root_envelope"] = after = monotone.raised(before, new.matrices())
        elif self._track:
            before, after = old.matrices(), new.matrices()
        if not self._track:
            return following, 0.0
        # H_0 is 0, whatever state was loaded, and has no ε.
        before, floor = (0 * before, self._recipe.eps) if step == 1 else (before, 0.0)
        return following, float(monotone.rise(before, after).max()) + floor

    def _metric(self, state: State) -> Metric:
        values, basis = _root("", state)
        if self._recipe.parts.envelope:
            values, vectors = decomposed(np.linalg.eigh, state["root_envelope"])
            values, basis = np.maximum(values, NOISE * values[:, -1:]), transposed(vectors)
        return Metric(values[:, None] + self._recipe.eps, None, basis)

    def _reach(self, state: State) -> Array | float:
        if self._recipe.parts.envelope:
            return math.inf
        return state["roots"][:, None] / math.sqrt(self._average.gain)


class KroneckerOptimizer(DenseOptimizer):
    """H = L^{1/4} ⊗ M^{1/4}, where L = εI + Σ GGᵀ and M = εI + Σ GᵀG."""

    _rule = "Shampoo"

    def _as_matrix(self, shape: tuple[int, ...]) -> tuple[int, int]:
        return math.prod(shape[:1]), math.prod(shape[1:])

    def _empty_state(self, like: Array) -> State:
        return _saved("left_", _zero_root(transposed(like))) | _saved("right_", _zero_root(like))

    def _absorb(self, state: State, grads: Array, step: int) -> tuple[State, float]:
        left = _root("left_", state).absorbing(transposed(grads), self._average, step)
        right = _root("right_", state).absorbing(grads, self._average, step)
        return _saved("left_", left) | _saved("right_", right), 0.0

    def _metric(self, state: State) -> Metric:
        left, right = _root("left_", state), _root("right_", state)
        floor = math.sqrt(self._recipe.eps)
        rows, columns = (np.sqrt(np.hypot(root.values, floor)) for root in (left, right))
        return Metric(rows[:, :, None] * columns[:, None], left.basis, right.basis)

    def _reach(self, state: State) -> Array | float:
        reach: Array = np.minimum(state["left_roots"][:, :, None], state["right_roots"][:, None])
        return reach

    def _next_variation(self, moves: list[_Move]) -> float:
        """tr(H_T), since Λ_T would need the eigenvalues of a matrix of every pair of elements."""
        return math.fsum(float(move.metric.values.sum()) for move in moves)


def _zero_root(rows: Array) -> Root:
    count, _, size = rows.shape
    basis = np.zeros_like(rows, shape=(count, size * size), order="C")
    basis[:, :: size + 1] = 1
    return Root(np.zeros_like(basis, shape=(count, size)), basis.reshape(count, size, size))


def _root(side: str, state: State) -> Root:
    return Root(state[f"{side}roots"], state[f"{side}basis"])


def _saved(side: str, root: Root) -> State:
    return {f"{side}roots": root.values, f"{side}basis": root.basis}


def _overflow(index: int) -> FloatingPointError:
    return refusal(index, f"is too large for params[{index}] and its state to stay finite")

"""The update rules of the dense optimizers, and of steps under given H_t."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from majorant_verify.law import NotApplicable
from majorant_verify.oracles import matrices
from majorant_verify.tolerance import Array, Rounded, basis_error, lengths, root_error


class Move(NamedTuple):
    theta: Rounded
    direction: Rounded
    scaled: Rounded
    """H⁻¹·direction."""
    H: Rounded


class _Spectrum(NamedTuple):
    """Σ values[k]·rows[k]ᵀrows[k] for each block, within `error` in the Frobenius norm."""

    values: Array
    rows: Array
    error: Array

    @property
    def matrices(self) -> Array:
        product: Array = self.rows.mT @ (self.values[..., None] * self.rows)
        return np.asarray((product + product.mT) / 2)

    def plus_own_error(self) -> "_Spectrum":
        """That of one more pass through the basis."""
        return self._replace(error=self.error + root_error(self.values[:, None]))

    def floor(self) -> Array:
        """For its eigenvalues, however it was rounded."""
        return np.asarray(np.maximum(np.asarray(self.values, float).min(-1) - self.error, 0))


class DenseReference:
    """θ and g are (blocks, height·width), each block a matrix flattened by rows.

    The state is float64 whatever the dtype of θ is.
    """

    def __init__(self, name: str, options: dict[str, Any], height: int, width: int) -> None:
        self._name, self._options, self._shape = name, options, (-1, height, width)
        self._decay, self._eps = options.get("alpha", 1.0), options["eps"]
        self._roots: dict[str, _Spectrum] = {}
        self._envelope: _Spectrum | None = None
        self._t = 0

    def step(self, theta: Rounded, g: Rounded, lr: Rounded) -> Move:
        dtype, self._t = theta.dtype, self._t + 1
        theta, g = theta.computed_in(np.float64), g.computed_in(np.float64)
        if self._options["weight_decay"]:
            g = g + self._options["weight_decay"] * theta
        kept, gained = _root_weights(self._decay, g.precise)
        H, least = self._shampoo(g) if self._name == "shampoo" else self._full(g * gained, kept)

        x = (H.rows.mT @ ((H.rows @ g.value[..., None]) / H.values[..., None]))[..., 0]
        # No gradient has more along an eigenvector than the root allows, so it shares that error.
        moved = sum(root.error for root in self._roots.values()) / gained.floats
        moved = moved + lengths(g.error) + basis_error(g, self._t)
        scaled = Rounded(x, ((moved + H.error * lengths(x)) / least)[:, None])
        after = (theta - lr * scaled).computed_in(dtype).stored()
        return Move(after, g, scaled, Rounded(H.matrices, H.error[:, None, None]))

    def _full(self, row: Rounded, kept: Any) -> tuple[_Spectrum, Array]:
        """H, and a floor for its eigenvalues."""
        root = self._absorb("V", row[:, None], kept)
        if self._options.get("monotone") and self._name == "full-rmsprop":
            if (old := self._envelope) is not None:
                raised = old.matrices
                raised = raised + matrices.positive_part(Rounded(root.matrices - raised)).value
                values, vectors = matrices.eigenpairs(Rounded(raised))
                root = _Spectrum(np.maximum(values, 0), vectors.mT, old.error + root.error)
                root = root.plus_own_error()
            self._envelope = root
        H = root._replace(values=root.values + self._eps)
        return H.plus_own_error(), root.floor() + self._eps

    def _shampoo(self, g: Rounded) -> tuple[_Spectrum, Array]:
        G = g.reshape(self._shape)
        L, least_of_L = self._quarter_power(self._absorb("L", G.mT))
        M, least_of_M = self._quarter_power(self._absorb("M", G))
        values = (L.values[:, :, None] * M.values[:, None]).reshape(g.shape)
        rows = (L.rows[:, :, None, :, None] * M.rows[:, None, :, None]).reshape(*g.shape, -1)
        error = L.error * lengths(M.values) + (lengths(L.values) + L.error) * M.error
        return _Spectrum(values, rows, error), least_of_L * least_of_M

    def _quarter_power(self, root: _Spectrum) -> tuple[_Spectrum, Array]:
        """f(s) = (s² + ε)^{1/4}, whose slope is below 1/(2f)."""
        least = (root.floor() ** 2 + self._eps) ** 0.25
        power = _Spectrum((root.values**2 + self._eps) ** 0.25, root.rows, root.error / (2 * least))
        return power.plus_own_error(), least

    def _absorb(self, name: str, rows: Rounded, kept: Any = 1) -> _Spectrum:
        """The root of kept²·V + rowsᵀrows. An error in a factor of V moves it by √2 of that."""
        factor, error = rows.value, 2**0.5 * lengths(lengths(rows.error))
        if old := self._roots.get(name):
            factor = np.concatenate([kept * old.values[..., None] * old.rows, factor], axis=1)
            error = error + float(kept) * old.error
        values, vectors = matrices.singular_pairs(Rounded(factor))
        self._roots[name] = _Spectrum(values, vectors, error + root_error(factor))
        return self._roots[name]


@lru_cache(8)
def _root_weights(decay: float, precise: bool) -> tuple[Any, Rounded]:
    """The roots of the weights of V and of ggᵀ."""
    old = Rounded.of(decay, precise)
    return old.sqrt().value, (1 - old if decay < 1 else old).sqrt()


class BlockReference:
    """H is block diagonal. `blocks` has, for each block, the matrix of its places in θ."""

    def __init__(self, name: str, options: dict[str, Any], blocks: list[Array]) -> None:
        self._batches = []
        for shape in dict.fromkeys(block.shape for block in blocks):
            places = np.array([block.ravel() for block in blocks if block.shape == shape])
            self._batches.append((places, DenseReference(name, options, *shape)))

    def step(self, theta: Rounded, g: Rounded, lr: Rounded) -> Move:
        """For one path."""
        vector, matrix = theta.shape, (*theta.shape, theta.shape[-1])
        zeros = (np.zeros(shape) for shape in (vector, vector, vector, matrix))
        parts = [(Rounded.of(zero, theta.precise).value, zero) for zero in zeros]
        for at, reference in self._batches:
            places = [(0, at)] * 3 + [(0, at[:, :, None], at[:, None])]
            move = reference.step(theta[0, at], g[0, at], lr)
            for (value, error), place, part in zip(parts, places, move, strict=True):
                value[place], error[place] = part.value, part.error
        return Move(*(Rounded(*part) for part in parts))


def blocks_of(name: str, tensors: list[Array], size: int | None) -> list[Array]:
    """The matrices that an optimizer cuts these tensors into."""
    blocks = []
    for tensor in tensors:
        if tensor.size:
            matrix = tensor.reshape(len(tensor) if tensor.ndim and name == "shampoo" else 1, -1)
            rows, columns = (range(size or side, side, size or side) for side in matrix.shape)
            blocks += [one for band in np.vsplit(matrix, rows) for one in np.hsplit(band, columns)]
    return blocks


class GivenReference:
    """H_t is H[t], times a power of two that depends on the sample. `beta` adds momentum."""

    def __init__(self, method: dict[str, Any], samples: Array, theta: Rounded) -> None:
        self._terms, self._diagonal = theta.lifted(method["H"]), method.get("diagonal", False)
        if (matrices.eigenvalues(self._terms, self._diagonal).floats <= 0).any():
            raise NotApplicable("H_t ≻ 0")
        ones = np.ones((len(samples), len(self._terms)))
        self._scales = method["sample_scales"][samples] if "sample_scales" in method else ones
        self._beta, self._momentum, self._t = method.get("beta"), 0 * theta, 0

    def step(self, theta: Rounded, g: Rounded, lr: Rounded) -> Move:
        if self._beta is not None:
            beta = g.lifted(self._beta)
            g = self._momentum = beta * self._momentum + (1 - beta) * g
        H, scales, self._t = self._terms[self._t], self._scales[:, self._t], self._t + 1
        scaled = matrices.solve(H, g, self._diagonal) / scales[:, None]
        return Move(theta - lr * scaled, g, scaled, Rounded(np.multiply.outer(scales, H.value)))

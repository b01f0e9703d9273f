"""The three ways to evaluate a law, which together tell what a violation is due to."""

from collections.abc import Callable, Generator
from enum import Enum

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from majorant_verify.law import Comparison
from majorant_verify.tolerance import Rounded


class MalformedResult(Exception):
    """The library returned something that no comparison could be made with."""


class Arithmetic(Enum):
    FAST = "the library's results, with the law's sides in float64"
    PRECISE = "the library's results, with the law's sides in 50 digits"
    ORACLE = "the oracles in place of the library, all in 50 digits"

    @property
    def uses_library(self) -> bool:
        return self is not Arithmetic.ORACLE

    def given(self, values: ArrayLike, dtype: DTypeLike = np.float64) -> Rounded:
        """An exact input, which is computed with in `dtype`."""
        return Rounded.of(values, self is not Arithmetic.FAST, dtype)

    def observe(self, what: str, library: Callable[[], ArrayLike], oracle: Rounded) -> Rounded:
        """The library's result, which may be off by as much as the oracle's error bound."""
        if not self.uses_library:
            return oracle.computed_in(np.float64)
        result = np.asarray(library())
        if result.shape != oracle.shape:
            raise MalformedResult(f"{what} has shape {result.shape}, not {oracle.shape}")
        # A NaN would spread to the tolerance, and the comparison would then say nothing.
        if (np.isfinite(oracle.error) & ~np.isfinite(result)).any():
            raise MalformedResult(f"{what} is not finite")
        return self.given(result).widened(oracle.error)

    def checked(
        self, what: str, library: Callable[[], ArrayLike], oracle: Rounded
    ) -> Generator[Comparison, None, Rounded]:
        """`observe`, after a comparison with the oracle. Use it as `result = yield from ...`.

        An inequality alone would pass a result that errs on its safe side.
        """
        result = self.observe(what, library, oracle)
        yield Comparison(f"{what} = its definition", result.exact(), "=", oracle, False)
        return result

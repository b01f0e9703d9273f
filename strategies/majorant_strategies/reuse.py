"""Strategies that are built once. Validating a new one costs as much as many draws."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, Concatenate

from hypothesis import strategies as st


def reused[**Arguments, Built](factory: Callable[Arguments, Built]) -> Callable[Arguments, Built]:
    remembered: Any = lru_cache(4096, typed=True)(factory)

    @wraps(factory)
    def lookup(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Built:
        try:
            built: Built = remembered(*arguments, **keywords)
        except TypeError:  # An argument that cannot be hashed.
            built = factory(*arguments, **keywords)
        return built

    return lookup


@reused
def among(*values: Any) -> st.SearchStrategy[Any]:
    """`st.sampled_from`, for use inside a draw."""
    return st.sampled_from(values)


def composite[**Arguments, Value](
    function: Callable[Concatenate[st.DrawFn, Arguments], Value],
) -> Callable[Arguments, st.SearchStrategy[Value]]:
    return reused(st.composite(function))


either: Callable[..., st.SearchStrategy[Any]] = reused(st.one_of)

"""Support vector classifiers with an unregularised intercept and a true duality gap."""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "HingeSVC": "estimators",
    "Stage": "truncation",
    "StreamingSVC": "streaming",
    "TruncatedSVC": "estimators",
}

if TYPE_CHECKING:
    from majorant.svm.estimators import HingeSVC, TruncatedSVC
    from majorant.svm.streaming import StreamingSVC
    from majorant.svm.truncation import Stage
else:

    def __getattr__(name: str) -> object:
        # `majorant-svm` does without scikit-learn, whose import takes longer than most fits.
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals().setdefault(
            name, getattr(import_module(f".{_HOMES[name]}", __name__), name)
        )

    def __dir__() -> list[str]:
        return sorted({*globals(), *_HOMES})


__all__ = ["HingeSVC", "Stage", "StreamingSVC", "TruncatedSVC"]

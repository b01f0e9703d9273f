"""Takes the caller's code to a worker as it is now, or says that it cannot.

What a worker can import goes by name. What a test, a script or a notebook defines goes by value.
"""

import inspect
import io
import os
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from majorant_verify.workers import PACKAGES

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class Unshippable(Exception):
    """A worker cannot have the same code as the caller."""


def packed(build: Callable[[], Any]) -> bytes:
    own, file = _own_modules(), io.BytesIO()
    copied = {name for name, module in own.items() if not _importable(module)}
    # The caller may have set these since the import.
    flags = {
        name: {k: v for k, v in vars(own[name]).items() if k[0] != "_" and _is_plain(v)}
        for name in own.keys() - copied
    }

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, part: Any) -> Any:
            if (reduced := super().reducer_override(part)) is NotImplemented:
                _refuse_if_patched(part, copied | {"__main__"})
            return reduced

    with ExitStack() as stack:
        for name in copied - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(own[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, own[name])
        try:
            Pickler(file).dump((build, flags))
        except Exception as error:
            raise Unshippable(error) from None
    return file.getvalue()


def built(parcel: bytes) -> Any:
    try:
        build, flags = pickle.loads(parcel)
        result = build()
    except Exception as error:
        raise Unshippable(f"in a worker, {type(error).__name__}: {error}") from None
    for name in flags.keys() & sys.modules.keys():
        vars(sys.modules[name]).update(flags[name])
    return result


def circumstances() -> dict[str, object]:
    """Once one of these has changed, a worker that started before is out of date."""
    found: dict[str, object] = {"": {**os.environ, "PYTEST_CURRENT_TEST": ""}}
    for name, module in _own_modules().items():
        with suppress(OSError):
            found[name] = module.__file__, Path(str(module.__file__)).stat().st_mtime_ns
    return found


def _own_modules() -> dict[str, ModuleType]:
    files = {
        name: str(vars(module).get("__file__"))
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and name.partition(".")[0] not in (*PACKAGES, "__main__")
    }
    own = [n for n, file in files.items() if file[-3:] == ".py" and not file.startswith(_INSTALLED)]
    return {name: sys.modules[name] for name in own if sys.modules[name].__name__ == name}


def _importable(module: ModuleType) -> bool:
    """Not so a test, a file that was loaded by its path, or one that is still being imported."""
    spec = module.__spec__
    if not spec or type(spec.loader) is not SourceFileLoader or vars(spec).get("_initializing"):
        return False
    alone = not spec.parent and spec.submodule_search_locations is None
    return not alone or getattr(PathFinder.find_spec(spec.name), "origin", "") == spec.origin


def _is_plain(value: object) -> bool:
    return type(value) in (bool, int, float, str)


def _refuse_if_patched(part: Any, patchers: set[str]) -> None:
    owners = part.__mro__ if inspect.isclass(part) else [part] if inspect.isfunction(part) else []
    for owner in (*owners, *(sys.modules.get(owner.__module__, owner) for owner in owners)):
        for name, member in list(getattr(owner, "__dict__", {}).items()):
            if type(member) is FunctionType and member.__globals__.get("__name__") in patchers:
                raise Unshippable(f"{owner.__name__}.{name} was patched here")

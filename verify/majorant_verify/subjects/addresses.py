"""`module:name` for an object, and the object for it."""

import inspect
import site
import sys
import sysconfig
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import decode_source
from pathlib import Path
from symtable import symtable
from typing import Any

from majorant_verify import InputError

_EXTRAS = {"torch": "torch", "optax": "optax", "jax": "optax"}
_OPTIMIZER_MODULES = ("torch.optim", "optax", "majorant")


def address_of(target: object) -> str | None:
    """The shortest address that another process could import it by, if there is one."""
    home = str(getattr(getattr(target, "func", target), "__module__", ""))
    parts = home.split(".")
    for module in (".".join(parts[: depth + 1]) for depth in range(len(parts))):
        members = vars(sys.modules[module]) if module in sys.modules else {}
        own = getattr(target, "__name__", None)
        for name in sorted((n for n, v in members.items() if v is target), key=lambda n: n != own):
            if module == "__main__":
                module = Path(members.get("__file__", "")).stem
            if _well_formed(f"{module}:{name}"):
                return f"{module}:{name}"
    return None


def imported(address: str) -> Any:
    if not _well_formed(address):
        raise InputError(f"expected MODULE:NAME, such as torch.optim:Adam, got {address!r}")
    module, _, name = address.partition(":")
    try:
        return reduce(getattr, name.split("."), import_module(module))
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(str(error.name))
        advice = f"; install majorant[{extra}]" if extra else ""
        raise InputError(f"cannot import {address}: {error}{advice}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {address}: {type(error).__name__}: {error}") from None


def trusted(address: str, target: Callable[[], Any]) -> bool:
    """Whether a file may have this run without the user naming it.

    It has to come from torch.optim, optax, majorant, or a source file of the user's own that
    defines that name. Only then is `target` called, and it has to look like an optimizer or a rule.
    """
    module, _, name = address.partition(":")
    if not _well_formed(address) or "." in name:
        return False
    source = None if module in _OPTIMIZER_MODULES else own_source(module)
    known = module in _OPTIMIZER_MODULES or (source is not None and name in _defined_in(source))
    return known and _looks_like_an_optimizer(target())


def imported_for_a_file(address: str, option: str) -> Any:
    """`option` is how the user could name it themselves."""
    if trusted(address, lambda: imported(address)):
        return imported(address)
    raise InputError(
        f"the file asks to run {address!r}, which is not an optimizer of torch.optim, optax, "
        f"majorant or your own source files; if you trust it, pass {option} MODULE:NAME"
    )


def own_source(module: str) -> Path | None:
    """The file of a module that is not installed, found without running anything."""
    search: Any = None
    for depth, part in enumerate(module.split(".")):
        found = PathFinder.find_spec(part, search) if search or not depth else None
        if found is None:
            return None
        # The list of a namespace package is computed on demand, by importing its parent.
        locations = found.submodule_search_locations
        search = list(getattr(locations, "_path", locations) or [])
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    file = Path(found.origin or "").resolve() if found else Path()
    own = file.suffix == ".py" and not any(
        file.is_relative_to(Path(f).resolve()) for f in installed
    )
    return file if own else None


def _well_formed(address: str) -> bool:
    module, colon, name = address.partition(":")
    return bool(colon) and all(part.isidentifier() for part in f"{module}.{name}".split("."))


def _defined_in(source: Path) -> set[str]:
    try:
        table = symtable(decode_source(source.read_bytes()), str(source), "exec")
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {source}: {error}") from None
    return {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned()}


def _looks_like_an_optimizer(target: Any) -> bool:
    if inspect.isclass(target) or not callable(target):
        return hasattr(target, "step") or (hasattr(target, "init") and hasattr(target, "update"))
    first = next(iter(inspect.signature(target).parameters), "")
    return first in ("params", "parameters", "lr", "learning_rate", "theta")

"""The optimizer under test: its library, and the hyperparameters that it takes."""

import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from majorant_verify import InputError
from majorant_verify.rules.hyperparameters import SHARED, USUAL, Hyper
from majorant_verify.subjects import addresses
from majorant_verify.subjects.numpy import CuPy, Library, Stepper
from majorant_verify.subjects.optax import Optax, built_with, is_transformation
from majorant_verify.subjects.torch import Torch
from majorant_verify.tolerance import Array

LIBRARIES = {library.name: library for library in (Library, CuPy, Torch, Optax)}

_BETAS = ("beta1", "beta2")
_ALIASES = {name: shared.alias for name, shared in SHARED.items() if shared.alias}


class Subject:
    """`target` is a class, a factory, an optax transformation, or `"module:name"` for one."""

    def __init__(
        self,
        target: Any,
        options: Mapping[str, Any] | None = None,
        library: str | None = None,
        device: str | None = None,
    ) -> None:
        self.address = target if isinstance(target, str) else addresses.address_of(target)
        self.make: Any = addresses.imported(target) if isinstance(target, str) else target
        self.options, self.built = dict(options or {}), is_transformation(self.make)
        self.core, self._bound = self.make, dict[str, Any]()
        while isinstance(self.core, partial):
            self.core, self._bound = self.core.func, self.core.keywords | self._bound
        if self.address is None and self.core is not self.make and not self.make.args:
            self.options, self.make = self._bound | self.options, self.core
            self.address = addresses.address_of(self.core)
        self.name = self.address or getattr(self.core, "__qualname__", type(self.core).__name__)
        if not (self.built or callable(self.make)):
            raise InputError(
                f"got an instance of {type(self.make).__name__}; pass the class, or a function "
                "make(params, **hyperparameters)"
            )
        self._parameters, self._open = ({}, False) if self.built else parameters(self.make)

        self._held: dict[str, Any] = {}
        library = library or self._detected_library()
        if library not in LIBRARIES:
            raise InputError(f"library must be one of {list(LIBRARIES)}, got {library!r}")
        if device and library != "torch":
            raise InputError("device is for torch; choose CuPy's or JAX's in their own way")
        self.library = LIBRARIES[library]()
        self.library.device = device
        if library != "optax" and self._parameters:
            del self._parameters[next(iter(self._parameters))]
        self._inherited = _inherited(self.core) if self._open else {}
        self._parameters = self._inherited | self._parameters
        self._keywords = {name: self._keyword(name) for name in USUAL}
        self.fixed = self._fixed_hyperparameters()
        self._held = self._held_arguments() if library == "optax" else {}
        self._check_arguments()

    def takes(self, name: str, wanted: bool = False) -> bool:
        """Whether it has this hyperparameter. `**kwargs` stands only for one that is `wanted`."""
        anything = self._open and not self._inherited
        keyword = self._keywords.get(name, name.partition("[")[0])
        return keyword in self._parameters or (anything and wanted)

    def needs(self, name: str) -> bool:
        return self._parameters.get(self._keywords[name]) is inspect.Parameter.empty

    def default(self, name: str) -> Any:
        """What the signature or optax's stages say of a hyperparameter, or None."""
        value = (self._held | self._parameters).get(self._keywords[name])
        if self._keywords[name] == "betas" and isinstance(value, tuple | list):
            return value[_BETAS.index(name)]
        return None if value is inspect.Parameter.empty else value

    def setting(self, keyword: str) -> Any:
        """The value that an argument will have if it is not drawn, or None."""
        value = (self._held | self._parameters | self._bound | self.options).get(keyword)
        return None if value is inspect.Parameter.empty else value

    def fixes(self, keyword: str) -> bool:
        return keyword in self._bound | self.options

    @property
    def held(self) -> dict[str, Any]:
        """The hyperparameters that it does not take, and that optax's stages in it have."""
        return {name: self._held[key] for name, key in self._keywords.items() if key in self._held}

    def comes_from(self, package: str) -> bool:
        """Whether it is one of the package's own classes or functions, or a subclass of one."""
        if package == "optax" and self._held:
            return True
        owners = getattr(self.core, "__mro__", [self.core])
        return any(str(getattr(o, "__module__", "")).partition(".")[0] == package for o in owners)

    def keywords(self, hyper: Hyper) -> dict[str, Any]:
        """The arguments to build it with."""
        if self.built:
            return {}
        required = {name: USUAL[name] for name in USUAL if self.needs(name)}
        values: dict[str, Any] = required | self.fixed | hyper
        given = {k: v for k, v in self.options.items() if not self.hyperparameters_in(k)}
        for name, value in values.items():
            if name in USUAL and self._keywords[name] == "betas":
                pair = [values.get(b, self.default(b) or USUAL[b]) for b in _BETAS]
                given["betas"] = (*pair, *(self.setting("betas") or ())[2:])
            elif name in USUAL:
                given[self._keywords[name]] = value
        return gathered(given, {name: value for name, value in hyper.items() if name not in USUAL})

    @property
    def without_decay(self) -> Hyper:
        return {"weight_decay": 0.0} if self.takes("weight_decay") else {}

    @property
    def rate_keyword(self) -> str:
        return self._keywords["lr"]

    def start(self, params: list[Any], hyper: Hyper, rates: Array | None = None) -> Stepper:
        schedule = None if rates is None else (self.rate_keyword, rates)
        return self.library.stepper(self.make, params, self.keywords(hyper), schedule)

    def _keyword(self, name: str) -> str:
        optax = self.library.name == "optax"
        alias = "decay" if optax and name == "alpha" else _ALIASES.get(name, name)
        torch_name = "betas" if name in _BETAS else name
        found = [keyword for keyword in (torch_name, name, alias) if keyword in self._parameters]
        return found[0] if found else alias if optax and name != "eps" else torch_name

    def hyperparameters_in(self, keyword: str) -> tuple[str, ...]:
        """Options may use torch's name for a hyperparameter, optax's, or the subject's own."""
        if keyword == "betas":
            return _BETAS
        aliases = {} if self._open or keyword in self._parameters else _ALIASES
        return tuple(n for n in USUAL if keyword in (n, self._keywords[n], aliases.get(n)))

    def _fixed_hyperparameters(self) -> dict[str, Any]:
        fixed: dict[str, Any] = {}
        for keyword, value in (self._bound | self.options).items():
            if keyword == "betas" and not (np.ndim(value) == 1 and len(value) >= 2):
                raise InputError(f"betas must be a pair of numbers, got {value!r}")
            values = value if keyword == "betas" else [value]
            fixed |= zip(self.hyperparameters_in(keyword), values, strict=False)
        return fixed

    def _held_arguments(self) -> dict[str, Any]:
        """What optax's stages in it have, and its own arguments do not set."""
        try:
            found = built_with(self.make if self.built else self.make(**self.keywords({})))
        except (Exception, SystemExit):
            return {}  # If it cannot be built, the checks will report that.
        names = {key: name for name, key in (_ALIASES | {"alpha": "decay"}).items()}
        return {
            key: value
            for key, value in found.items()
            if not self.takes(names.get(key, key), wanted=key == "learning_rate")
        }

    def _check_arguments(self) -> None:
        for keyword in self.options:
            names = self.hyperparameters_in(keyword)
            known = keyword in self._parameters or (names and all(map(self.takes, names)))
            # For a transformation that is built already, options say what it was built with.
            if not (known or self._open or (self.built and (names or keyword in self._held))):
                takes = ", ".join(USUAL if self.built else self._parameters) or "none"
                raise InputError(f"{self.name} has no option {keyword!r}; it takes {takes}")
        supplied = {*self.options, *self._keywords.values()}
        for keyword, default in self._parameters.items():
            if default is inspect.Parameter.empty and keyword not in supplied:
                raise InputError(f"{self.name} needs {keyword!r}; give it in options, or by --set")

    def _detected_library(self) -> str:
        torch, optax = sys.modules.get("torch"), self.comes_from("optax")
        if torch and torch.optim.Optimizer in getattr(self.core, "__mro__", ()):
            return "torch"
        # Any other subject takes its parameters first.
        first = next(iter(self._parameters), "lr" if "optax" in sys.modules else "")
        if optax or self.built or first in (*USUAL, *_ALIASES.values()):
            return "optax"
        if torch and not inspect.isclass(self.core):
            # Only its result tells what a factory makes, and torch's refuse any other array.
            usual = USUAL | {"betas": (USUAL["beta1"], USUAL["beta2"])}
            needed = [k for k, v in self._parameters.items() if v is inspect.Parameter.empty]
            keywords = {key: usual[key] for key in needed if key in usual} | self.options
            with suppress(Exception, SystemExit):
                made = self.make([torch.zeros(2, 2, requires_grad=True)], **keywords)
                if isinstance(made, torch.optim.Optimizer):
                    return "torch"
        return "numpy"


def gathered(arguments: dict[str, Any], values: Hyper) -> dict[str, Any]:
    """The arguments with these values set, where `keyword[index]` is an item of a tuple."""
    result = dict(arguments)
    for name, value in values.items():
        keyword, _, index = name.removesuffix("]").partition("[")
        if index:
            items, at = tuple(result.get(keyword) or ()), int(index)
            result[keyword] = (*items[:at], value, *items[at + 1 :])
        else:
            result[keyword] = value
    return result


def parameters(function: Any) -> tuple[dict[str, Any], bool]:
    """Each named parameter with its default, and whether there is `**kwargs` too."""
    try:
        listed = list(inspect.signature(function).parameters.values())
    except ValueError:
        raise InputError(f"{function!r} has no signature; wrap it in a function") from None
    starred = {"*": None} if listed and listed[0].kind.name == "VAR_POSITIONAL" else {}
    named = {p.name: p.default for p in listed if not p.kind.name.startswith("VAR_")}
    return starred | named, any(p.kind.name == "VAR_KEYWORD" for p in listed)


def _inherited(subclass: Any) -> dict[str, Any]:
    """The parameters of the base optimizer that a class passes its `**kwargs` on to, if any."""
    owners = [c for c in getattr(subclass, "__mro__", ())[:-1] if "__init__" in vars(c)]
    for base in owners[1:]:
        found, passes_on = parameters(base.__init__)
        if "lr" in found and not passes_on:
            known = (*USUAL, "betas")
            return {
                k: v for k, v in found.items() if k in known or v is not inspect.Parameter.empty
            }
    return {}

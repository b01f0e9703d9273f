"""The update rules that a subject can be held to. Each module of `families` adds some."""

import pkgutil
from importlib import import_module

from majorant_verify.rules import families
from majorant_verify.rules.rule import REGISTERED, Rule

for _module in pkgutil.iter_modules(families.__path__, f"{families.__name__}."):
    import_module(_module.name)

RULES: dict[str, Rule] = {r.name: r for r in sorted(REGISTERED, key=lambda r: len(r.arguments))}
"""By name, with the simplest first, which is the order in which they are matched."""

"""Small changes to a source file, and a way to import the library with one of them."""

import ast
import copy
import sys
from collections import Counter
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NamedTuple

_OPERATORS = {
    ast.Add: ast.Sub,
    ast.Sub: ast.Add,
    ast.Mult: ast.Div,
    ast.Div: ast.Mult,
    ast.Pow: ast.Mult,
    ast.And: ast.Or,
    ast.Or: ast.And,
    ast.Lt: ast.GtE,
    ast.LtE: ast.Gt,
    ast.Gt: ast.LtE,
    ast.GtE: ast.Lt,
    ast.Eq: ast.NotEq,
    ast.NotEq: ast.Eq,
}
_OPPOSITES = {"max": "min", "maximum": "minimum", "argmax": "argmin", "any": "all"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_DROPPED_CALLS = ("abs", "sqrt")


class Mutant(NamedTuple):
    file: Path
    key: str
    """Its file, its function and the change. Edits elsewhere in the file leave this alone."""
    compiled: bool
    """Whether Numba may compile it, and so has to be kept from its cache."""
    node: int
    new: ast.AST

    def install(self):
        """Have the file imported with this change. It stays as it is on disk."""
        original, tree = SourceFileLoader.get_code, ast.parse(self.file.read_bytes())
        old, new = list(ast.walk(tree))[self.node], self.new

        class Replace(ast.NodeTransformer):
            def visit(self, node):
                return ast.copy_location(new, old) if node is old else self.generic_visit(node)

        code = compile(ast.fix_missing_locations(Replace().visit(tree)), str(self.file), "exec")
        assert "majorant" not in sys.modules
        SourceFileLoader.get_code = lambda loader, name: (
            code if Path(loader.path) == self.file else original(loader, name)
        )


def mutants(file, root):
    source = file.read_text(encoding="utf-8")
    tree, seen = ast.parse(source), Counter()
    numbers = {node: number for number, node in enumerate(ast.walk(tree))}
    for node, parents in _numerical(tree, ()):
        scopes = [p.name for p in parents if isinstance(p, ast.FunctionDef | ast.ClassDef)]
        top = (*parents, node)[1]
        jitted = isinstance(top, ast.FunctionDef) and (
            top.decorator_list
            or any(f"{word}(" in ast.unparse(top) for word in ("callback", "kernel"))
        )
        compiled = "_jit" in source and bool(jitted or not scopes)
        for new in _changes(node):
            change = " → ".join(ast.unparse(part) for part in (node, new))
            key = f"{file.relative_to(root).as_posix()}: {'.'.join(scopes) or 'module'}: {change}"
            seen[key] += 1
            key += f" #{seen[key]}" * (seen[key] > 1)
            yield Mutant(file, key, compiled, numbers[node], new)


def _numerical(node, parents):
    """Every node but for annotations, default arguments, messages and checks of arguments."""
    if isinstance(node, ast.Raise | ast.Assert | ast.JoinedStr | ast.arguments):
        return
    if isinstance(node, ast.Call) and ast.unparse(node.func).startswith(("_checks.", "warnings.")):
        return
    if isinstance(node, ast.keyword) and node.arg == "strict":  # An assertion inside `zip`.
        return
    if parents:
        yield node, parents
    refuses = isinstance(node, ast.If) and isinstance(node.body[-1], ast.Raise)
    for name, value in ast.iter_fields(node):
        if name not in ("annotation", "returns", "decorator_list") and not (
            refuses and name != "orelse"
        ):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from _numerical(child, (*parents, node))


def _changes(node):
    def but(**fields):
        changed = copy.deepcopy(node)
        vars(changed).update(fields)
        return changed

    match node:
        case ast.BinOp() | ast.AugAssign() | ast.BoolOp() if type(node.op) in _OPERATORS:
            yield but(op=_OPERATORS[type(node.op)]())
        case ast.Compare(ops=[first, *rest]) if type(first) in _OPERATORS:
            yield but(ops=[_OPERATORS[type(first)](), *rest])
        case ast.UnaryOp(op=ast.USub() | ast.Not() | ast.Invert()):
            yield node.operand
        case ast.Constant(value=bool(value)):
            yield but(value=not value)
        case ast.Constant(value=int(value) | float(value)) if value + 1 != value:
            yield but(value=value + 1)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            if name in _OPPOSITES:
                changed = but()
                setattr(
                    changed.func, "id" if hasattr(node.func, "id") else "attr", _OPPOSITES[name]
                )
                yield changed
            elif name in _DROPPED_CALLS and len(node.args) == 1:
                yield node.args[0]
    if isinstance(node, ast.AugAssign):
        yield ast.Pass()

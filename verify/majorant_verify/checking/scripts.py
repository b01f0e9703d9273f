"""Writes a finding as a standalone script, which needs only the subject and its own library.

The script ends with an exception for as long as the finding stands.
"""

import ast
import os
import textwrap
from typing import Any, NamedTuple

from majorant_verify.checking.checks.contracts import rival
from majorant_verify.checking.claims import Mismatch
from majorant_verify.checking.definition import Check
from majorant_verify.checking.trial import Trial
from majorant_verify.subjects import addresses
from majorant_verify.subjects.subject import Subject
from majorant_verify.subjects.views import GUARD, placement


class _Dialect(NamedTuple):
    imports: str
    xp: str
    array: str
    param: str = "{}"
    copy: str = "p.copy()"
    view: str = (
        "{xp}.lib.stride_tricks.as_strided(buffer[offset:], x.shape, "
        "[s * x.itemsize for s in strides])"
    )
    build: str = "{opt} = {make}(list({params}), {keywords})"
    step: str = "{opt}.step({grads})"


_DIALECTS = {
    "numpy": _Dialect("import numpy as np", "np", "np.array"),
    "cupy": _Dialect("import cupy as cp", "cp", "cp.array"),
    "torch": _Dialect(
        "import torch",
        "torch",
        "torch.tensor",
        param="{}.requires_grad_()",
        copy="p.detach().clone()",
        view="buffer.as_strided(x.shape, strides, offset)",
        step="for p, g in zip({params}, {grads}):\n    p.grad = g\n{opt}.step()",
    ),
    "optax": _Dialect(
        "import jax, jax.numpy as jnp, optax",
        "jnp",
        "jnp.array",
        build="{opt} = {make}({keywords})\n{opt}_state = {opt}.init({params})",
        step="updates, {opt}_state = {opt}.update({grads}, {opt}_state, {params})\n"
        "{params} = optax.apply_updates({params}, updates)",
    ),
}

# Names that a script uses for itself, and that a subject could well have.
_TAKEN = {"array", "view", "run", "opt", "other", "params", "tensors", "theta", "rates", "copy"}

_FORMATS = """\
def formats(x):
    if isinstance(x, (dict, list, tuple)):
        return [formats(part) for part in (x.values() if isinstance(x, dict) else x)]
    return str(getattr(x, "dtype", "")), str(getattr(x, "device", ""))"""


def script(subject: Subject, check: Check, trial: Trial, mismatch: Mismatch) -> str:
    return _Writer(subject, check, trial, mismatch).text()


def literal(value: Any) -> str | None:
    """Python source for plain data, and None for anything else."""
    try:
        return text if ast.literal_eval(text := repr(value)) == value else None
    except (ValueError, SyntaxError, TypeError):
        return None


class _Writer:
    def __init__(self, subject: Subject, check: Check, trial: Trial, mismatch: Mismatch) -> None:
        self._subject, self._check, self._trial, self._found = subject, check, trial, mismatch
        self._library, self._form = subject.library.name, mismatch.form
        self._dialect = _DIALECTS[self._library]
        self._wide = len(trial.start) > 1
        self._views = self._form == "outside" or any(t[2:] != ("c", "c") for t in trial.tensors)
        self._twinned = check.twin is not None and self._form in ("twin", None)
        self._watched = self._form not in ("outside", "inputs", "dtypes", None)

    def text(self) -> str:
        # Names and messages are the user's, and must not be able to end the comment.
        title = f"{self._subject.name} fails this: {self._check.statement}"
        heading = "# " + "".join(c if c.isprintable() else " " for c in title)
        blocks = [[heading, *self._imports()], self._helpers(), self._body(), self._assertion()]
        return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"

    def _imports(self) -> list[str]:
        half = self._trial.dtype == "bfloat16" and self._library == "numpy"
        needs = {"copy": self._check.disturbance == "pause", "math": self._wide, "ml_dtypes": half}
        modules, lines = [module for module, needed in needs.items() if needed], []
        if self._subject.address is None:
            lines.append("Subject = ...  # It has no importable name: put it here.")
        else:
            module, _, name = self._subject.address.partition(":")
            source = addresses.own_source(module)
            if source and not self._subject.address.startswith("majorant:"):
                root = source.parents[module.count(".") + (source.stem == "__init__")]
                modules.append("sys")
                lines.append(f"sys.path.append({os.path.relpath(root)!r})")
            top = name.partition(".")[0]
            lines.append(f"from {module} import {top}" + (" as Subject" if top in _TAKEN else ""))
        if self._library == "optax" and self._trial.dtype == "float64":
            lines.append('jax.config.update("jax_enable_x64", True)')
        return [", ".join([self._dialect.imports, *modules]), *lines]

    def _helpers(self) -> list[str]:
        xp, dtype = self._dialect.xp, self._trial.dtype
        kind = f"dtype=torch.{dtype}" if self._library == "torch" else f"dtype={dtype!r}"
        if self._subject.library.device:
            kind += f", device={str(self._subject.library.device)!r}"
        lines = ["def array(value, shape):", f"    return {xp}.full(shape, value, {kind})"]
        if self._wide:
            index = f"({xp}.arange(math.prod(shape)) + first) % len(values)"
            lines = [
                "def array(values, shape, first):",
                f"    return {self._dialect.array}(values, {kind})[{index}].reshape(shape)",
            ]
        if self._views:
            lines += [
                "buffers = []",
                "def view(x, size, offset, strides):",
                f"    buffers.append(buffer := {xp}.full((size,), {GUARD}, {kind}))",
                f"    result = {self._dialect.view.format(xp=xp)}",
                "    result[...] = x",
                "    return result",
            ]
        return [*lines, _FORMATS] if self._form == "dtypes" else lines

    def _body(self) -> list[str]:
        trial, disturbance = self._trial, self._check.disturbance
        params = self._arrays(self._row(trial.start), "param")
        lines = [f"params = {params}", self._build("opt", "params", trial)]
        loop = self._pause() if disturbance == "pause" else []
        if disturbance == "rival":
            other = f"others = {params}\n{self._build('other', 'others', rival(trial))}"
            lines.append("if disturbed:\n" + _indented(other))
            grads = f"[-g for g in {self._arrays('values', 'grad')}]"
            loop.append("if disturbed:\n" + _indented(self._step("other", "others", grads)))
        loop += [*self._gradients(), self._step("opt", "params", "grads")]
        if trial.rates is not None:
            lines.insert(0, f"rates = {trial.rates.tolist()}")
            if self._library == "torch":
                loop.insert(0, 'opt.param_groups[0]["lr"] = rates[t % len(rates)]')
        tensor = "k" if self._twinned else self._found.tensor
        watched = f"float(params[{tensor}].reshape(-1)[{self._found.element}].item())"
        if self._watched:
            lines.append(f"theta = [{watched}]")
            loop.append(f"theta.append({watched})")
        if self._form == "inputs":
            lines.append("given = []")
            loop.append(f"given += zip(grads, {self._arrays('values', None)})")
        lines += [f"for t, values in enumerate({self._stream()}):", *map(_indented, loop)]
        if not self._twinned:
            return [f"tensors = {self._tensors(trial)}", *lines]
        head = "def run(tensors, k, disturbed=False):" if disturbance else "def run(tensors, k):"
        return [head, *map(_indented, [*lines, "return theta"] if self._watched else lines)]

    def _pause(self) -> list[str]:
        optax = self._library == "optax"
        saved = f"copy.deepcopy({'opt_state' if optax else 'opt.state_dict()'})"
        copies = f"{self._dialect.param.format(self._dialect.copy)} for p in params"
        if self._views:
            copy = self._dialect.param.format(f"view({self._dialect.copy}, *tensor[-2])")
            copies = f"{copy} for p, tensor in zip(params, tensors)"
        lines = [
            f"saved, params = {saved}, [{copies}]",
            self._build("opt", "params", self._trial),
            "opt_state = saved" if optax else "opt.load_state_dict(copy.deepcopy(saved))",
        ]
        if self._form == "dtypes":
            lines.append("assert formats(opt.state_dict()) == formats(saved), formats(saved)")
        condition = f"if {'disturbed and ' if self._twinned else ''}t == {self._trial.pause}:"
        return [condition, *map(_indented, lines)]

    def _gradients(self) -> list[str]:
        fresh = self._arrays("values", "grad")
        if not (self._trial.reuse and self._subject.library.mutable):
            return [f"grads = {fresh}"]
        overwrite = "for g, new in zip(grads, fresh):\n    g[...] = new"
        return [f"fresh = {fresh}", "grads = grads if t else fresh", overwrite]

    def _assertion(self) -> list[str]:
        found, form, trial = self._found, self._form, self._trial
        t, tolerance, notes = found.step or 0, found.failure.tolerance, found.notes
        lines = []
        if self._twinned:
            assert self._check.twin is not None
            twin, k = self._check.twin(trial), found.tensor
            if len(twin.tensors) < len(trial.tensors):
                k -= sum(not tensor.size for tensor in trial.tensors[:k])
            disturbance = ", disturbed=True" if self._check.disturbance else ""
            at = f"[{t}]" if self._watched else ""
            lines.append(f"got = run({self._tensors(trial)}, {found.tensor}{disturbance}){at}")
            lines.append(f"wanted = run({self._tensors(twin)}, {k}){at}")
        elif form == "move":
            lines.append(f"got, wanted = theta[{t}] - theta[{t - 1}], {notes['move']!r}")
        elif form == "copy":
            k, i = _first_copy(trial, found.column or 0)
            lines.append(f"got, wanted = theta[-1], float(params[{k}].reshape(-1)[{i}].item())")
        elif form in ("H", "rise"):
            lines.append(
                f"H = {notes['push']!r} / (theta[{t - 1}] - theta[{t}])  # η·momentum/step"
            )
        if form == "rise":
            lines.append(f"last_H = {notes['last push']!r} / (theta[{t - 2}] - theta[{t - 1}])")
        close = f"assert abs(got - wanted) <= {tolerance!r}, (got, wanted)"
        inside = trial.elements * (1 + trial.steps)
        last = {
            "move": close,
            "twin": close,
            "copy": close,
            "finite": 'assert all(abs(value) < float("inf") for value in theta), theta',
            "moved": "assert theta[-1] != theta[0], theta",
            "outside": f"assert sum(int((b != {GUARD}).sum()) for b in buffers) <= {inside}",
            "inputs": "assert all((grad == original).all() for grad, original in given), given",
            "H": "assert H > 0, H",
            "rise": f"assert last_H <= H + {tolerance!r}, (last_H, H)",
        }
        if found.failure.exception == "MalformedResult" and not self._twinned:
            return [
                "assert [(p.shape, p.dtype) for p in params] == [(g.shape, g.dtype) for g in grads]"
            ]
        return lines + ([last[form]] if form in last else [])

    def _build(self, opt: str, params: str, trial: Trial) -> str:
        subject = self._subject
        top, dot, rest = (subject.address or ":Subject").partition(":")[2].partition(".")
        make = ("Subject" if top in _TAKEN else top) + dot + rest
        if subject.built:
            return f"{opt} = {make}\n{opt}_state = {opt}.init({params})"
        sources = {key: literal(value) for key, value in subject.keywords(trial.hyper).items()}
        if trial.rates is not None and self._library != "torch":
            rate = "jnp.array(rates)[t % len(rates)]" if self._library == "optax" else None
            sources[subject.rate_keyword] = f"lambda t: {rate or 'rates[(t - 1) % len(rates)]'}"
        keywords = ", ".join(
            f"{key}={source or '...'}"
            if key.isidentifier()
            else f"**{{{key!r}: {source or '...'}}}"
            for key, source in sources.items()
        )
        text = self._dialect.build.format(opt=opt, params=params, make=make, keywords=keywords)
        unknown = None in sources.values()
        return f"{text}  # Fill in the options that are not plain data." if unknown else text

    def _step(self, opt: str, params: str, grads: str) -> str:
        return self._dialect.step.format(opt=opt, params=params, grads=grads)

    def _arrays(self, values: str, role: str | None) -> str:
        names = ["shape", "first"] if self._wide else ["shape"]
        array = f"array({values}, {', '.join(names)})"
        if self._views:
            names += ["param_at", "grad_at"]
            array = f"view({array}, *{role}_at)" if role else array
        array = self._dialect.param.format(array) if role == "param" else array
        return f"[{array} for {', '.join(names)} in tensors]"

    def _tensors(self, trial: Trial) -> str:
        entries = []
        for t in trial.tensors:
            places = [tuple(placement(t.shape, layout)) for layout in (t.param, t.grad)]
            entry = (*t[: 2 if self._wide else 1], *(places if self._views else []))
            entries.append(entry if len(entry) > 1 else t.shape)
        alike = len(entries) > 2 and len(set(entries)) == 1
        return f"{entries[:1]} * {len(entries)}" if alike else str(entries)

    def _row(self, values: Any) -> str:
        return str(values.tolist() if self._wide else float(values[0]))

    def _stream(self) -> str:
        trial, rows = self._trial, [self._row(row) for row in self._trial.gradients]
        head = min(trial.head, len(rows) - 1)
        if len(rows) >= trial.steps:
            return f"[{', '.join(rows[: trial.steps])}]"
        cycle = f"[{', '.join(rows[head:])}] * {trial.steps}"
        if len(rows) == 1:
            return cycle
        return f"([{', '.join(rows[:head])}] + {cycle})[:{trial.steps}]"


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def _first_copy(trial: Trial, column: int) -> tuple[int, int]:
    places = [(k, (column - t.first) % len(trial.start)) for k, t in enumerate(trial.tensors)]
    return next((k, i) for k, i in places if i < trial.tensors[k].size)

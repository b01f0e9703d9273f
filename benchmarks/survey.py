"""Checks the first-order optimizers of torch.optim and optax, and writes reports/survey.md.

Each failure's script is run in a process of its own, and the table says whether it failed there.
"""

import argparse
import inspect
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import optax
import torch

from majorant_verify import check
from majorant_verify.reporting.report import write_atomically

REPORTS = Path(__file__).parents[1] / "reports"

LEFT_OUT = {
    "torch.optim:LBFGS": "needs a closure that evaluates the loss",
    "torch.optim:SparseAdam": "takes sparse gradients only",
    "optax:lbfgs": "needs the loss for its line search",
    "optax:polyak_sgd": "needs the value of the loss",
}
# What the documentation calls each of these. The others are checked with no spec.
SPECS = {name: name for name in ("sgd", "adagrad", "rmsprop", "adam", "adamw", "amsgrad")}
SETTINGS = {
    "torch.optim:Muon": {"refuses": ["non-matrix"]},
    "optax:noisy_sgd": {"options": {"key": 0}},
}
MORE = [
    ("torch.optim:Adam", "amsgrad", {"options": {"amsgrad": True}}),
    ("torch.optim:Adam", "adam", {"options": {"foreach": True}}),
    *(
        (f"torch.optim:{name}", name.lower(), {"options": {"fused": True}})
        for name in ("Adam", "AdamW", "Adagrad", "SGD")
    ),
    ("torch.optim:Adam", "adam", {"dtypes": ["float16"]}),
    ("torch.optim:Adam", "adam", {"dtypes": ["bfloat16"]}),
]


def subjects():
    """Every optimizer class of torch.optim, and every alias that optax exports at its top."""
    classes = [
        f"torch.optim:{name}"
        for name, value in vars(torch.optim).items()
        if inspect.isclass(value) and torch.optim.Optimizer in value.__mro__[1:]
    ]
    aliases = [
        f"optax:{name}"
        for name, value in vars(optax).items()
        if getattr(getattr(value, "func", value), "__module__", "") == optax.adam.__module__
        and inspect.isfunction(getattr(value, "func", value))
    ]
    usual = [
        (address, SPECS.get(address.partition(":")[2].lower()), SETTINGS.get(address, {}))
        for address in sorted(classes) + sorted(aliases)
        if address not in LEFT_OUT
    ]
    return sorted(usual + MORE, key=lambda subject: subject[0].startswith("optax"))


def confirmed(finding):
    """Whether the script ends with the exception that the finding says it will."""
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-I", "-c", finding.source]
        run = subprocess.run(command, cwd=empty, capture_output=True, encoding="utf-8")
    expected = finding.mismatch.failure.exception or "AssertionError"
    return run.returncode == 1 and bool(re.search(rf"^[\w.]*{expected}\b", run.stderr, re.M))


class Scripts:
    """Keeps one script for each bug: the first that fails a library's check in a given way."""

    def __init__(self, folder):
        self.folder, self._names = folder, {}

    def link(self, library, stem, finding):
        failure = finding.mismatch.failure
        bug = library, finding.check, failure.label
        if bug not in self._names:
            self._names[bug] = f"{stem}-{finding.check}.py"
            write_atomically(self.folder / self._names[bug], finding.source)
        words = [f"[{finding.check}]({self.folder.name}/{self._names[bug]})", failure.exception]
        return " ".join(filter(None, [*words, None if confirmed(finding) else "(NOT CONFIRMED)"]))


def monotone(report):
    if report.positive is None:
        [reason] = [result.reason for result in report.results if result.id == "positive"]
        return "not elementwise" if "elementwise" in reason else "not recovered"
    if not report.positive:
        return "not positive"
    return {True: "yes", False: "no", None: "unknown"}[report.monotone]


def row(address, spec, settings, seed, scripts):
    report = check(address, spec, seed=seed, out=False, **settings)
    words = [f"{key}={value}" for key, value in settings.get("options", {}).items()]
    words += settings.get("dtypes", []) + [f"refuses {k}" for k in settings.get("refuses", [])]
    stem = re.sub(r"\W+", "-", " ".join([address, *words]))
    # Several checks may shrink to one counterexample.
    distinct = {}
    for finding in report.failures:
        distinct.setdefault((finding.trial.key, finding.mismatch.failure.label), finding)
    failures = [scripts.link(report.library, stem, finding) for finding in distinct.values()]
    failures += [
        f"{r.id} {r.verdict}" for r in report.results if r.verdict in ("undecided", "skipped")
    ]
    name = f"`{address.replace(':', '.')}`" + (f" ({', '.join(words)})" if words else "")
    found = ", ".join(failures) or "none"
    return f"| {' | '.join([name, spec or '', report.matches or '', monotone(report), found])} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=REPORTS)
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        scripts = Scripts(Path(scratch, "survey"))
        for subject in subjects():
            rows.append(row(*subject, arguments.seed, scripts))
            print(rows[-1], flush=True)
        shutil.rmtree(arguments.out / "survey", ignore_errors=True)
        shutil.copytree(scripts.folder, arguments.out / "survey")
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("torch", "optax", "jax"))
    lines = [
        "# Survey of torch.optim and optax",
        "",
        f"Generated by `nox -s survey` with seed {arguments.seed}, on the CPU: {versions}.",
        "",
        "Each row is one call of `check`, in float64 and float32 unless it says otherwise.",
        "[The checks](../docs/checks.md) explains the findings. Each was repeated by a standalone",
        "script, unless it is marked NOT CONFIRMED. Optimizers that fail a check in the same way",
        "share a link to the first one's script. A finding may be what the library intends.",
        "A preconditioner H_t that is not monotone is a property of the method, and no fault.",
        "Testing is evidence, not proof.",
        "",
        "| optimizer | spec | rule and variant matched | H_t monotone | findings |",
        "| --- | --- | --- | --- | --- |",
        *rows,
        "",
        "Left out:",
        "",
        *(f"- `{name.replace(':', '.')}` {reason}." for name, reason in LEFT_OUT.items()),
    ]
    write_atomically(arguments.out / "survey.md", "\n".join(lines) + "\n")
    sys.exit(any("NOT CONFIRMED" in line for line in rows))


if __name__ == "__main__":
    main()

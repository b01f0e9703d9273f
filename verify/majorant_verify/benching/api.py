"""`bench`.

report = bench("majorant:Adam", "adam", options={"check_finite": False}, device="cuda",
               against=[Peer("torch.optim:Adam", {"fused": True}, name="fused")],
               sizes=["large", "many"])
part = report.parts["large"]
part.subject.timing.median, part["fused"].peak_bytes, part.speedup, part.share(part.subject)
"""

import gc
import math
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from majorant_verify import InputError
from majorant_verify.benching import benchfile, measuring, page
from majorant_verify.benching.codes import Code, Peer, installed_peers
from majorant_verify.benching.devices import DEVICES
from majorant_verify.benching.results import BenchReport, allows_timing
from majorant_verify.benching.timer import TURNS
from majorant_verify.benching.workloads import Sizes, workloads
from majorant_verify.checking.checker import default_folder
from majorant_verify.reporting.folders import BENCH, claimed, write_together, writing
from majorant_verify.reporting.report import versions

FIRST_CHECKS = ("reference", "inputs", "long")
THRESHOLD = 0.1
_FEWEST_TURNS = 3


def bench(subject: Any, spec: str | Callable[..., Any], **settings: Any) -> BenchReport:
    """Check an optimizer at the sizes to be timed, then time its step beside its peers.

    The report has `ok`, `parts` and a readable `str`. The subject, the spec, `options`, `variant`,
    `refuses`, `library` and `seed` are as in `check`.

    Keywords:
        against: a subject, a `Peer`, or a list of them. By default, the installed peers.
        sizes: `small`, `large`, `many`, a description such as `12*768x3072,768`, a list of those,
            or a mapping from names to lists of shapes.
        dtype: float32 by default.
        device: `cpu` or `cuda`. On `cuda`, a subject of neither torch nor optax gets CuPy arrays.
        checks: the ids of the checks that come before the one at the timed sizes.
        turns: how often each code is timed.
        baseline: an earlier `bench.json`, against which a regression fails.
        threshold: the share by which a step may be slower than there.
        out: where the files go; by default under `.majorant`. False: nowhere.
    """
    with _claimed(settings.get("out"), settings.get("baseline")):
        run = Bench(subject, spec, **settings)
        run.run()
    return run.report


class Bench:
    """Making one validates the arguments of `bench`. Nothing is run or written yet."""

    def __init__(
        self,
        subject: Any,
        spec: str | Callable[..., Any],
        *,
        options: Mapping[str, Any] | None = None,
        variant: str | Iterable[str] | None = None,
        refuses: str | Iterable[str] = (),
        library: str | None = None,
        against: Any = None,
        sizes: Sizes | None = None,
        dtype: Any = "float32",
        device: str | None = None,
        checks: str | Iterable[str] = FIRST_CHECKS,
        turns: int = TURNS,
        baseline: str | PathLike[str] | None = None,
        threshold: float = THRESHOLD,
        seed: int | None = None,
        out: str | PathLike[str] | Literal[False] | None = None,
    ) -> None:
        kind = device or ("cuda" if library == "cupy" else "cpu")
        if kind not in DEVICES:
            raise InputError(
                f"device must be cpu or cuda, got {device!r}; CUDA_VISIBLE_DEVICES chooses a GPU"
            )
        if spec is None:
            raise InputError("bench needs a spec, to check what it times")
        if not isinstance(turns, int) or turns < _FEWEST_TURNS:
            raise InputError(
                f"turns must be a whole number of at least {_FEWEST_TURNS}, got {turns!r}"
            )
        if not 0 <= threshold < math.inf:
            raise InputError(f"threshold must be a share of at least 0, got {threshold!r}")
        # Otherwise JAX takes three quarters of the GPU from the other codes.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self._loads, self._turns, self._threshold = workloads(sizes, kind), turns, threshold
        self._ids = [checks] if isinstance(checks, str) else list(checks)

        own = Peer(subject, options or {}, library, variant)
        common: dict[str, Any] = {"dtypes": [dtype], "refuses": refuses}
        draft = Code(own, spec, kind, seed=seed, checks=self._ids or None, **common)
        folder = None if out is False else _usual_folder(draft) if out is None else Path(out)
        seed = draft.checker.report.seed

        def code(peer: Peer, like: Code | None, out: Path | None) -> Code:
            return Code(peer, spec, kind, like, out, seed=seed, **common)

        self._subject = first = code(own, None, folder)
        self._code = code
        self._named, self._finds_peers = [first], against is None
        for peer in _peers(against):
            self._named.append(made := code(peer, first, folder))
            while made.name in [other.name for other in self._named[:-1]]:
                made.name += ", again"
        facts = first.name, str(first.spec), first.setting.dtypes[0], kind, first.device.name()
        self.report = BenchReport(*facts, seed, first.values, folder)
        for other in self._named[1:]:
            if differences := self._differences(other):
                self.report.remarks.append(f"{other.name} is timed with {differences}.")
        self._refuse_what_cannot_fit()
        self._plots: dict[str, list[page.Plot]] = {}
        self._baseline, self._earlier = baseline, {}
        if baseline is not None:
            self._earlier = benchfile.baseline(Path(baseline), self.report, self._loads)

    def run(self, show: Callable[[str], object] = lambda _: None) -> None:
        """Each part is saved, then shown, so that a crash or an interrupt loses none."""
        codes = list(self._named)
        with _claimed(self.report.folder, self._baseline), ExitStack() as stack:
            self._save(codes)
            if all(self._passes(code, show) for code in codes):
                codes += self._working_peers() if self._finds_peers else []
                for code in codes:
                    stack.enter_context(code.running())
                self._time(codes, show)
            self.report.complete = True
            self._save(codes)

    def _passes(self, code: Code, show: Callable[[str], object]) -> bool:
        subject, checker = code is self._subject, code.checker
        self.report.checks[code.name] = checker.report
        with code.running():
            for check in code.checks(self._ids if subject else (), self._loads, subject):
                [result] = checker.run([check], write_report=False)
                self._save(self._named)
                if not allows_timing(result):
                    self.report.remarks += checker.report.remarks()
                    break
        _release([code])
        show(self.report.checked(code.name))
        return allows_timing(result)

    def _working_peers(self) -> list[Code]:
        codes = []
        for peer in installed_peers(self._subject):
            try:
                code = self._code(peer, self._subject, None)
            except InputError as error:
                self.report.remarks.append(f"Left out {peer.target}: {error}.")
                continue
            if reason := self._objection(code):
                self.report.remarks.append(f"Left out {code.name}: {reason}.")
            else:
                codes.append(code)
            _release([code])
        if not codes:
            self.report.remarks.append("No installed peer fits; name one with --against.")
        return codes

    def _differences(self, peer: Code) -> str:
        ours = self._subject.values
        return ", ".join(f"{k}={v:g}" for k, v in peer.values.items() if v != ours.get(k, v))

    def _objection(self, peer: Code) -> str | None:
        """Nobody asked for this peer, so its faults are neither shrunk nor failures."""
        if differences := self._differences(peer):
            return f"it would have {differences}"
        [check] = peer.checks((), self._loads, thorough=False)
        with peer.running():
            result, found = peer.checker.search(check)
        if found:
            return f"it fails {result.reason}"
        return None if result.passed else result.reason

    def _time(self, codes: list[Code], show: Callable[[str], object]) -> None:
        report = self.report
        for load in self._loads:
            _release(codes)
            try:
                part = measuring.measured(codes, load, report.seed, self._turns)
            except (Exception, SystemExit) as error:  # The other sizes are still worth having.
                report.errors.append(f"{load.name} was not timed: {type(error).__name__}: {error}")
                self._save(codes)
                continue
            part = replace(part, earlier=self._earlier.get(load.name), threshold=self._threshold)
            self._plots[load.name] = page.plots(part) if report.folder else []
            report.parts[load.name] = part
            self._save(codes)
            show(str(part))
        _release(codes)

    def _refuse_what_cannot_fit(self) -> None:
        """A GPU refuses an allocation, but Linux would grant it and later kill the process."""
        if self.report.device == "cpu" and hasattr(os, "sysconf"):
            memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
            load = max(self._loads, key=lambda load: load.elements)
            # Parameters, gradients, state and temporary arrays, for each code.
            arrays = 6 * max(5 if self._finds_peers else len(self._named), 2)
            if (needed := arrays * load.elements * np.dtype(self.report.dtype).itemsize) > memory:
                raise InputError(
                    f"the size {load.name} needs about {needed / 1e9:,.0f} GB for all the codes, "
                    f"and this machine has {memory / 1e9:,.0f}"
                )

    def _save(self, codes: list[Code]) -> None:
        report = self.report
        packages = [name for code in codes for name in code.subject.library.packages]
        report.versions = versions(("majorant", "numpy", *packages))
        if folder := report.folder:
            html = page.page(report, self._plots)
            with writing(folder):
                write_together(folder, {"bench.html": html, "bench.json": benchfile.text(report)})


def _claimed(out: Any, baseline: Any) -> AbstractContextManager[object]:
    return claimed(Path(out), BENCH, [baseline] if baseline else []) if out else nullcontext()


def _peers(against: Any) -> list[Peer]:
    # An optax transformation is a tuple too, of another type.
    listed = [] if against is None else against if type(against) in (list, tuple) else [against]
    return [peer if isinstance(peer, Peer) else Peer(peer) for peer in listed]


def _usual_folder(code: Code) -> Path:
    folder = default_folder(code.setting)
    return folder.with_name(f"bench-{folder.name}")


def _release(codes: list[Code]) -> None:
    if codes[0].device.kind == "cuda":
        gc.collect()  # torch's optimizers hold their tensors in cycles.
        for code in codes:
            code.device.release()

"""The codes that are timed: the subject, and the peers that are named or installed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from majorant_verify.benching.devices import device_of
from majorant_verify.benching.workloads import Workload
from majorant_verify.checking.api import prepared
from majorant_verify.checking.catalogue import CHECKS
from majorant_verify.checking.checks import timed
from majorant_verify.checking.definition import Check
from majorant_verify.checking.scripts import literal
from majorant_verify.checking.trial import contiguous
from majorant_verify.rules import RULES
from majorant_verify.rules.hyperparameters import Hyper
from majorant_verify.rules.recurrences import Reference
from majorant_verify.subjects.subject import Subject
from majorant_verify.tolerance import Rounded

# Values at which every term of a rule shows in a few steps.
_TELLING = {"lr": 0.1, "beta2": 0.5, "eps": 0.01, "weight_decay": 0.1}


@dataclass(frozen=True)
class Peer:
    """An optimizer with what `check` would need to know of it, and the name of its rows."""

    target: Any
    options: Mapping[str, Any] = field(default_factory=dict)
    library: str | None = None
    variant: str | Iterable[str] | None = None
    name: str | None = None


class Code:
    """A peer that is ready to run. `like` is the subject, whose hyperparameters it takes."""

    def __init__(
        self,
        peer: Peer,
        spec: Any,
        kind: str,
        like: "Code | None" = None,
        out: Path | None = None,
        **settings: Any,
    ) -> None:
        library = peer.library or Subject(peer.target, peer.options).library.name
        if kind == "cuda" and library == "numpy" and not peer.library:
            library = "cupy"
        self.checker, _ = prepared(
            peer.target,
            spec,
            variant=peer.variant,
            options=peer.options,
            library=library,
            device=kind if library == "torch" else None,
            timeout=None,  # What is checked is what will be timed, in this process.
            out=out or False,
            **settings,
        )
        self.setting = self.checker.setting
        assert self.setting.spec is not None
        self.subject, self.spec = self.setting.subject, self.setting.spec
        self.device = device_of(self.subject.library, kind)
        options = ", ".join(f"{k}={literal(v) or '…'}" for k, v in self.subject.options.items())
        self.name = peer.name or self.subject.name + (f"({options})" if options else "")
        usual = self.spec.centres(self.subject) | self.spec.values(self.subject, {"momentum": 0.9})
        usual |= like.values if like else {}
        self.hyper: Hyper = {name: usual[name] for name in self.spec.drawn(self.subject)}
        self.values: Hyper = self.spec.values(self.subject, self.hyper) | self.hyper
        """Every hyperparameter that it is timed with, be it passed or fixed."""

    @property
    def passes(self) -> int | None:
        """The reads and writes of an element that a step needs: g, then θ and the state twice."""
        if not self.spec.definition.in_bulk:
            return None
        zero = Rounded.of([0.0], False)
        reference = Reference(self.spec.definition, self.values, zero, self.spec.variant)
        reference.step(zero, zero, zero)
        return 3 + 2 * (len(reference.state.arrays) - (self.values.get("momentum") == 0))

    def checks(self, ids: Iterable[str], loads: list[Workload], thorough: bool) -> list[Check]:
        """Those with these ids, then the one at the sizes to be timed."""
        telling = self.hyper | {k: v for k, v in _TELLING.items() if k in self.hyper}
        twice = thorough and not self.subject.library.compiles
        sized = timed.at_sizes([load.shapes for load in loads], [self.hyper, telling][: 1 + twice])
        return [*(_on_contiguous_tensors(CHECKS[id]) for id in ids), sized]

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.device.current(), self.setting.running(self.setting.dtypes[0]):
            yield


def torch_paths(name: str) -> dict[str, Peer]:
    rule = RULES[name]
    return {
        path: Peer(f"torch.optim:{rule.classes['torch']}", {**rule.torch_options, path: True})
        for path in (rule.torch_paths if "torch" in rule.classes else ())
    }


def installed_peers(subject: Code) -> Iterator[Peer]:
    """The fast paths of the libraries that are here, but for the subject itself."""
    classes = subject.spec.definition.classes
    peers = list(torch_paths(subject.spec.rule).values()) if classes else []
    if "optax" in classes:
        peers.append(Peer(f"optax:{classes['optax']}"))
    if "majorant" in classes and not subject.subject.comes_from("majorant"):
        peers.append(Peer(f"majorant:{classes['majorant']}", {"check_finite": False}))
    for peer in peers:
        same = (peer.target, peer.options) == (subject.subject.address, subject.subject.options)
        if not same and find_spec(peer.target.partition(":")[0].partition(".")[0]):
            yield peer


def _on_contiguous_tensors(check: Check) -> Check:
    """Only those are timed, so a fault on other layouts does not stand in the way."""
    return replace(check, draw=lambda *arguments: contiguous(check.draw(*arguments)))

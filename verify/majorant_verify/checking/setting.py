"""A subject with everything that it is to be checked against."""

import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from majorant_verify import InputError
from majorant_verify.checking import probes
from majorant_verify.checking.draws import Draws
from majorant_verify.checking.specs import Spec
from majorant_verify.checking.trial import DEFAULT_DTYPES, DTYPES, KINDS, make_known
from majorant_verify.subjects.subject import Subject

LARGE = 2**31 + 2**10 + 1


@dataclass
class Setting:
    subject: Subject
    spec: Spec | None = None
    dtypes: tuple[str, ...] = DEFAULT_DTYPES
    """The widest comes first."""
    refuses: tuple[str, ...] = ()
    large: int = 0
    schedules: bool = False

    def draws(self, seed: int, name: str, index: int, dtype: str, spec: Spec | None) -> Draws:
        subject = self.subject
        # These three mean the same to every method that has them.
        common = [n for n in ("lr", "momentum", "weight_decay") if subject.takes(n, n == "lr")]
        names = spec.drawn(subject) if spec else [n for n in common if n not in subject.fixed]
        key = [seed, zlib.crc32(f"{name} {dtype}".encode()), index]
        centres = spec.centres(subject) if spec else {}
        whole = spec is not None and not spec.is_elementwise(subject)
        return Draws(key, dtype, names, centres, spec is not None, subject.library.compiles, whole)

    @contextmanager
    def running(self, dtype: str) -> Iterator[None]:
        """A subject's warnings are not findings, whatever the caller's filters make of them."""
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            with self.subject.library.precision(np.dtype(dtype)):
                yield

    @cached_property
    def repeatable(self) -> bool:
        return self._probe(probes.is_repeatable)

    @cached_property
    def elementwise(self) -> bool:
        if self.spec:
            return self.spec.is_elementwise(self.subject)
        return self._probe(probes.is_elementwise)

    @cached_property
    def match(self) -> Spec | None:
        def draws(spec: Spec, index: int) -> Draws:
            return self.draws(0, "match", index, self.dtypes[0], spec)

        with self.running(self.dtypes[0]):
            return probes.matching_spec(self.subject, draws, self.spec.rule if self.spec else None)

    @cached_property
    def rule(self) -> Spec | None:
        """The known rule that it is seen to follow, in a long run too. A spec is only a claim."""
        if self.match is None:
            return None
        draws = self.draws(0, "lasting", 0, self.dtypes[0], self.match)
        with self.running(self.dtypes[0]):
            return self.match if probes.goes_on_following(self.subject, self.match, draws) else None

    @cached_property
    def direction(self) -> Spec | None:
        """The rule whose d_t it is seen to step along."""
        return self.rule or (Spec("sgd") if self._probe(probes.steps_along_the_gradient) else None)

    def _probe(self, probe: Callable[[Subject, Draws], bool]) -> bool:
        with self.running(self.dtypes[0]):
            return probe(self.subject, self.draws(0, "probe", 0, self.dtypes[0], None))


def dtype_names(dtypes: Any) -> tuple[str, ...]:
    """Takes names, or the dtypes of any of the libraries."""
    several = isinstance(dtypes, Iterable) and not isinstance(dtypes, str)
    given = dtypes if several else [dtypes]
    names = {getattr(d, "__name__", str(d)).removeprefix("torch.") for d in given}
    if not names or names - set(DTYPES):
        raise InputError(f"dtypes must be some of {', '.join(DTYPES)}; got {sorted(names)}")
    make_known(names)
    return tuple(name for name in DTYPES if name in names)


def kind_names(refuses: str | Iterable[str]) -> tuple[str, ...]:
    names = {refuses} if isinstance(refuses, str) else set(refuses)
    if unknown := names - set(KINDS):
        raise InputError(f"refuses must be some of {', '.join(KINDS)}; got {unknown.pop()!r}")
    return tuple(name for name in KINDS if name in names)

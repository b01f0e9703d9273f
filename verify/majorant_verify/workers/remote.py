"""Calls functions on a copy of the caller's object, in a worker that stays for later callers."""

import atexit
import os
import secrets
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Concatenate

from majorant_verify.workers import shipping
from majorant_verify.workers.worker import Lost, Worker

_SHORTEST_TIMEOUT = 10


class _Kept(Worker):
    circumstances: dict[str, object]
    guests: list[str]
    """The objects that its process has held, the latest last."""

    def admit(self, guest: str) -> None:
        if self.alive and self.guests[-1] == guest:
            return
        now = shipping.circumstances()
        if not self.alive or any(now.get(k, v) != v for k, v in self.circumstances.items()):
            self.stop()
            self.circumstances, self.guests = {}, []
        self.circumstances |= now
        self.guests.append(guest)


_idle: list[_Kept] = []
_inherited: list[_Kept] = []


class Remote[Held]:
    """`build` makes in the worker what `local` is here. With no timeout, `local` is used."""

    def __init__(self, local: Held, build: Callable[[], Held], timeout: float | None) -> None:
        self.local, self._build, self._timeout = local, build, timeout
        self._name, self._parcel = secrets.token_hex(8), b""
        self.log = bytearray()
        self.warning = ""

    def call[**P, R](
        self, function: Callable[Concatenate[Held, P], R], *arguments: P.args, **keywords: P.kwargs
    ) -> R:
        """`function(held, ...)`, or `Lost`."""
        try:
            if self._timeout is not None:
                self._parcel = self._parcel or shipping.packed(self._build)
                job = partial(_on_held, self._name, self._parcel, function, *arguments, **keywords)
                result: R = self._in_worker(job, self._timeout)
                return result
        except shipping.Unshippable as reason:
            self._timeout = None
            self.warning = f"It ran in this process, with no guard against a crash: {reason}."
        return function(self.local, *arguments, **keywords)

    def dismiss(self) -> None:
        """Stop the worker that has it, and so free the GPU."""
        for worker in list(_idle):
            if worker.guests[-1] == self._name:
                _idle.remove(worker)
                worker.stop()

    def _in_worker(self, job: Callable[[], Any], timeout: float, again: bool = False) -> Any:
        try:
            worker = _idle.pop()
        except IndexError:
            worker = _Kept()
        try:
            worker.admit(self._name)
            return worker.call(job, timeout, self.log)
        except Lost as lost:
            if lost.hung:  # The run has failed by now, and may hang in every check.
                self._timeout = min(timeout, max(timeout / 10, _SHORTEST_TIMEOUT))
            # An earlier guest may have spoilt the process.
            if lost.hung or again or not (lost.killed or set(worker.guests) != {self._name}):
                raise
            return self._in_worker(job, timeout, again=True)
        finally:
            if worker.alive:
                _idle.append(worker)


def _on_held(name: str, parcel: bytes, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return function(_held(name, parcel), *arguments, **keywords)


@lru_cache(maxsize=1)
def _held(name: str, parcel: bytes) -> Any:
    """The name keeps a later caller with the same parcel from finding it used."""
    return shipping.built(parcel)


@atexit.register
def _stop_all() -> None:
    while _idle:
        _idle.pop().stop()


def _disown() -> None:
    """A forked child must neither use its parent's workers nor collect them, which would warn."""
    _inherited.extend(_idle)
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)

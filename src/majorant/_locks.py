"""Locks that `fork` waits for, so that no child inherits one held, or its data half written."""

import os
import threading
import weakref
from typing import Any

from numba.core.compiler_lock import global_compiler_lock

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held: list[Any] = []


def fork_safe_lock() -> "threading.RLock":
    lock = threading.RLock()
    with _registry_lock:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    _registry_lock.acquire()
    _held.append(_registry_lock)
    # The compiler's lock comes last, because a step may compile while it holds its own.
    locks: list[Any] = [*_locks, global_compiler_lock]
    for lock in locks:
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        lock = _held.pop()
        lock.release()
        if lock is _registry_lock:
            return


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )

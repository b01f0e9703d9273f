"""Locks that `fork` waits for, so that no child inherits one held, or its data half written."""

import os
import threading
import weakref
from contextlib import ExitStack

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

_locks: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_registry_lock = threading.RLock()
_held: list[ExitStack] = []


def fork_safe_lock() -> "threading.RLock":
    """Never run a user's code while holding it: that code may be waiting for the fork."""
    lock = threading.RLock()
    with _registry_lock:
        _locks.add(lock)
    return lock


def _acquire_all() -> None:
    held = ExitStack()
    held.enter_context(_registry_lock)
    _held.append(held)
    for lock in list(_locks):
        held.enter_context(lock)
    # The compiler's locks come last, because a step may compile while it holds its own.
    held.enter_context(global_compiler_lock)
    held.enter_context(ffi.lib._lock)


def _release_all() -> None:
    _held.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all
    )

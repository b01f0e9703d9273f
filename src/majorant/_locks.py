"""Locks that `fork` waits for, so that no child inherits one held, or its data half written."""

import os
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, cast

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

# Not a WeakSet: that forgets a lock in Python code, which would swallow an interrupt.
_locks: "set[weakref.ref[threading.RLock]]" = set()
_registry_lock = threading.RLock()
_held: list[ExitStack] = []


def fork_safe_lock() -> "threading.RLock":
    """Never run a user's code while holding it: that code may be waiting for the fork."""
    lock = threading.RLock()
    with _registry_lock:
        _locks.add(weakref.ref(lock, _locks.discard))
    return lock


def locked[Method: Callable[..., Any]](method: Method) -> Method:
    """Run a method inside `self._lock`. In Python 3.14, Ctrl-C can make `with` keep a lock."""

    @wraps(method)
    def inside(self: Any, *arguments: Any) -> Any:
        try:
            self._lock.acquire()
            return method(self, *arguments)
        finally:
            try:
                self._lock.release()
            except RuntimeError as error:
                # Unless it comes from a handler, it only says that the wait was interrupted.
                if error.__traceback__ and error.__traceback__.tb_next:
                    raise

    return cast(Method, inside)


def _acquire_all() -> None:
    held = ExitStack()
    held.enter_context(_registry_lock)
    _held.append(held)
    for reference in list(_locks):
        if (lock := reference()) is not None:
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

"""Two ways to make changes that Ctrl-C, or any other signal's handler, sees whole or not at all.

Python runs a handler in the main thread, between two bytecodes. Masking the signal would not do,
since any other thread can then take it and have the handler run all the same.
"""

import _signal  # type: ignore[import-not-found]  # `signal` spends a microsecond a call on enums.
import ctypes
import os
from collections import deque
from collections.abc import Callable, Iterable
from itertools import compress, repeat
from operator import call
from threading import current_thread, main_thread
from types import FrameType
from typing import Any

_exhaust = deque[object](maxlen=0).extend

_SIGNALS = sorted(_signal.valid_signals())

# `signal` also resets what others have set underneath Python: a chained C handler, or SA_RESTART.
_sigaction = ctypes.PyDLL(None).sigaction if os.name == "posix" else lambda *_: 0
_Disposition = ctypes.c_uint64 * 32


def at_once(calls: Iterable[Callable[[], object]]) -> None:
    """Make the calls with no bytecode between them, which is free. None may be Python code."""
    _exhaust(map(call, calls))


def uninterrupted(action: Callable[..., None], *arguments: Any) -> None:
    """Run any code, and then the handlers of the signals that came. It takes microseconds."""
    if current_thread() is not main_thread():
        return action(*arguments)
    numbers = list(compress(_SIGNALS, map(callable, map(_signal.getsignal, _SIGNALS))))
    dispositions = {number: _Disposition() for number in numbers}
    handlers: dict[int, Any] = {}
    arrived: dict[int, FrameType | None] = {}
    holding = True

    def stand_in(number: int, frame: FrameType | None) -> None:
        if holding:
            arrived[number] = frame
        else:  # A burst of signals cut both tries of `put_back` short.
            handlers[number](number, frame)

    def put_back() -> None:
        for number, handler in handlers.items():
            if _signal.getsignal(number) in (stand_in, handler):
                _signal.signal(number, handler)
                _sigaction(number, dispositions[number], None)

    for number, disposition in dispositions.items():
        _sigaction(number, None, disposition)
    try:
        # One call, so that no handler is replaced without being noted.
        handlers.update(zip(numbers, map(_signal.signal, numbers, repeat(stand_in)), strict=True))
        return action(*arguments)
    finally:
        try:
            put_back()
        except BaseException:  # A handler that is back has raised, and others may not be.
            put_back()
            raise
        finally:
            holding = False
            if arrived:
                _deliver(arrived, handlers)


def _deliver(arrived: dict[int, FrameType | None], handlers: dict[int, Any]) -> None:
    """In the order of arrival, and every one although an earlier one raises."""
    number = next(iter(arrived))
    try:
        handlers[number](number, arrived.pop(number))
    finally:
        if arrived:
            _deliver(arrived, handlers)

"""Threads that share one compiled task, with a hand-over of about a microsecond.

Numba's own threading layers abort the process in a forked child (OpenMP) or when two Python
threads enter them (workqueue), and a pool of Python threads takes longer to wake than a step of
100,000 elements lasts. So each worker watches a mailbox from compiled code, and goes to sleep
after a short idle time.

The caller never depends on a worker. It takes back any part that no worker has started, and does
the whole task alone while another thread is using the team.

A task has `TASK_SIGNATURE`: (table, rows, numbers, start, stop, out). It handles the items from
`start` to `stop`, and writes two float64 results to `out`.
"""

import os
import threading
from contextlib import suppress
from queue import SimpleQueue
from time import perf_counter

import numpy as np
from numba.core import config
from numba.np.numpy_support import carray

from majorant._checks import Array
from majorant._interrupts import uninterrupted
from majorant._intrinsics import atomic_read, call_task, stack_words, swap_if, yield_processor
from majorant._jit import inlined, kernel

THREADS: int = vars(config)["NUMBA_NUM_THREADS"]

# A mailbox is a row of the board, padded so that no two share a cache line. Row 0 is the
# caller's, and its state says whether the team is in use.
_STATE, _TASK, _TABLE, _ROWS, _NUMBERS, _START, _STOP, _OUT = range(8)
_MAILBOX_WORDS = 32
_EMPTY, _POSTED, _TAKEN = range(3)

_IDLE_YIELDS = 400
# Waking a sleeper pays only for a long task, or when tasks follow each other closely.
_LONG_TASK_GRAINS = 16
_CLOSE_SECONDS = 200e-6


class Team:
    _finished: float

    def __init__(self) -> None:
        self.board = np.empty((THREADS, _MAILBOX_WORDS), np.int64)
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_afresh)

    def run(
        self, task: int, table: Array, numbers: Array, start: int, stop: int, grain: int
    ) -> tuple[float, float]:
        """Run `task` on a range of items, in parts of at least `grain`.

        Returns the largest of the parts' first results, and the sum of their second ones.
        """
        if (size := stop - start) < 2 * grain:
            return share(self.board, task, table, numbers, start, stop, 1)
        self.gather(size, grain)
        results = share(self.board, task, table, numbers, start, stop, parts_of(size, grain))
        self.dismiss()
        return results

    def gather(self, size: int, grain: int) -> None:
        """Before `share`: wake the workers, if that pays."""
        if size >= _LONG_TASK_GRAINS * grain or perf_counter() - self._finished < _CLOSE_SECONDS:
            for seat in range(1, parts_of(size, grain)):
                if not self._awake[seat]:
                    self._wake(seat)

    def dismiss(self) -> None:
        """After `share`."""
        self._finished = perf_counter()

    def _start_afresh(self) -> None:
        self.board[...] = _EMPTY
        self._awake = [False] * THREADS
        # Ctrl-C can leave a semaphore locked, since that is Python code. This queue is not.
        self._alarms: dict[int, SimpleQueue[bool]] = {}
        self._finished = 0.0

    def _wake(self, seat: int) -> None:
        if seat not in self._alarms:
            uninterrupted(self._hire, seat)
        self._awake[seat] = True
        self._alarms[seat].put(True)

    def _hire(self, seat: int) -> None:
        alarm: SimpleQueue[bool] = SimpleQueue()
        if self._alarms.setdefault(seat, alarm) is alarm:
            _serve(self.board[seat], 0)  # Compile here, so that no daemon thread has to.
            with suppress(RuntimeError):  # No more threads are allowed: the caller does the work.
                threading.Thread(None, self._work, "majorant", (seat,), daemon=True).start()

    def _work(self, seat: int) -> None:
        mailbox = self.board[seat]
        while self._alarms[seat].get():
            _serve(mailbox, _IDLE_YIELDS)
            # This thread may have got the GIL back only because the next task has just begun.
            while mailbox[_STATE] == _POSTED:
                _serve(mailbox, _IDLE_YIELDS)
            self._awake[seat] = False


def parts_of(size: int, grain: int) -> int:
    return max(min(THREADS, size // grain), 1)


@inlined
def _perform(mailbox: Array) -> None:
    out = np.int64(mailbox.ctypes.data) + _OUT * mailbox.itemsize
    table, rows, numbers = mailbox[_TABLE], mailbox[_ROWS], mailbox[_NUMBERS]
    call_task((mailbox[_TASK], table, rows, numbers, mailbox[_START], mailbox[_STOP], out))


@inlined
def _change(mailbox: Array, old: int, new: int) -> bool:
    state = np.int64(mailbox.ctypes.data)
    return bool(atomic_read((state,)) == old and swap_if((state, old, new)))


@inlined
def _take_if_posted(mailbox: Array) -> bool:
    taken = _change(mailbox, _POSTED, _TAKEN)
    if taken:
        _perform(mailbox)
        _change(mailbox, _TAKEN, _EMPTY)
    return taken


@kernel
def _serve(mailbox: Array, idle_yields: int) -> None:
    idle = 0
    while idle < idle_yields:
        idle = 0 if _take_if_posted(mailbox) else idle + 1
        yield_processor()


@kernel
def share(
    board: Array, task: int, table: Array, numbers: Array, start: int, stop: int, parts: int
) -> tuple[float, float]:
    if parts == 1 or not _change(board[0], _EMPTY, _TAKEN):
        board, parts = carray(stack_words((_MAILBOX_WORDS,)), (1, _MAILBOX_WORDS), np.int64), 1
        board[0, _STATE] = _TAKEN
    for seat in range(parts):
        mailbox = board[seat]
        mailbox[_TASK], mailbox[_NUMBERS] = task, numbers.ctypes.data
        mailbox[_TABLE], mailbox[_ROWS] = table.ctypes.data, len(table)
        mailbox[_START] = start + (stop - start) * seat // parts
        mailbox[_STOP] = start + (stop - start) * (seat + 1) // parts
        if seat:
            _change(mailbox, _EMPTY, _POSTED)
    _perform(board[0])
    for seat in range(1, parts):
        _take_if_posted(board[seat])
    largest = total = 0.0
    for seat in range(parts):
        while seat and atomic_read((np.int64(board[seat].ctypes.data),)) != _EMPTY:
            yield_processor()
        out = board[seat, _OUT : _OUT + 2].view(np.float64)
        largest, total = max(largest, out[0]), total + out[1]
    _change(board[0], _TAKEN, _EMPTY)
    return largest, total


TEAM = Team()

"""The inside of a worker. It takes jobs on standard input and answers on standard output."""

import ctypes
import os
import pickle
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from majorant_verify.workers import journal

ANSWER = b"the answer follows\n"
_SET_PARENT_DEATH_SIGNAL = 1


def serve() -> None:
    # What the code under test reads is empty, and what it prints goes to the log.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform == "linux":  # The thread below cannot end C code that holds the GIL.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The GPU is shared.
    journal.current = journal.Journal(Path(sys.argv[1]).open("r+b", buffering=0))  # noqa: SIM115
    sys.meta_path.insert(0, journal.current)
    del sys.argv[1:]
    jobs = SimpleQueue[tuple[list[str], Path, bytes]]()

    def listen() -> None:
        with suppress(EOFError):
            while True:
                jobs.put(pickle.load(requests))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        sys.path[:], folder, job = jobs.get()
        os.chdir(folder)
        journal.current.clear()
        answers.write(ANSWER + pickle.dumps(_answer(job)))
        answers.flush()


def _answer(job: bytes) -> bytes:
    try:
        return pickle.dumps((pickle.loads(job)(), None))
    except BaseException as error:
        error.add_note(trace := f"In a worker:\n{traceback.format_exc()}")
        with suppress(Exception):  # Not every exception survives pickling.
            pickle.loads(answer := pickle.dumps((None, error)))
            return answer
        return pickle.dumps((None, RuntimeError(trace)))

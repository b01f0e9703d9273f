from contextlib import contextmanager

import cupy


@contextmanager
def errstate(*, linalg):
    before, cupy.settings.linalg = cupy.settings.linalg, linalg
    try:
        yield
    finally:
        cupy.settings.linalg = before

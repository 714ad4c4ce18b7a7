"""Keeps the garbage collector out of a process's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def importing() -> Iterator[None]:
    """What imports make lives for ever, so searching it for cycles, now or at exit, is wasted."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()

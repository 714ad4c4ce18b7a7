"""Ties a process to its parent and its descendants, where the system allows it (Linux)."""

import ctypes
import signal
import sys
from functools import cache

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """A descendant whose parent dies becomes a child of this process, so none can slip away."""
    _prctl(PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent(wanted: bool = True) -> None:
    _prctl(PR_SET_PDEATHSIG, signal.SIGKILL if wanted else 0)


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        _libc().prctl(option, ctypes.c_ulong(value), 0, 0, 0)

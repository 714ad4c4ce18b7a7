"""Runs an item in a process of its own, forked from a slot that never runs a handler itself.

The slot forks, and not the zygote, so that slots fork side by side and the worker is not woken.
"""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn

from fairlane_worker.child.lineage import die_with_parent
from fairlane_worker.child.wire import LEAVE_SECONDS, SPAN, Outcome


def run_in_fork(
    run: Callable[[], object], leave: Callable[[], None] | None, journal: BinaryIO
) -> int:
    """`run` journals one outcome, or else its death is journalled. Return the bytes added."""
    before = journal.seek(0, os.SEEK_END)
    reseed()
    if not (pid := os.fork()):
        _live(run, leave)
    status = 0
    # A handler's module may have told the system to keep no statuses.
    with suppress(ChildProcessError):
        _, status = os.waitpid(pid, 0)
    added = os.pread(journal.fileno(), journal.seek(0, os.SEEK_END) - before, before)
    *lines, half_written = added.split(b"\n")
    if half_written:
        journal.truncate(journal.seek(-len(half_written), os.SEEK_END))
    if all(line.startswith(SPAN) for line in lines):
        journal.write(Outcome.died(os.waitstatus_to_exitcode(status)).line)
        journal.flush()
    return len(added)


def reseed() -> None:
    """Python reseeds its own generator in a fork. NumPy would give every fork the same numbers."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def _live(run: Callable[[], object], leave: Callable[[], None] | None) -> NoReturn:
    try:
        die_with_parent()
        run()
        flush_output()
        if leave:
            # The outcome is in, so a hang from here on would be blamed on the next item.
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(LEAVE_SECONDS)
            leave()
            flush_output()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)

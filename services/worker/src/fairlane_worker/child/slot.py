"""A slot's life: take a job, write each item's outcome to the journal, answer."""

import os
import select
import socket
import sys
from collections.abc import Mapping
from typing import BinaryIO

from fairlane_worker.child.fresh import flush_output, reseed
from fairlane_worker.child.handler import Handler
from fairlane_worker.child.job_run import JobRun, Spans
from fairlane_worker.child.wire import DONE, MAKE_WAY, REPLACE_ME, Job


def serve(
    handlers: Mapping[str, Handler], spans: Spans | None, line: socket.socket, journal: BinaryIO
) -> None:
    reseed()
    news = select.poll()
    news.register(line, select.POLLIN)
    for text in line.makefile("rb"):
        if text == MAKE_WAY:
            continue
        job = Job.model_validate_json(text)
        healthy = JobRun(handlers[job.task], job, journal, spans, lambda: bool(news.poll(0))).run()
        flush_output()
        line.sendall(DONE if healthy and not _has_zombies() else REPLACE_ME)
    for handler in handlers.values():
        if handler.setup:
            handler.setup.leave()
    flush_output()


def _has_zombies() -> bool:
    """Adopted orphans pile up. Reaping them here could take a status that the handler awaits."""
    if sys.platform != "linux":
        return False
    try:
        return os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:
        return False

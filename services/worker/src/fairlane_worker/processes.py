"""The worker's side of the zygote, and of each process forked from it."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import IO

from fairlane_contracts.errors import FairlaneError, InputError
from fairlane_contracts.settings import Settings
from fairlane_contracts.tasks import TaskConfig
from fairlane_worker.child.wire import (
    LEAVE_SECONDS,
    MAKE_WAY,
    SPAN,
    Job,
    ZygoteNews,
    ZygoteOrders,
    describe_exit,
)
from fairlane_worker.memory import MemoryGauge

EXIT_SECONDS = 5


@dataclass(frozen=True)
class Journal:
    # Each is a mark and a body. There may be 10,000, so they stay bytes.
    outcomes: list[bytes]
    spans: list[bytes]


class SlotProcess:
    def __init__(
        self,
        pid: int,
        exited: asyncio.Future[int],
        line: socket.socket,
        journal: IO[bytes],
        *,
        forks_items: bool,
    ) -> None:
        self.pid = pid
        self.exited = exited
        self.memory = MemoryGauge(pid, only_descendants=forks_items)
        self.has_setup = False
        self._is_working = False
        self._line = line
        self._journal = journal

    async def ask(self, job: Job) -> bytes:
        """Return the slot's answer. If it dies there is none, and `exited` tells."""
        loop = asyncio.get_running_loop()
        with suppress(ConnectionError):
            self._is_working = False
            await loop.sock_sendall(self._line, job.model_dump_json().encode() + b"\n")
            self._is_working = True
            if answer := await loop.sock_recv(self._line, 1):
                return answer
        never: asyncio.Future[bytes] = loop.create_future()
        return await never

    @property
    def journal_bytes(self) -> int:
        return os.fstat(self._journal.fileno()).st_size

    def read_journal(self) -> Journal:
        content = os.pread(self._journal.fileno(), self.journal_bytes, 0)
        # What follows the last newline is half written.
        lines = content.split(b"\n")[:-1]
        if not content.startswith(SPAN) and b"\n" + SPAN not in content:
            return Journal(lines, spans=[])
        return Journal(
            outcomes=[line for line in lines if not line.startswith(SPAN)],
            spans=[line[1:] for line in lines if line.startswith(SPAN)],
        )

    def clear_journal(self) -> None:
        # The slot shares this offset.
        self._journal.seek(0)
        self._journal.truncate()

    def make_way(self) -> None:
        # Not in the middle of a job's line.
        if self._is_working:
            with suppress(OSError):
                self._line.send(MAKE_WAY)

    async def dismiss(self) -> None:
        """For an idle process, which gets a moment to leave any `setup`."""
        if self.has_setup:
            with suppress(OSError):
                self._line.shutdown(socket.SHUT_WR)
            await asyncio.wait([self.exited], timeout=LEAVE_SECONDS)
        await self.kill()

    async def kill(self) -> None:
        if not self.exited.done():
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        await asyncio.shield(self.exited)

    def close(self) -> None:
        self._line.close()
        self._journal.close()


class Zygote:
    def __init__(self, control: socket.socket, news: asyncio.StreamReader) -> None:
        self._control = control
        self._news = news
        self._turn = asyncio.Lock()
        self._forked: asyncio.Queue[tuple[int, asyncio.Future[int]]] = asyncio.Queue()

    async def fork(self, *, forks_items: bool) -> SlotProcess:
        ours, theirs = socket.socketpair()
        journal = _new_journal()
        with theirs:
            async with self._turn:
                socket.send_fds(self._control, [b"f"], [theirs.fileno(), journal.fileno()])
                pid, exited = await self._forked.get()
        ours.setblocking(False)
        return SlotProcess(pid, exited, ours, journal, forks_items=forks_items)

    async def listen(self) -> None:
        exits: dict[int, asyncio.Future[int]] = {}
        with suppress(ConnectionError):
            async for line in self._news:
                news = ZygoteNews.model_validate_json(line)
                if news.forked:
                    exits[news.forked] = asyncio.get_running_loop().create_future()
                    self._forked.put_nowait((news.forked, exits[news.forked]))
                elif news.exited:
                    exits.pop(news.exited).set_result(news.exit_code)
        raise FairlaneError("the process that forks this worker's slots has died")


def _new_journal() -> IO[bytes]:
    """In memory where there is such a file, since a slot writes to it for every item."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("journal"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


@asynccontextmanager
async def start_zygote(
    settings: Settings, tasks: Mapping[str, TaskConfig], *, is_tracing: bool
) -> AsyncIterator[Zygote]:
    """Raise InputError if a handler will not import. On exit no slot is left."""
    orders = ZygoteOrders(
        handlers={
            name: (task.handler, task.wrapper, task.setup, task.concurrency)
            for name, task in tasks.items()
        },
        is_tracing=is_tracing,
        log_level=settings.log_level,
        log_json=settings.logs_json,
    )
    ours, theirs = socket.socketpair()
    with theirs:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "fairlane_worker.child.zygote"),
            *(str(theirs.fileno()), str(settings.folder), orders.model_dump_json()),
            stdin=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            # Out of reach of the terminal's Ctrl-C, which asks the worker to drain.
            start_new_session=True,
        )
    reader, writer = await asyncio.open_unix_connection(sock=ours, limit=2**24)
    try:
        if not (first := await reader.readline()):
            ending = describe_exit(await process.wait())
            names = ", ".join(task.handler for task in tasks.values())
            raise InputError(f"the process importing {names} {ending}")
        if error := ZygoteNews.model_validate_json(first).error:
            raise InputError(error)
        yield Zygote(ours, reader)
    finally:
        writer.close()
        try:
            await asyncio.wait_for(process.wait(), EXIT_SECONDS)
        except TimeoutError:
            process.kill()
            await process.wait()

"""Events that are written with the change that caused them, and published after it commits.

A replica publishes its own from memory, and deletes their rows a little later, many at once. The
rows are read only after a crash.
"""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa

from fairlane_contracts.events import Event
from fairlane_runtime.database import Database
from fairlane_runtime.outages import despite_outages

# What a replica has not sent by then, any replica may. That can only repeat an event.
ABANDONED_SECONDS = 2.0
# A commit's batches and answers go first, since someone is waiting for those.
LINGER_SECONDS = 0.003
TIDY_SECONDS = 0.5
ROWS_AT_ONCE = 100


def outbox_table(metadata: sa.MetaData) -> sa.Table:
    return sa.Table(
        "outbox",
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("replica", sa.Text, nullable=False),
        sa.Column("written_at", sa.Double, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sqlite_autoincrement=True,
    )


class Outbox:
    def __init__(
        self,
        database: Database,
        table: sa.Table,
        publish: Callable[[Sequence[bytes]], Awaitable[None]],
    ) -> None:
        self._database = database
        self._table = table
        self._insert = table.insert()
        self._publish = publish
        self._unsent: dict[str, list[bytes]] = {}
        self._sent: list[str] = []
        self._written = asyncio.Event()
        self._replica = uuid.uuid4().hex
        self._transactions = 0

    def add(self, connection: sa.Connection, events: Sequence[Event]) -> None:
        """Call this inside `Database.write`."""
        if not events:
            return
        self._transactions += 1
        mark = f"{self._replica}/{self._transactions}"
        bodies = [event.model_dump_json().encode() for event in events]
        stamp = {"replica": mark, "written_at": time.time()}
        connection.execute(self._insert, [{**stamp, "body": body} for body in bodies])
        self._database.after_commit(partial(self._note, mark, bodies))

    async def relay(self) -> None:
        tidy_at = 0.0
        while True:
            self._written.clear()
            await self._send_own()
            if time.monotonic() >= tidy_at:
                await self.flush()
                tidy_at = time.monotonic() + TIDY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(TIDY_SECONDS if self._sent else ABANDONED_SECONDS):
                    await self._written.wait()
            await asyncio.sleep(LINGER_SECONDS)

    async def flush(self) -> None:
        await self._send_own()
        columns = self._table.c
        while sent := self._sent[: 10 * ROWS_AT_ONCE]:
            await self._delete(columns.replica.in_(sent))
            del self._sent[: len(sent)]
        while rows := await despite_outages(partial(self._database.read, self._abandoned)):
            await despite_outages(partial(self._publish, list(rows.values())))
            await self._delete(columns.id.in_(rows))

    def _note(self, mark: str, bodies: list[bytes]) -> None:
        self._unsent[mark] = bodies
        self._written.set()

    async def _send_own(self) -> None:
        if unsent := dict(self._unsent):
            bodies = [body for some in unsent.values() for body in some]
            await despite_outages(partial(self._publish, bodies))
            for mark in unsent:
                self._unsent.pop(mark, None)
            self._sent += unsent

    def _abandoned(self, connection: sa.Connection) -> dict[int, bytes]:
        columns = self._table.c
        query = sa.select(columns.id, columns.body).order_by(columns.id).limit(ROWS_AT_ONCE)
        rows = connection.execute(query.where(columns.written_at < time.time() - ABANDONED_SECONDS))
        return {row.id: row.body for row in rows}

    async def _delete(self, which: sa.ColumnElement[bool]) -> None:
        def delete(connection: sa.Connection) -> None:
            connection.execute(self._table.delete().where(which))

        await despite_outages(partial(self._database.write, delete))

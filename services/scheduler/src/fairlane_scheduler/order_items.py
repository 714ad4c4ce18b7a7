"""Reads the items of live orders, keeping in memory only what the next batches will need."""

import asyncio
import time
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from fairlane_contracts.records import Payload
from fairlane_runtime.database import Database
from fairlane_runtime.payloads import PayloadReader
from fairlane_runtime.store import Store
from fairlane_scheduler.ledger import read_payload

MOST_OPEN_ORDERS = 64
IDLE_SECONDS = 5
# The chunk being cut, and the one before it, from which items are given back.
CHUNKS_AN_ORDER = 2

# Its id and when it was admitted, since the id of a purged order can be used again.
OrderKey = tuple[str, float]


@dataclass(frozen=True)
class Items:
    values: list[Any]
    # None if they are the positions.
    indexes: list[int] | None


@dataclass
class _OpenOrder:
    payload: Payload
    reader: PayloadReader
    used_at: float = 0

    def read(self, positions: range) -> Items:
        indexes = self.reader.indexes(self.payload, positions) if self._is_reindexed else None
        return Items(self.reader.items(self.payload, positions), indexes)

    @cached_property
    def _is_reindexed(self) -> bool:
        return self.payload.is_reindexed


class OrderItems:
    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store
        self._open: dict[OrderKey, _OpenOrder] = {}

    async def read(self, key: OrderKey, positions: range) -> Items | None:
        """None if the order has ended. Raises InputError if its chunk is missing or damaged."""
        if (order := await self._open_order(key)) is None:
            return None
        read = partial(order.read, positions)
        return read() if order.payload.items is not None else await asyncio.to_thread(read)

    def note(self, key: OrderKey, payload: Payload) -> _OpenOrder:
        """An order that has just been admitted need not be read back."""
        order = _OpenOrder(payload, PayloadReader(self._store, CHUNKS_AN_ORDER))
        return self._keep(key, order)

    async def _open_order(self, key: OrderKey) -> _OpenOrder | None:
        if order := self._open.pop(key, None):
            return self._keep(key, order)
        payload = await self._database.read(partial(read_payload, order_id=key[0]))
        return None if payload is None else self.note(key, payload)

    def _keep(self, key: OrderKey, order: _OpenOrder) -> _OpenOrder:
        order.used_at = time.monotonic()
        self._open[key] = order
        if len(self._open) > MOST_OPEN_ORDERS:
            del self._open[next(iter(self._open))]
        return order

    def close_idle(self) -> None:
        oldest = time.monotonic() - IDLE_SECONDS
        self._open = {key: order for key, order in self._open.items() if order.used_at > oldest}

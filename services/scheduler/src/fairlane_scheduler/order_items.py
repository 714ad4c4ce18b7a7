"""Reads the items of live orders, keeping in memory only what the next batches will need."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from fairlane_contracts.events import Payload
from fairlane_runtime.database import Database
from fairlane_runtime.payloads import PayloadReader
from fairlane_runtime.store import Store
from fairlane_scheduler.ledger import read_payload

MOST_OPEN_ORDERS = 64
IDLE_SECONDS = 5
# The chunk being cut, and the one before it, from which items are given back.
CHUNKS_AN_ORDER = 2


@dataclass
class _OpenOrder:
    payload: Payload
    reader: PayloadReader
    used_at: float = 0


class OrderItems:
    def __init__(self, database: Database, store: Store) -> None:
        self._database = database
        self._store = store
        self._open: dict[str, _OpenOrder] = {}

    async def read(self, order_id: str, positions: range) -> list[Any] | None:
        """None if the order has ended. Raises InputError if its chunk is missing or damaged."""
        if (order := await self._open_order(order_id)) is None:
            return None
        if order.payload.items is not None:
            return order.reader.items(order.payload, positions)
        return await asyncio.to_thread(order.reader.items, order.payload, positions)

    async def read_one(self, order_id: str, position: int) -> tuple[int, Any] | None:
        """An item, after its index."""
        if (order := await self._open_order(order_id)) is None:
            return None
        where = (order.payload, range(position, position + 1))
        (index,) = await asyncio.to_thread(order.reader.indexes, *where)
        (item,) = await asyncio.to_thread(order.reader.items, *where)
        return index, item

    async def _open_order(self, order_id: str) -> _OpenOrder | None:
        order = self._open.pop(order_id, None)
        if order is None:
            payload = await self._database.read(partial(read_payload, order_id=order_id))
            if payload is None:
                return None
            order = _OpenOrder(payload, PayloadReader(self._store, CHUNKS_AN_ORDER))
        order.used_at = time.monotonic()
        self._open[order_id] = order
        if len(self._open) > MOST_OPEN_ORDERS:
            del self._open[next(iter(self._open))]
        return order

    def close_idle(self) -> None:
        oldest = time.monotonic() - IDLE_SECONDS
        self._open = {key: order for key, order in self._open.items() if order.used_at > oldest}

"""The client, for asyncio."""

import asyncio
from collections.abc import AsyncIterable, Iterable
from pathlib import Path
from typing import Self

from fairlane._async_order import AsyncOrder, send
from fairlane._connections import Connections
from fairlane._submission import check_items, check_order_id, empty_order, filled, switch
from fairlane_contracts.events import Pause, Resume
from fairlane_contracts.records import OnFailure, OrderState, Spelling
from fairlane_contracts.settings import load_settings
from fairlane_contracts.status import DeadLetter, LaneStatus, OrderStatus, PoolStatus
from fairlane_runtime.payloads import PayloadWriter


class AsyncClient:
    """Each argument that is left out comes from its FAIRLANE_ variable, as for the services."""

    def __init__(
        self,
        *,
        config: str | Path | None = None,
        broker: str | None = None,
        prefix: str | None = None,
        store: str | None = None,
        api_url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._connections = Connections(
            load_settings(
                config=config,
                broker=broker,
                prefix=prefix,
                store=store,
                api_url=api_url,
                token=token,
            )
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connections.close()

    async def submit(
        self,
        task: str,
        items: Iterable[object] | AsyncIterable[object],
        *,
        tenant: str = "default",
        order_id: str | None = None,
        on_failure: OnFailure = "continue",
        spelling: Spelling | None = None,
    ) -> AsyncOrder:
        """Return once the order is durably published, even if the services are down.

        Items are JSON values or pydantic models. With an `order_id`, submitting again is safe.
        A rejection, or an id that other content owns, is reported by `wait` and `status`.
        """
        check_items(items)
        order = empty_order(
            order_id, task=task, tenant=tenant, on_failure=on_failure, spelling=spelling
        )
        writer = PayloadWriter(self._connections.store)
        if isinstance(items, AsyncIterable):
            async for item in items:
                if writer.buffer(item):
                    await asyncio.to_thread(writer.store_chunk)
        else:
            for item in items:
                if writer.buffer(item):
                    await asyncio.to_thread(writer.store_chunk)
        return await send(self._connections, filled(order, await asyncio.to_thread(writer.finish)))

    def order(self, order_id: str) -> AsyncOrder:
        """A handle on an order that was submitted earlier, or elsewhere."""
        check_order_id(order_id)
        return AsyncOrder(self._connections, order_id, None)

    async def orders(
        self, *, state: OrderState | str | None = None, limit: int = 100
    ) -> list[OrderStatus]:
        """The newest orders."""
        return await self._connections.get("/orders", list[OrderStatus], state=state, limit=limit)

    async def lanes(self) -> list[LaneStatus]:
        return await self._connections.get("/lanes", list[LaneStatus])

    async def pools(self) -> list[PoolStatus]:
        """The workers that each pool needs."""
        return await self._connections.get("/pools", list[PoolStatus])

    async def pause(self, task: str) -> None:
        """Hold a task's orders, new ones too. Batches already published may still run."""
        await self._connections.publish(switch(Pause, task))

    async def resume(self, task: str) -> None:
        await self._connections.publish(switch(Resume, task))

    async def dead_letters(self, *, limit: int = 100) -> list[DeadLetter]:
        """The newest messages that were set aside."""
        return await self._connections.get("/dead-letters", list[DeadLetter], limit=limit)

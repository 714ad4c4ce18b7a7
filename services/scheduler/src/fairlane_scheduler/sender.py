"""Publishes to each lane in the order decided, so that a probe never overtakes an unsent batch.

Each lane has a queue of its own: one whose topic is missing holds up no other.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from fairlane_contracts.errors import InputError
from fairlane_contracts.events import Batch, Event, Probe
from fairlane_runtime.outages import despite_outages
from fairlane_runtime.telemetry.tracing import OpenSpan
from fairlane_scheduler.order_items import OrderItems
from fairlane_scheduler.policy.pacing import Cut
from fairlane_scheduler.policy.traces import trace_bytes
from fairlane_scheduler.telemetry import Telemetry

# These bound the items in memory, when a large fleet opens a wide window.
BATCHES_A_CALL = 32
ITEMS_A_CALL = 5000


class Sender:
    def __init__(
        self,
        items: OrderItems,
        publish: Callable[[str, Sequence[Event]], Awaitable[None]],
        on_unreadable: Callable[[Cut, InputError], Awaitable[None]],
        telemetry: Telemetry,
    ) -> None:
        self._items = items
        self._publish = publish
        self._telemetry = telemetry
        self._on_unreadable = on_unreadable
        self._queues: dict[str, asyncio.Queue[Cut | Probe]] = {}
        self._new_lanes: asyncio.Queue[str] = asyncio.Queue()

    def send(self, one: Cut | Probe) -> None:
        if one.lane not in self._queues:
            self._queues[one.lane] = asyncio.Queue()
            self._new_lanes.put_nowait(one.lane)
        self._queues[one.lane].put_nowait(one)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                group.create_task(self._serve(await self._new_lanes.get()))

    async def flush(self) -> None:
        for queue in list(self._queues.values()):
            await queue.join()

    async def _serve(self, lane: str) -> None:
        queue = self._queues[lane]
        while True:
            group = [await queue.get()]
            while queue.qsize() and len(group) < BATCHES_A_CALL and _items(group) < ITEMS_A_CALL:
                group.append(queue.get_nowait())
            await self._send_group(lane, group)
            for _ in group:
                queue.task_done()

    async def _send_group(self, lane: str, group: list[Cut | Probe]) -> None:
        spans: list[OpenSpan] = []
        events = [event for one in group if (event := await self._fill(one, spans))]
        if events:
            await despite_outages(partial(self._publish, lane, events))
        for span in spans:
            span.end()

    async def _fill(self, cut: Cut | Probe, spans: list[OpenSpan]) -> Event | None:
        if isinstance(cut, Probe):
            return cut
        try:
            read = partial(
                self._items.read, (cut.order_id, cut.terms.received_at), cut.span.positions
            )
            items = await despite_outages(read)
        except InputError as error:
            await despite_outages(partial(self._on_unreadable, cut, error))
            return None
        if items is None:
            return None
        spans.append(self._telemetry.on_send(cut))
        return Batch(
            traceparent=spans[-1].traceparent,
            trace_bytes=trace_bytes(cut),
            lane=cut.lane,
            number=cut.number,
            order_id=cut.order_id,
            tenant=cut.terms.tenant,
            first=cut.span.first,
            items=items.values,
            indexes=items.indexes,
            retry_of=cut.terms.retry_of,
            spelling=cut.terms.spelling,
            attempt=cut.span.attempt,
            alone=cut.span.alone,
            expected_seconds=cut.expected_seconds,
            give_back_after=cut.give_back_after,
        )


def _items(group: list[Cut | Probe]) -> int:
    return sum(one.span.count for one in group if isinstance(one, Cut))

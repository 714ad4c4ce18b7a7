"""A handle on one order, for asyncio."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

from fairlane._connections import Connections
from fairlane._submission import empty_order, filled
from fairlane_contracts.errors import InputError, UnavailableError, UnknownOrderError
from fairlane_contracts.events import CancelOrder, Pause, Resume, SubmitOrder, id_conflict
from fairlane_contracts.records import OrderState
from fairlane_contracts.status import ItemPage, OrderStatus, Result, ResultPage
from fairlane_runtime.outages import despite_outages
from fairlane_runtime.payloads import PayloadWriter

log = logging.getLogger("fairlane")

LONG_POLL_SECONDS = 20
PAUSE_SECONDS = 0.1
# An id that another process submitted a moment ago may still be on its way.
ADMISSION_SECONDS = 2
CANCEL_SECONDS = 30
PAGE_RESULTS = 10_000


class AsyncOrder:
    """Get one from `AsyncClient.submit` or `AsyncClient.order`."""

    def __init__(self, connections: Connections, order_id: str, sent: OrderStatus | None) -> None:
        self.id = order_id
        self._connections = connections
        self._sent = sent
        self._cancel_sent = False
        # Once it has been seen, an order that is unknown has been purged, and is not on its way.
        self._is_admitted = False
        self._path = f"/orders/{order_id}"

    def __repr__(self) -> str:
        return f"<AsyncOrder {self.id}>"

    async def status(self) -> OrderStatus:
        """It is `pending` until the scheduler has admitted the order."""
        deadline = time.monotonic() + ADMISSION_SECONDS
        while True:
            try:
                return await self._fetch(wait=0)
            except UnknownOrderError:
                if time.monotonic() > deadline:
                    raise
            await asyncio.sleep(PAUSE_SECONDS)

    async def wait(self, timeout: float | None = None) -> OrderStatus:
        """Return the order's end, waiting out any outage. Raise TimeoutError after `timeout`."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        warned = False
        while True:
            poll = min(max(deadline - time.monotonic(), 0), LONG_POLL_SECONDS)
            try:
                async with asyncio.timeout(poll + ADMISSION_SECONDS):
                    status = await self._fetch(wait=poll)
                if status.state.ended:
                    return status
                cause = f"it is {status.state}, with {status.succeeded + status.failed} items done"
            except UnknownOrderError as error:
                if timeout is None:
                    raise
                cause = str(error)
            except (UnavailableError, TimeoutError) as error:
                cause = str(error) or "the aggregator does not answer"
                if not warned and timeout is None:
                    warned = True
                    log.warning("%s; still waiting", cause)
                await asyncio.sleep(PAUSE_SECONDS)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the order {self.id} has not ended in {timeout:g} s: {cause}")

    async def results(self, *, wait: bool = True) -> AsyncIterator[Result]:
        """Yield each item's outcome in item order, as they come.

        With `wait=False`, yield only the outcomes that are known now.
        """
        async for page in self._result_pages(wait):
            for result in page:
                yield result

    async def cancel(self) -> None:
        """Ask for the order to end. `wait` shows when it has. Running items may still finish."""
        digest = self._sent.digest if self._sent else None
        await self._connections.publish(CancelOrder(order_id=self.id, digest=digest))
        self._cancel_sent = True

    async def pause(self) -> None:
        """Hold its unstarted items until `resume`. Batches already published may still run."""
        await self._connections.publish(Pause(order_id=self.id, issued_at=time.time()))

    async def resume(self) -> None:
        await self._connections.publish(Resume(order_id=self.id, issued_at=time.time()))

    async def retry(self, *, order_id: str | None = None) -> "AsyncOrder":
        """Submit the items that did not succeed as a new order, under their old indexes."""
        if self._cancel_sent:
            with suppress(TimeoutError):
                await self.wait(CANCEL_SECONDS)
        status = await self.status()
        if status.state == OrderState.REJECTED:
            raise InputError(f"the order {self.id} was rejected: {status.reason}")
        if not status.state.ended:
            raise InputError(f"the order {self.id} has not ended; wait for it or cancel it first")
        kept = status.model_dump(include={"task", "tenant", "on_failure", "spelling"})
        order = empty_order(order_id, retry_of=status.retry_of or self.id, **kept)
        writer = PayloadWriter(self._connections.store)
        start: int | None = 0
        while start is not None:
            page = await self._connections.get(f"{self._path}/unfinished", ItemPage, start=start)
            for entry in page.items:
                if writer.buffer(entry.item, entry.index):
                    await asyncio.to_thread(writer.store_chunk)
            start = page.next
        return await send(self._connections, filled(order, await asyncio.to_thread(writer.finish)))

    async def _result_pages(self, wait: bool) -> AsyncIterator[list[Result]]:
        query: dict[str, object] = {
            "limit": PAGE_RESULTS,
            "gaps": not wait,
            "wait": LONG_POLL_SECONDS,
        }
        if self._sent and wait and not self._is_admitted:
            # One call then waits for the admission and for the first results.
            query["digest"] = self._sent.digest
        else:
            status = await (despite_outages(self.status) if wait else self.status())
            if status.state == OrderState.REJECTED:
                raise InputError(f"the order {self.id} was rejected: {status.reason}")
            if status.state == OrderState.PENDING:
                return
        start: int | None = 0
        while start is not None:
            path = f"{self._path}/results"
            get = partial(self._connections.get, path, ResultPage, start=start, **query)
            page = await (despite_outages(get) if wait else get())
            if page.next != start:
                self._is_admitted = True
                query.pop("digest", None)
            yield page.results
            start = page.next

    async def _fetch(self, wait: float) -> OrderStatus:
        try:
            digest = self._sent.digest if self._sent else None
            status = await self._connections.get(self._path, OrderStatus, wait=wait, digest=digest)
        except UnknownOrderError:
            if self._sent is None or self._is_admitted:
                raise
            return self._sent
        if self._sent and status.digest != self._sent.digest:
            refusal = {"state": OrderState.REJECTED, "reason": id_conflict(self.id)}
            return self._sent.model_copy(update=refusal)
        self._is_admitted = True
        return status


async def send(connections: Connections, order: SubmitOrder) -> AsyncOrder:
    await connections.submit(order)
    sent = OrderStatus(
        id=order.order_id,
        state=OrderState.PENDING,
        total=order.total,
        digest=order.digest(),
        **order.model_dump(include={"task", "tenant", "on_failure", "retry_of", "spelling"}),
    )
    return AsyncOrder(connections, order.order_id, sent)

"""The blocking client. It runs the asyncio one in a thread, and may be shared between threads."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Self

from fairlane._async_client import AsyncClient
from fairlane._async_order import AsyncOrder, send
from fairlane._loop_thread import LoopThread
from fairlane._submission import check_items, empty_order, filled
from fairlane_contracts.records import OnFailure, OrderState, Spelling
from fairlane_contracts.status import DeadLetter, LaneStatus, OrderStatus, PoolStatus, Result
from fairlane_runtime.payloads import PayloadWriter


class Order:
    """Get one from `Client.submit` or `Client.order`."""

    def __init__(self, order: AsyncOrder, thread: LoopThread) -> None:
        self.id = order.id
        self._order = order
        self._thread = thread

    def __repr__(self) -> str:
        return f"<Order {self.id}>"

    def status(self) -> OrderStatus:
        """It is `pending` until the scheduler has admitted the order."""
        return self._thread.call(self._order.status)

    def wait(self, timeout: float | None = None) -> OrderStatus:
        """Return the order's end, waiting out any outage. Raise TimeoutError after `timeout`."""
        return self._thread.call(partial(self._order.wait, timeout))

    def results(self, *, wait: bool = True) -> Iterator[Result]:
        """Yield each item's outcome in item order, as they come.

        With `wait=False`, yield only the outcomes that are known now.
        """
        pages = self._order._result_pages(wait)

        async def next_page() -> list[Result] | None:
            return await anext(pages, None)

        while (page := self._thread.call(next_page)) is not None:
            yield from page

    def cancel(self) -> None:
        """Ask for the order to end. `wait` shows when it has. Running items may still finish."""
        self._thread.call(self._order.cancel)

    def pause(self) -> None:
        """Hold its unstarted items until `resume`. Batches already published may still run."""
        self._thread.call(self._order.pause)

    def resume(self) -> None:
        self._thread.call(self._order.resume)

    def retry(self, *, order_id: str | None = None) -> "Order":
        """Submit the items that did not succeed as a new order, under their old indexes."""
        return Order(self._thread.call(partial(self._order.retry, order_id=order_id)), self._thread)


class Client:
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
        self._client = AsyncClient(
            config=config, broker=broker, prefix=prefix, store=store, api_url=api_url, token=token
        )
        self._thread = LoopThread()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._thread.close(self._client.close)

    def submit(
        self,
        task: str,
        items: Iterable[object],
        *,
        tenant: str = "default",
        order_id: str | None = None,
        on_failure: OnFailure = "continue",
        spelling: Spelling | None = None,
    ) -> Order:
        """Return once the order is durably published, even if the services are down.

        Items are JSON values or pydantic models. With an `order_id`, submitting again is safe.
        A rejection, or an id that other content owns, is reported by `wait` and `status`.
        """
        check_items(items)
        order = empty_order(
            order_id, task=task, tenant=tenant, on_failure=on_failure, spelling=spelling
        )
        connections = self._client._connections
        # In the caller's thread, to which a database cursor may be bound.
        writer = PayloadWriter(connections.store)
        for item in items:
            writer.add(item)
        sending = partial(send, connections, filled(order, writer.finish()))
        return Order(self._thread.call(sending), self._thread)

    def order(self, order_id: str) -> Order:
        """A handle on an order that was submitted earlier, or elsewhere."""
        return Order(self._client.order(order_id), self._thread)

    def orders(
        self, *, state: OrderState | str | None = None, limit: int = 100
    ) -> list[OrderStatus]:
        """The newest orders."""
        return self._thread.call(partial(self._client.orders, state=state, limit=limit))

    def lanes(self) -> list[LaneStatus]:
        return self._thread.call(self._client.lanes)

    def pools(self) -> list[PoolStatus]:
        """The workers that each pool needs."""
        return self._thread.call(self._client.pools)

    def pause(self, task: str) -> None:
        """Hold a task's orders, new ones too. Batches already published may still run."""
        self._thread.call(partial(self._client.pause, task))

    def resume(self, task: str) -> None:
        self._thread.call(partial(self._client.resume, task))

    def dead_letters(self, *, limit: int = 100) -> list[DeadLetter]:
        """The newest messages that were set aside."""
        return self._thread.call(partial(self._client.dead_letters, limit=limit))

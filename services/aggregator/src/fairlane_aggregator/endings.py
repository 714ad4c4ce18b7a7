"""Wakes the requests that wait on an order as soon as this replica ends it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from weakref import WeakValueDictionary

FIRST_LOOK_SECONDS = 0.04
LAST_LOOK_SECONDS = 0.25


class Endings:
    def __init__(self) -> None:
        self._awaited: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._closing = False

    def announce(self, order_ids: Iterable[str]) -> None:
        for order_id in order_ids:
            if ended := self._awaited.pop(order_id, None):
                ended.set()

    def close(self) -> None:
        self._closing = True
        self.announce(list(self._awaited))

    async def moments(self, order_id: str, wait: float) -> AsyncIterator[None]:
        """Yield now, at the order's end, and ever less often, since another replica may end it."""
        pause = FIRST_LOOK_SECONDS
        deadline = time.monotonic() + wait
        while True:
            ended = self._awaited.setdefault(order_id, asyncio.Event())
            yield
            if self._closing or (left := deadline - time.monotonic()) <= 0:
                return
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, pause)):
                    await ended.wait()
            pause = min(2 * pause, LAST_LOOK_SECONDS)

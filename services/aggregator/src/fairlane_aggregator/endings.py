"""Wakes the requests that wait on an order as soon as this replica ends it.

They also look now and then, for new results and because another replica may end it.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakValueDictionary

from fairlane_aggregator.order import Order

SHORTEST_PAUSE_SECONDS = 0.04
LONGEST_PAUSE_SECONDS = 0.5
# So a look is late by little of what the order has taken so far.
PAUSE_OVER_AGE = 0.2


class Endings:
    def __init__(self) -> None:
        self._awaited: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self.is_closing = False

    def announce(self, order_ids: Iterable[str]) -> None:
        for order_id in order_ids:
            if ended := self._awaited.pop(order_id, None):
                ended.set()

    def close(self) -> None:
        self.is_closing = True
        self.announce(list(self._awaited))

    def end_of(self, order_id: str) -> asyncio.Event:
        return self._awaited.setdefault(order_id, asyncio.Event())


class Watch:
    """One request's wait. Make it before the first look, or an end in between is missed."""

    def __init__(self, endings: Endings, order_id: str, seconds: float) -> None:
        self._endings = endings
        self._order_id = order_id
        self._ended = endings.end_of(order_id)
        self._began = time.time()
        self._deadline = time.monotonic() + seconds

    async def until_next_look(self, last_seen: Order | None) -> bool:
        """Return False if the time is up."""
        if self._endings.is_closing or (left := self._deadline - time.monotonic()) <= 0:
            return False
        age = time.time() - ((last_seen and last_seen.received_at) or self._began)
        pause = max(age * PAUSE_OVER_AGE, SHORTEST_PAUSE_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(min(left, pause, LONGEST_PAUSE_SECONDS)):
                await self._ended.wait()
        self._ended = self._endings.end_of(self._order_id)
        return True

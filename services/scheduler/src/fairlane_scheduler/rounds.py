"""A round is one transaction: catch up, apply what arrived, top the lanes up, save.

Batches are published after the commit, and not through the outbox, which would write every item
to the database. One that a crash leaves unpublished is found by a probe.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import sqlalchemy as sa

from fairlane_contracts.config import Config
from fairlane_contracts.events import Event, Probe
from fairlane_runtime.database import Database
from fairlane_runtime.outbox import Outbox
from fairlane_scheduler.ledger import Ledger
from fairlane_scheduler.pipelines import records
from fairlane_scheduler.policy.pacing import Cut, top_up
from fairlane_scheduler.policy.reports import note_start
from fairlane_scheduler.policy.throttle import Throttle, top_up_task

# The quickest of so many calls is taken, since a large or unlucky one says little of the distance.
TIMED_CALLS = 16


@dataclass
class Round:
    connection: sa.Connection
    ledger: Ledger
    config: Config
    now: float
    # For the progress topic.
    events: list[Event] = field(default_factory=list)
    # For the lanes.
    outgoing: list[Cut | Probe] = field(default_factory=list)
    # The lane of each order that has just had its first start, and how long that took.
    waits: list[tuple[str, float]] = field(default_factory=list)


class Rounds:
    def __init__(self, database: Database, outbox: Outbox, config: Config) -> None:
        self._database = database
        self._outbox = outbox
        self._config = config
        self._ledger = Ledger()
        self._turn = asyncio.Lock()
        weights = {lane.name: lane.weight for lane in config.lanes}
        self._throttles = {
            name: Throttle(task.rate, task.max_slots, weights)
            for name, task in config.tasks.items()
            if task.rate or task.max_slots
        }
        # Then time alone frees work, with no report to start a round.
        self.waits_on_rate = False
        self._call_seconds: deque[float] = deque(maxlen=TIMED_CALLS)
        self._round_trip = 0.0

    def note_broker_call(self, seconds: float) -> None:
        self._call_seconds.append(seconds)
        self._round_trip = min(self._call_seconds)

    async def run(self, change: Callable[[Round], None]) -> Round:
        """Return once it has committed. Its `outgoing` must then be published."""
        async with self._turn:
            try:
                return await self._database.write(partial(self._transact, self._ledger, change))
            except BaseException:
                # Memory may be ahead of the database.
                self._ledger = Ledger()
                raise

    def _transact(
        self, ledger: Ledger, change: Callable[[Round], None], connection: sa.Connection
    ) -> Round:
        ledger.catch_up(connection)
        this = Round(connection, ledger, self._config, time.time())
        change(this)
        cuts = self._top_up(ledger, this.now)
        this.outgoing += cuts
        # A pipeline's batch goes to no worker. It starts here, with its record.
        for cut in cuts:
            if cut.terms.is_pipeline:
                lane = ledger.lanes[cut.lane]
                note_start(lane, lane.traffic.flights[cut.number], this.now)
                records.add(connection, cut)
        ledger.save(connection)
        self._outbox.add(connection, this.events)
        return this

    def _top_up(self, ledger: Ledger, now: float) -> list[Cut]:
        batch_seconds = self._config.scheduler.batch_seconds
        live = [lane for lane in ledger.lanes.values() if lane.orders and not lane.traffic.paused]
        throttled = dict.fromkeys(lane.task for lane in live if lane.task in self._throttles)
        self.waits_on_rate = any(self._throttles[task].rate for task in throttled)
        cuts = []
        for lane in live:
            lane.round_trip = self._round_trip
            if lane.task not in throttled:
                cuts += top_up(lane, now, batch_seconds)
        for task in throttled:
            cuts += top_up_task(ledger.lanes_of(task), self._throttles[task], now, batch_seconds)
        return cuts

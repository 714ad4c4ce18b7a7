"""Records what the scaling signal needs beyond the orders: costs, arrivals and who is alive."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from fairlane_aggregator.order import Order
from fairlane_aggregator.policy.arrivals import bucket_start
from fairlane_aggregator.tables import arrivals, heartbeats, lanes, workers
from fairlane_contracts.config import Config, lane_name
from fairlane_contracts.events import OrderAccepted, SchedulerAlive, WorkerBusy

COST_HALF_LIFE_SECONDS = 300
# A worker's row outlives its last word, so that an earlier one that comes late changes nothing.
FORGET_WORKER_SECONDS = 1200

LANE = sa.select(lanes).where(lanes.c.name == sa.bindparam("lane"))
UPDATE_LANE = lanes.update().where(lanes.c.name == sa.bindparam("lane"))
ADD_ARRIVALS = (
    arrivals.update()
    .where(arrivals.c.lane == sa.bindparam("name"), arrivals.c.start == sa.bindparam("bucket"))
    .values(items=arrivals.c["items"] + sa.bindparam("more"))
)


class Tally:
    """Gathers one transaction's counts, to write each lane once."""

    def __init__(self, config: Config) -> None:
        self._drain_seconds = config.autoscale.drain_seconds
        self._arrived: Counter[tuple[str, float]] = Counter()
        self.succeeded: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        self.ended: list[Order] = []
        self._seconds: defaultdict[str, float] = defaultdict(float)

    def arrive(self, order: OrderAccepted) -> None:
        start = bucket_start(order.received_at, self._drain_seconds)
        self._arrived[lane_name(order.task, order.tier), start] += order.payload.total

    def work(self, lane: str, items: int, seconds: float) -> None:
        self.succeeded[lane] += items
        self._seconds[lane] += seconds

    def save(self, connection: sa.Connection, now: float) -> None:
        for lane, items in self.succeeded.items():
            _add_work(connection, lane, items, self._seconds[lane], now)
        for (lane, start), items in self._arrived.items():
            sums = {"name": lane, "bucket": start, "more": items}
            if not connection.execute(ADD_ARRIVALS, sums).rowcount:
                connection.execute(
                    arrivals.insert(), {"lane": lane, "start": start, "items": items}
                )
                too_old = arrivals.c.start < now - 2 * self._drain_seconds
                connection.execute(arrivals.delete().where(too_old))


def record_worker(connection: sa.Connection, event: WorkerBusy, now: float) -> None:
    same = workers.c.id == event.worker
    row = {"sequence": event.sequence, "pool": event.pool, "busy": event.busy, "heard_at": now}
    known = connection.scalar(sa.select(workers.c.sequence).where(same))
    if known is None:
        connection.execute(workers.insert(), {"id": event.worker, **row})
    elif known < event.sequence:
        connection.execute(workers.update().where(same), row)


def record_scheduler(connection: sa.Connection, event: SchedulerAlive, now: float) -> None:
    """It keeps the scheduler's own time, so an aggregator that lags also finds it silent."""
    at = max(min(event.at, now), scheduler_heard_at(connection) or 0)
    if not connection.execute(heartbeats.update().values(at=at)).rowcount:
        connection.execute(heartbeats.insert(), {"service": "scheduler", "at": at})
    connection.execute(workers.delete().where(workers.c.heard_at < now - FORGET_WORKER_SECONDS))


def scheduler_heard_at(connection: sa.Connection) -> float | None:
    heard_at: float | None = connection.scalar(sa.select(heartbeats.c.at))
    return heard_at


def _add_work(connection: sa.Connection, lane: str, items: int, seconds: float, now: float) -> None:
    row = {"worked_seconds": seconds, "recent_items": items, "recent_seconds": seconds}
    before = connection.execute(LANE, {"lane": lane}).first()
    if before is None:
        connection.execute(lanes.insert(), {"name": lane, "measured_at": now, **row})
        return
    kept = 0.5 ** (max(now - before.measured_at, 0) / COST_HALF_LIFE_SECONDS)
    row["worked_seconds"] += before.worked_seconds
    row["recent_items"] += before.recent_items * kept
    row["recent_seconds"] += before.recent_seconds * kept
    connection.execute(UPDATE_LANE, {"lane": lane, "measured_at": now, **row})

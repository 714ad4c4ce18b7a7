"""The last half hour of the lanes and the running orders. Replicas share it."""

import asyncio
import time
from functools import partial

import sqlalchemy as sa

from fairlane_aggregator.queries import running_orders
from fairlane_aggregator.scaling import read_signal
from fairlane_aggregator.tables import samples
from fairlane_contracts.config import Config, lane_name
from fairlane_contracts.records import Record
from fairlane_contracts.status import LaneStatus
from fairlane_runtime.database import Database
from fairlane_runtime.outages import despite_outages

SAMPLE_SECONDS = 5
KEPT_SECONDS = 1800
ORDERS_SHOWN = 50


class LaneSample(Record):
    backlog: int = 0
    worked_seconds: float = 0
    workers_needed: float = 0
    # Zero unless it has work that may run.
    weight: float = 0

    @classmethod
    def of(cls, lane: LaneStatus) -> "LaneSample":
        return cls(
            backlog=lane.backlog_items,
            worked_seconds=lane.worked_seconds,
            workers_needed=lane.workers_needed,
            weight=lane.weight if lane.oldest_wait_seconds else 0,
        )


class Sample(Record):
    at: float
    lanes: dict[str, LaneSample]
    # Each running order's finished items, by its key.
    finished: dict[int, int]


async def keep_history(database: Database, config: Config) -> None:
    while True:
        # Taken outside the lock, which orders wait for.
        take = partial(take_sample, config=config, now=time.time())
        sample = await despite_outages(partial(database.read, take))
        await despite_outages(partial(database.write, partial(_record, sample)))
        await asyncio.sleep(SAMPLE_SECONDS - time.time() % SAMPLE_SECONDS)


def take_sample(connection: sa.Connection, config: Config, now: float) -> Sample:
    lanes = read_signal(connection, config, now).lanes
    running = running_orders(connection, ORDERS_SHOWN)
    return Sample(
        at=now,
        lanes={lane_name(lane.task, lane.tier): LaneSample.of(lane) for lane in lanes},
        finished={order.key: order.succeeded + order.failed for order in running},
    )


def samples_since(connection: sa.Connection, since: float) -> list[Sample]:
    query = sa.select(samples.c.sample).where(samples.c.at >= since // SAMPLE_SECONDS)
    texts = connection.scalars(query.order_by(samples.c.at))
    return [Sample.model_validate_json(text) for text in texts]


def _record(sample: Sample, connection: sa.Connection) -> None:
    at = int(sample.at // SAMPLE_SECONDS)
    if connection.scalar(sa.select(samples.c.at).where(samples.c.at == at)) is None:
        row = {"at": at, "sample": sample.model_dump_json(exclude_defaults=True)}
        connection.execute(samples.insert(), row)
        connection.execute(
            samples.delete().where(samples.c.at < at - KEPT_SECONDS / SAMPLE_SECONDS)
        )

"""The scaling signal. It is read from the database each time, so every replica gives the same."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from fairlane_aggregator.backlogs import Backlog, read_backlogs
from fairlane_aggregator.gauges import scheduler_heard_at
from fairlane_aggregator.policy.replicas import Demand, slots_needed, whole_workers, workers_needed
from fairlane_aggregator.tables import workers
from fairlane_contracts.config import Config
from fairlane_contracts.errors import UnavailableError
from fairlane_contracts.fleet import PoolConfig
from fairlane_contracts.status import LaneStatus, PoolStatus

# Six of its heartbeats, and well within the five minutes that an HPA waits to scale down.
SILENT_SCHEDULER_SECONDS = 30


@dataclass(frozen=True)
class Signal:
    lanes: list[LaneStatus]
    pools: list[PoolStatus]
    # None if no scheduler has ever been heard.
    scheduler_silence: float | None

    @property
    def is_current(self) -> bool:
        silence = self.scheduler_silence
        return silence is not None and silence < SILENT_SCHEDULER_SECONDS

    def current_pools(self) -> list[PoolStatus]:
        if not self.is_current:
            raise UnavailableError(
                f"no scheduler has been heard for {SILENT_SCHEDULER_SECONDS} s,"
                " so orders may be waiting that are not counted"
            )
        return self.pools


def read_signal(connection: sa.Connection, config: Config, now: float) -> Signal:
    backlogs = read_backlogs(connection, config, now)
    by_task = defaultdict(list)
    for backlog in backlogs:
        by_task[backlog.lane.task].append(backlog)
    lanes = [lane for task in by_task.values() for lane in _task_lanes(task, config)]
    alive = workers.c.heard_at > now - config.worker.lease_seconds
    query = sa.select(workers.c.pool, sa.func.sum(workers.c.busy).label("busy")).where(alive)
    busy = {row.pool: row.busy for row in connection.execute(query.group_by(workers.c.pool))}
    working = {config.pools_by_lane.get(one.lane.name) for one in backlogs if one.runnable_items}
    pools = []
    for name in config.pools:
        own = [lane for lane in lanes if lane.pool == name]
        parts = [lane.workers_needed for lane in own]
        pool = PoolStatus(
            name=name,
            workers_needed=workers_needed(parts, busy.get(name, 0), has_work=name in working),
            workers_busy=whole_workers(busy.get(name, 0)),
            lanes=own,
        )
        pools.append(pool)
    heard_at = scheduler_heard_at(connection)
    return Signal(lanes, pools, None if heard_at is None else max(now - heard_at, 0))


def _task_lanes(backlogs: Sequence[Backlog], config: Config) -> Iterator[LaneStatus]:
    names = [config.pools_by_lane.get(backlog.lane.name) for backlog in backlogs]
    pools = [config.pools[name] if name else PoolConfig() for name in names]
    demands = [
        Demand(
            one.runnable_items, one.runnable_seconds, one.steady_items_a_second, pool.job_per_item
        )
        for one, pool in zip(backlogs, pools, strict=True)
    ]
    task = config.tasks.get(backlogs[0].lane.task)
    rate, max_slots = (task.rate, task.max_slots) if task else (None, None)
    needs = slots_needed(demands, config.autoscale.drain_seconds, rate, max_slots)
    for backlog, name, pool, slots in zip(backlogs, names, pools, needs, strict=True):
        yield LaneStatus(
            task=backlog.lane.task,
            tier=backlog.lane.tier,
            weight=backlog.lane.weight,
            orders=backlog.orders,
            backlog_items=backlog.items,
            backlog_seconds=backlog.seconds,
            worked_seconds=backlog.worked_seconds,
            oldest_wait_seconds=backlog.oldest_wait_seconds,
            paused=backlog.paused,
            pause_reason=backlog.pause_reason,
            pool=name,
            workers_needed=0 if task and task.pipeline else slots / pool.slots,
        )

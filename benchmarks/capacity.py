"""What work costs the scheduler and the aggregator, and how large a fleet they keep busy.

A large fleet's slots are stand-ins: they lease and report as workers do, and only wait in between.
"""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from statistics import mean

from benchmarks.crowding import submit_many, until_idle
from benchmarks.rig import Broker, brokers, cpu_seconds, rounded
from fairlane_contracts.events import Batch, BatchFinished, BatchStarted, Event, ProbeTaken
from fairlane_runtime.dead_letters import decode
from fairlane_runtime.transport import Lease, Message, Transport
from fairlane_scheduler.policy.batch_size import BATCHES_A_SECOND
from fairlane_worker.reporter import Reporter, reference_to
from tests.harness.system import System

FLEETS = (100, 1000, 3000, 10_000)
# Two rounds of heartbeats.
SECONDS = 30
FILL_SECONDS = 90


def cpu_of(system: System) -> list[float]:
    return [cpu_seconds([service.pid]) for service in (system.scheduler, system.aggregator)]


def each_since(before: list[float], system: System, divisor: float) -> str:
    used = zip(cpu_of(system), before, strict=True)
    return ", ".join(rounded((now - then) / divisor) for now, then in used)


def cost(system: System, work: Callable[[], object], divisor: float) -> str:
    before = cpu_of(system)
    work()
    return each_since(before, system, divisor)


def unit_costs(broker: Broker) -> None:
    tasks = {"echo": {}, "singly": {"handler": "handlers:echo", "max_batch_items": 1}}
    with broker.system(tasks) as system:
        client = system.start(slots=8).client

        def orders() -> None:
            submit_many(system, "echo", 2000, [0])
            until_idle(system, 2000)

        def one_order(task: str, total: int) -> None:
            client.submit(task, range(total)).wait()

        broker.report("an order of one item, ms", cost(system, orders, 2000 / 1e3))
        batches = partial(one_order, "singly", 5000)
        broker.report("a batch of one item, ms", cost(system, batches, 5000 / 1e3))
        items = partial(one_order, "echo", 1_000_000)
        broker.report("an item in a full batch, µs", cost(system, items, 1))


class StandInFleet:
    """Its batches last as long as the scheduler would make them for a fleet of this size."""

    def __init__(self, system: System, transport: Transport, slots: int) -> None:
        self.slots = slots
        self.busy = 0
        self._system = system
        self._transport = transport
        self._seconds = slots / BATCHES_A_SECOND
        self._freed = asyncio.Event()
        self._reporter = Reporter(transport, self._publish, system.config.worker.lease_seconds)

    async def run(self) -> None:
        await asyncio.gather(self._reporter.run(), self._take())

    async def _take(self) -> None:
        config = self._system.config
        (lane,) = config.lanes_matching(["echo.large"])
        subscription = self._system.topics.lane_subscription(lane, config)
        while True:
            if self.busy >= self.slots:
                self._freed.clear()
                await self._freed.wait()
            for lease in await self._transport.lease(subscription, self.slots - self.busy):
                if isinstance(event := decode(lease), Batch):
                    self._start(lease, event)
                else:
                    self._reporter.settle(lease, ProbeTaken(lane=event.lane, number=event.number))

    def _start(self, lease: Lease, batch: Batch) -> None:
        self.busy += 1
        self._reporter.hold(lease, batch)
        self._reporter.report(BatchStarted.model_validate(reference_to(batch)))
        # The first round is staggered, as in a fleet that has been running for long.
        seconds = self._seconds * (random.random() if batch.number < self.slots else 1)
        asyncio.get_running_loop().call_later(seconds, self._finish, lease, batch)

    def _finish(self, lease: Lease, batch: Batch) -> None:
        outcome = {"first": batch.first, "values": batch.items, "seconds": self._seconds}
        self._reporter.settle(lease, BatchFinished.model_validate(reference_to(batch) | outcome))
        self.busy -= 1
        self._freed.set()

    async def _publish(self, events: Sequence[Event]) -> None:
        messages = [Message(event.model_dump_json().encode()) for event in events]
        await self._transport.publish(self._system.topics.progress, messages)


async def serve_fleet(broker: Broker, system: System, slots: int, transport: Transport) -> None:
    fleet = StandInFleet(system, transport, slots)
    running = asyncio.create_task(fleet.run())
    for _ in range(FILL_SECONDS):
        if fleet.busy < 0.99 * slots:
            await asyncio.sleep(1)
    before = cpu_of(system)
    began = time.monotonic()
    shares = []
    while (seconds := time.monotonic() - began) < SECONDS:
        shares.append(fleet.busy / slots)
        await asyncio.sleep(0.1)
    broker.report(f"{slots:,} slots: % of a core", each_since(before, system, seconds / 100))
    broker.report(f"{slots:,} slots: busy", f"{mean(shares):.1%}")
    running.cancel()
    with suppress(asyncio.CancelledError):
        await running


if __name__ == "__main__":
    print("Each pair is the scheduler's CPU, and then the aggregator's.")
    for broker in brokers(__doc__):
        unit_costs(broker)
        for slots in FLEETS:
            with broker.system({"echo": {"max_batch_items": 1}}) as system:
                system.start(slots=0).client.submit("echo", range(100_000))
                system.with_transport(partial(serve_fleet, broker, system, slots))

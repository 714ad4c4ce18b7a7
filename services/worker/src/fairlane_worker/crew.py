"""A worker's slots, and the batches that they are running."""

import asyncio
import time
from collections.abc import Callable, Sequence

from fairlane_contracts.config import Config
from fairlane_contracts.events import BatchGivenBack, BatchStarted
from fairlane_runtime.store import Store
from fairlane_worker.batch_report import finished_report
from fairlane_worker.feed import Leased
from fairlane_worker.policy.lease_ahead import can_end_early, ends_soon
from fairlane_worker.policy.shares import Turn
from fairlane_worker.processes import Zygote
from fairlane_worker.reporter import Reporter, reference_to
from fairlane_worker.slot import BatchRun, Slot
from fairlane_worker.telemetry import Telemetry

QUIET_SECONDS = 0.01


class Crew:
    def __init__(
        self,
        slots: int,
        zygote: Zygote,
        config: Config,
        store: Store,
        reporter: Reporter,
        telemetry: Telemetry,
    ) -> None:
        self.slots = slots
        # False while draining, and around a batch that runs alone.
        self.is_open = True
        self._config = config
        self._store = store
        self._reporter = reporter
        self._telemetry = telemetry
        telemetry.watch_slots(slots, lambda: len(self._running))
        self._abort: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._idle = [Slot(zygote, self._abort) for _ in range(slots)]
        self._running: dict[Slot, BatchRun] = {}
        self._slots_by_turn: dict[Turn, Slot] = {}
        self._changed = asyncio.Event()
        self._starts: asyncio.Queue[tuple[Slot, Leased, Callable[[], None]]] = asyncio.Queue()

    @property
    def free(self) -> int:
        return len(self._idle) if self.is_open else 0

    @property
    def runs(self) -> list[BatchRun]:
        return list(self._running.values())

    @property
    def expects_free(self) -> bool:
        now = time.monotonic()
        return self.is_open and any(
            ends_soon(now - run.started_at, run.batch.expected_seconds, run.batch.give_back_after)
            for run in self._running.values()
        )

    async def until_idle(self, slots: int) -> None:
        while len(self._idle) < slots:
            self._changed.clear()
            await self._changed.wait()

    def announce(self, leased: Leased) -> None:
        self._reporter.report(BatchStarted.model_validate(reference_to(leased.batch)))

    def announce_soon(self, leased: Leased, turn: Turn) -> None:
        """A batch that ends at once needs only its last report."""

        def announce_if_running() -> None:
            if turn in self._slots_by_turn:
                self.announce(leased)

        if turn.charged > QUIET_SECONDS:
            self.announce(leased)
        else:
            asyncio.get_running_loop().call_later(QUIET_SECONDS, announce_if_running)

    def can_make_way(self, turns: Sequence[Turn]) -> bool:
        batches = (self._running[self._slots_by_turn[turn]].batch for turn in turns)
        return self.is_open and any(
            can_end_early(len(batch.items), batch.expected_seconds) for batch in batches
        )

    def make_way(self, turns: Sequence[Turn]) -> None:
        if turns and self.is_open and not any(run.is_making_way for run in self.runs):
            slot = self._slots_by_turn[turns[0]]
            slot.make_way(self._running[slot])

    def start(self, leased: Leased, turn: Turn, on_finish: Callable[[Turn], None]) -> None:
        def finish() -> None:
            del self._slots_by_turn[turn]
            on_finish(turn)

        def give_back_rest(kept: int, seconds: float) -> None:
            cut = {"kept": kept, "seconds": seconds}
            self._reporter.report(BatchGivenBack.model_validate(reference_to(leased.batch) | cut))

        task = leased.lane.task
        run = BatchRun(leased.batch, task, self._config.tasks[task], give_back_rest)
        # The slot used last is the one whose process is warm.
        slot = self._idle.pop()
        self._running[slot] = run
        self._slots_by_turn[turn] = slot
        self._starts.put_nowait((slot, leased, finish))

    def abort(self) -> None:
        """Kill the running items. They go back with the unstarted ones, and spend no attempt."""
        if not self._abort.done():
            self._abort.set_result(None)

    async def dismiss(self) -> None:
        await asyncio.gather(*(slot.dismiss() for slot in self._idle))

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                while True:
                    group.create_task(self._run_batch(*await self._starts.get()))
        finally:
            for slot in [*self._idle, *self._running]:
                slot.close()

    async def _run_batch(self, slot: Slot, leased: Leased, on_finish: Callable[[], None]) -> None:
        run = self._running[slot]
        span = self._telemetry.on_start(run.batch)
        run.traceparent = span.traceparent
        await slot.run(run)
        report = await finished_report(run, time.monotonic() - run.started_at, self._store)
        self._reporter.settle(leased.lease, report)
        self._telemetry.on_finish(span, report, run.spans)
        on_finish()
        del self._running[slot]
        self._idle.append(slot)
        self._changed.set()

"""Looks at every run again and again, and moves each on.

Every replica does this, with no leader. Names make a deed that is done twice harmless, and
revisions let only one replica record each change.
"""

import asyncio
import logging
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from fairlane_contracts.config import Config
from fairlane_contracts.errors import InputError, UnavailableError
from fairlane_contracts.logs import about
from fairlane_contracts.records import ItemError
from fairlane_pipelines.ending import outcome_of, remove_lists
from fairlane_pipelines.opening import NotYet, open_run
from fairlane_pipelines.policy.progress import item_error
from fairlane_pipelines.policy.run import Run
from fairlane_pipelines.policy.sight import Sight
from fairlane_pipelines.reconciling import reconcile
from fairlane_pipelines.runner import Runner
from fairlane_runtime.database import Database
from fairlane_runtime.outages import despite_outages
from fairlane_runtime.store import Store
from fairlane_scheduler.order_items import OrderItems
from fairlane_scheduler.pipelines import records, reports
from fairlane_scheduler.pipelines.records import RunRow
from fairlane_scheduler.rounds import Round
from fairlane_scheduler.telemetry import Telemetry

log = logging.getLogger("fairlane")

IDLE_SECONDS = 2
# However many runs change, the API server is asked no more often than this.
SHORTEST_LOOK_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 30
# The rest of the threads stay free for the orders of other tasks.
RUNS_AT_ONCE = 3


class Driver:
    def __init__(
        self,
        runner: Runner,
        config: Config,
        database: Database,
        store: Store,
        items: OrderItems,
        in_round: Callable[[Callable[[Round], None]], Awaitable[None]],
        telemetry: Telemetry,
    ) -> None:
        self._telemetry = telemetry
        self._runner = runner
        self._config = config
        self._database = database
        self._store = store
        self._items = items
        self._in_round = in_round
        self._woken = asyncio.Event()
        self._opening = asyncio.Semaphore(RUNS_AT_ONCE - 1)
        self._moving = asyncio.Semaphore(RUNS_AT_ONCE)
        self._busy: set[str] = set()
        self._errors: Counter[str] = Counter()

    def wake(self) -> None:
        self._woken.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                self._woken.clear()
                rows, sights = await despite_outages(self._look)
                for row in rows:
                    self._busy.add(row.name)
                    group.create_task(self._tend(row, sights))
                await asyncio.sleep(SHORTEST_LOOK_SECONDS)
                with suppress(TimeoutError):
                    pause = self._runner.look_seconds if rows or self._busy else IDLE_SECONDS
                    await asyncio.wait_for(self._woken.wait(), pause - SHORTEST_LOOK_SECONDS)

    async def _look(self) -> tuple[list[RunRow], dict[str, Sight]]:
        """Records first, so that no sight is older than the record that it is held against."""
        busy = set(self._busy)
        rows = await self._database.read(partial(records.needing_care, now=time.time()))
        rows = [row for row in rows if row.name not in busy]
        volumes = [row.run.volume for row in rows if row.run]
        return rows, await asyncio.to_thread(self._runner.look, volumes) if volumes else {}

    async def _tend(self, row: RunRow, sights: dict[str, Sight]) -> None:
        try:
            if row.run is None:
                async with self._opening:
                    await self._open(row)
            else:
                async with self._moving:
                    await self._move(row, row.run, sights.get(row.run.volume, Sight()))
            del self._errors[row.name]
        except Exception as error:
            # One run's trouble must not stop the others, or the scheduler.
            is_fault = not isinstance(error, UnavailableError)
            log.warning("%s: %s; trying again", _whose(row), error, exc_info=is_fault)
            self._errors[row.name] += 1
            longest = min(0.1 * 2 ** min(self._errors[row.name], 10), LONGEST_BACKOFF_SECONDS)
            await asyncio.sleep(random.uniform(longest / 2, longest))
        finally:
            self._busy.remove(row.name)

    async def _open(self, row: RunRow) -> None:
        request, position = row.ticket.request, row.ticket.position
        try:
            key = (request.order_id, request.received_at)
            found = await self._items.read(key, range(position, position + 1))
        except InputError as error:
            await self._end(row, None, item_error("UnreadableItem", str(error)))
            return
        if found is None or not row.is_wanted:
            await self._database.write(partial(records.delete, row=row))
            return
        task = self._config.tasks.get(request.task)
        (index,), (item,) = found.indexes or [position], found.values
        opened = await asyncio.to_thread(
            open_run, request, index, item, task, self._store, time.time()
        )
        match opened:
            case NotYet():
                await self._in_round(partial(reports.on_not_yet, row, opened))
            case ItemError():
                await self._end(row, None, opened)
            case Run():
                begin = partial(records.begin, row=row, run=opened, now=time.time())
                await self._database.write(begin)
                self.wake()

    async def _move(self, row: RunRow, run: Run, sight: Sight) -> None:
        if not row.is_wanted and not run.abandoned:
            await self._save(row, run.changed(abandoned=True, closing_since=time.time()))
            return
        move = await asyncio.to_thread(reconcile, run, sight, self._runner, time.time())
        if move.made:
            ids = about(run.order_id, row.ticket.traceparent)
            log.info("%s: started %s", _whose(row), ", ".join(move.made), extra=ids)
            await self._undo_if_late(run.volume)
        if move.run != run:
            await self._save(row, move.run)
        elif move.is_over:
            if run.abandoned:
                await self._database.write(partial(records.delete, row=row))
            else:
                await self._end(row, run, await asyncio.to_thread(outcome_of, run, self._store))
            await asyncio.to_thread(remove_lists, run, self._store)

    async def _undo_if_late(self, volume: str) -> None:
        """Another replica may have ended the run, or be ending it with no sight of this deed."""
        run = await self._database.read(partial(records.run_on, volume=volume))
        if run and run.closing_since is None:
            return
        sight = (await asyncio.to_thread(self._runner.look, [volume])).get(volume, Sight())
        if run:
            await asyncio.to_thread(reconcile, run, sight, self._runner, time.time())
        else:
            await asyncio.to_thread(self._runner.remove, volume, sight)

    async def _save(self, row: RunRow, run: Run) -> None:
        await self._database.write(partial(records.save, row=row, run=run))
        self.wake()

    async def _end(self, row: RunRow, run: Run | None, outcome: object) -> None:
        seconds = (run.closing_since or 0) - run.started_at if run else 0
        report = await asyncio.to_thread(
            reports.finished, row.ticket, outcome, seconds, self._store
        )
        span = self._telemetry.on_run(row.ticket, since=run.started_at if run else time.time())
        report = report.model_copy(update={"traceparent": span.traceparent})
        await self._in_round(partial(reports.on_end, row, run, report))
        span.end(error=outcome.type if isinstance(outcome, ItemError) else None)


def _whose(row: RunRow) -> str:
    index = row.run.index if row.run else row.ticket.position
    return f"item {index} of the order {row.ticket.request.order_id}"

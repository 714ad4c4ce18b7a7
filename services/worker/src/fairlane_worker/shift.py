"""A worker's working life: take batches until told to stop, then wait, abort and leave."""

import asyncio
import logging
from contextlib import suppress

from fairlane_worker.crew import Crew
from fairlane_worker.feed import Leased
from fairlane_worker.intake import Intake
from fairlane_worker.policy.shares import Turn
from fairlane_worker.reporter import Reporter

log = logging.getLogger("fairlane")

# No broker can say that a lane is empty, so a worker with `--max-batches` leaves after this.
NO_WORK_SECONDS = 5
# If the broker or the store is down at the end, the scheduler recovers what goes unreported.
LAST_REPORT_SECONDS = 10


class Shift:
    def __init__(self, intake: Intake, crew: Crew, reporter: Reporter) -> None:
        self._intake = intake
        self._crew = crew
        self._reporter = reporter

    async def work(self, max_batches: int | None) -> None:
        """Return only with `max_batches`, once that many have finished or no work comes."""
        taken = 0
        while taken != max_batches:
            await self._crew.until_idle(1)
            try:
                async with asyncio.timeout(NO_WORK_SECONDS if max_batches else None):
                    leased, turn = await self._intake.take()
            except TimeoutError:
                break
            taken += 1
            if leased.batch.alone:
                await self._run_alone(leased, turn)
                continue
            self._crew.start(leased, turn, self._intake.finish)
            self._crew.announce_soon(leased, turn)
            if taken != max_batches:
                self._intake.lease_ahead(turn, leased.batch.expected_seconds)
        self._crew.is_open = False
        await self._crew.until_idle(self._crew.slots)

    async def drain(self, grace_seconds: float) -> None:
        """Call this once `work` has ended or been cancelled."""
        self._crew.is_open = False
        if self._crew.runs and grace_seconds:
            log.info("draining: running items have up to %g s", grace_seconds)
        self._intake.give_back_surplus()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._crew.until_idle(self._crew.slots), grace_seconds)
        self._crew.abort()
        try:
            async with asyncio.timeout(LAST_REPORT_SECONDS):
                await self._crew.until_idle(self._crew.slots)
                self._intake.give_back_surplus()
                await self._reporter.flush()
        except TimeoutError:
            log.warning("leaving with reports unsent; their batches will run again")
        await self._crew.dismiss()

    async def _run_alone(self, leased: Leased, turn: Turn) -> None:
        self._crew.is_open = False
        try:
            await self._crew.until_idle(self._crew.slots)
            # If the batch kills this worker, the scheduler must already know that it started.
            self._crew.announce(leased)
            await self._reporter.flush()
        except asyncio.CancelledError:
            leased.give_back(self._reporter)
            raise
        self._crew.start(leased, turn, self._intake.finish)
        await self._crew.until_idle(self._crew.slots)
        self._crew.is_open = True

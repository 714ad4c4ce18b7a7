"""Runs a job's items, one after another or several at once, and journals them in their order."""

import asyncio
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO, Protocol

import psutil

from fairlane_contracts.handling import Context, running
from fairlane_worker.child.handler import Handler, raised
from fairlane_worker.child.setup import event_loop
from fairlane_worker.child.wire import Job, Outcome, is_grown


class Spans(Protocol):
    def of_job(self, job: Job, write: Callable[[bytes], object]) -> AbstractContextManager[bool]:
        """Yields whether its items are traced."""

    def of_item(self, index: int) -> AbstractContextManager[Callable[[Outcome], None]]: ...


class JobRun:
    def __init__(self, handler: Handler, job: Job, journal: BinaryIO, spans: Spans | None) -> None:
        self._handler = handler
        self._job = job
        self._journal = journal
        self._spans = spans
        self._written = 0
        self._process = psutil.Process() if job.memory_limit else None

    def run(self) -> bool:
        """Return False if this process has grown too large for another item."""
        job = self._job
        with self._spans.of_job(job, self._write) if self._spans else nullcontext(False) as traced:
            try:
                setup = self._handler.setup.enter() if self._handler.setup else None
            except Exception as error:
                self._write(raised(error).line)
                return True
            shared = job.model_dump(include={"task", "order_id", "tenant", "attempt", "retry_of"})
            context = Context(**shared, setup=setup)
            spans = self._spans if traced else None
            try:
                if job.concurrency > 1:
                    event_loop().run_until_complete(self._run_together(context, spans))
                    return not self._is_grown()
                return self._run_in_turn(context, spans)
            finally:
                running.set(None)

    def _items(self) -> Iterator[tuple[int, int, Any]]:
        """Each item after its number in the job and its index, for as long as one may start."""
        job = self._job
        for number, item in enumerate(job.items):
            if number and (time.monotonic() > job.deadline or self._written >= job.journal_bytes):
                return
            yield number, job.indexes[number] if job.indexes else job.first + number, item

    def _run_in_turn(self, context: Context, spans: Spans | None) -> bool:
        job = self._job
        limit = job.memory_limit
        for _, index, item in self._items():
            earlier_peak = _peak_bytes() if limit else 0
            running.set((context, index))
            if spans:
                with spans.of_item(index) as note:
                    note(outcome := self._handler.attempt(item, job.spelling))
            else:
                outcome = self._handler.attempt(item, job.spelling)
            # The worker looks only now and then. The peak shows what came and went in between.
            if limit and (peak := _peak_bytes()) > max(job.memory_at_birth + limit, earlier_peak):
                self._write(Outcome.over_memory(peak - job.memory_at_birth, limit).line)
                return False
            self._written += self._write(outcome.line)
            if limit and self._is_grown():
                return False
        return True

    async def _run_together(self, context: Context, spans: Spans | None) -> None:
        job = self._job
        items = self._items()
        early: dict[int, Outcome] = {}
        journalled = 0

        async def attempt(index: int, item: Any) -> Outcome:
            running.set((context, index))
            with spans.of_item(index) if spans else nullcontext(lambda _: None) as note:
                outcome = await self._handler.attempt_async(item, job.spelling, job.timeout_seconds)
                note(outcome)
            return outcome

        async def take_turns() -> None:
            nonlocal journalled
            for number, index, item in items:
                # A task each, so that what one item sets or cancels reaches no other.
                early[number] = await asyncio.create_task(attempt(index, item))
                self._written += len(early[number].body)
                while journalled in early:
                    self._write(early.pop(journalled).line)
                    journalled += 1

        await asyncio.gather(*(take_turns() for _ in range(min(job.concurrency, len(job.items)))))

    def _write(self, line: bytes) -> int:
        written = self._journal.write(line)
        self._journal.flush()
        return written

    def _is_grown(self) -> bool:
        job = self._job
        if self._process is None or job.memory_limit is None:
            return False
        return is_grown(self._process.memory_info().rss - job.memory_at_birth, job.memory_limit)


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

"""Runs one batch at a time in a child process, and enforces the task's limits from outside it.

The worker and the slot agree on a give-back with no message between them. The slot starts no item
after the batch's deadline. So once that has passed, the journal shows which item may still be
running, and every later one can go back.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from fairlane_contracts import limits
from fairlane_contracts.events import Batch
from fairlane_contracts.tasks import TaskConfig
from fairlane_worker.child.wire import DONE, Job, Outcome, is_grown
from fairlane_worker.processes import SlotProcess, Zygote, describe_exit

# A timeout is late by at most a look, and memory has that long to grow unseen.
LOOK_SECONDS = 0.1
MEMORY_LOOK_SECONDS = 0.025


@dataclass
class BatchRun:
    batch: Batch
    task_name: str
    task: TaskConfig
    # Called with how many items are kept.
    on_overrun: Callable[[int], None]
    started_at: float = field(default_factory=time.monotonic)
    outcomes: list[Outcome] = field(default_factory=list)
    outcome_bytes: int = 0
    overran: bool = False

    @property
    def deadline(self) -> float:
        return self.started_at + self.batch.give_back_after

    @property
    def has_next_item(self) -> bool:
        if not self.outcomes:
            return True
        within = time.monotonic() < self.deadline and self.outcome_bytes < limits.REPORT_BYTES
        return within and len(self.outcomes) < len(self.batch.items)

    def record(self, outcomes: list[Outcome]) -> None:
        self.outcomes += outcomes
        self.outcome_bytes += sum(len(outcome.body) for outcome in outcomes)


class Slot:
    def __init__(self, zygote: Zygote, abort: asyncio.Future[None]) -> None:
        self._zygote = zygote
        self._abort = abort
        self._kept: SlotProcess | None = None

    async def run(self, run: BatchRun) -> None:
        """Fill in the outcomes of the first items. An abort leaves the running item with none."""
        if self._kept and self._is_unfit(self._kept, run):
            await self._discard(self._kept)
        while run.has_next_item and not self._abort.done():
            if run.task.fresh_process:
                process = await self._zygote.fork()
            else:
                process = self._kept = self._kept or await self._zygote.fork()
            if not await self._run_job(process, run) or run.task.fresh_process:
                await self._discard(process)

    def close(self) -> None:
        if self._kept:
            self._kept.close()

    def _is_unfit(self, process: SlotProcess, run: BatchRun) -> bool:
        limit = run.task.memory_limit
        if limit is None or run.task.fresh_process:
            return process.exited.done()
        # The attempt before may have failed for what earlier items left behind.
        grown = is_grown(process.memory.used(limit), limit)
        return process.exited.done() or grown or run.batch.attempt > 1

    async def _discard(self, process: SlotProcess) -> None:
        await process.kill()
        process.close()
        if process is self._kept:
            self._kept = None

    async def _run_job(self, process: SlotProcess, run: BatchRun) -> bool:
        """Return whether the process can be used again."""
        job = _next_job(process, run)
        answer = asyncio.create_task(process.ask(job))
        try:
            verdict = await self._watch(process, answer, run, len(job.items))
        finally:
            answer.cancel()
        if answer.done() and not answer.cancelled():
            run.record(process.read_journal())
            process.clear_journal()
            return answer.result() == DONE
        await process.kill()
        await asyncio.wait([answer])
        outcomes = process.read_journal()
        # An item that finished just before the kill must not pass its blame to the next.
        if verdict and len(outcomes) == verdict.item < len(job.items):
            outcomes.append(verdict.outcome)
        run.record(outcomes)
        return False

    async def _watch(
        self, process: SlotProcess, answer: asyncio.Task[bytes], run: BatchRun, items: int
    ) -> "_Verdict | None":
        limit = run.task.memory_limit
        look = MEMORY_LOOK_SECONDS if limit else LOOK_SECONDS
        endings: list[asyncio.Future[object]] = [answer, process.exited, self._abort]  # type: ignore[list-item]
        journal_bytes = 0
        finished = 0
        item_started_at = time.monotonic()
        while True:
            await asyncio.wait(endings, timeout=look, return_when=asyncio.FIRST_COMPLETED)
            if answer.done() or self._abort.done():
                return None
            now = time.monotonic()
            if process.journal_bytes != journal_bytes:
                journal_bytes = process.journal_bytes
                finished = len(process.read_journal())
                item_started_at = now
            if process.exited.done():
                message = f"the item's process {describe_exit(process.exited.result())}"
                return _Verdict(finished, Outcome.of_error("ProcessDied", message, final=False))
            if limit and (used := process.memory.used(limit)) > limit:
                return _Verdict(finished, Outcome.over_memory(used, limit))
            if now - item_started_at > run.task.timeout_seconds:
                message = f"still running after timeout_seconds = {run.task.timeout_seconds:g}"
                return _Verdict(finished, Outcome.of_error("Timeout", message, final=False))
            if now > run.deadline and not run.overran:
                run.overran = True
                kept = len(run.outcomes) + min(finished + 1, items)
                if kept < len(run.batch.items):
                    run.on_overrun(kept)


@dataclass(frozen=True)
class _Verdict:
    """Why a job was stopped, and which of its items was running."""

    item: int
    outcome: Outcome


def _next_job(process: SlotProcess, run: BatchRun) -> Job:
    first = len(run.outcomes)
    return Job(
        task=run.task_name,
        items=run.batch.items[first : first + 1 if run.task.fresh_process else None],
        spelling=run.batch.spelling,
        deadline=run.deadline,
        journal_bytes=limits.REPORT_BYTES - run.outcome_bytes,
        memory_limit=run.task.memory_limit,
        memory_at_birth=process.memory.at_birth,
    )

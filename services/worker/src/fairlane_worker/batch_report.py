"""Turns a batch's outcomes into its report. Large values go to the store."""

import asyncio
from functools import partial

from pydantic_core import from_json

from fairlane_contracts import limits
from fairlane_contracts.events import BatchFinished, Failure, StoredValue
from fairlane_contracts.records import ItemError
from fairlane_runtime.outages import despite_outages
from fairlane_runtime.store import Store
from fairlane_worker.child.wire import DEFERRED, FINAL_ERROR, VALUE, Deferral, Outcome
from fairlane_worker.slot import BatchRun

# Items that run at once can together pass REPORT_BYTES by far. The report must fit a message.
INLINE_BYTES = 4 * limits.MIB
BRIEF_CHARACTERS = 200


async def finished_report(run: BatchRun, seconds: float, store: Store) -> BatchFinished:
    batch = run.batch
    values = []
    failures = []
    stored = []
    room = INLINE_BYTES
    for position, line in enumerate(run.outcomes, batch.first):
        size = len(line) - 1
        if line[0] == VALUE[0] and size <= limits.INLINE_RESULT_BYTES and size <= room:
            values.append(line[1:])
            room -= size
            continue
        outcome = Outcome(line[:1], line[1:])
        values.append(b"null")
        if outcome.mark == VALUE:
            location = await despite_outages(partial(asyncio.to_thread, store.put, outcome.body))
            stored.append(StoredValue(position=position, location=location))
        else:
            failures.append(_failure(position, outcome, is_brief=size > room))
            room = max(room - size, 0)
    return BatchFinished(
        traceparent=run.traceparent,
        lane=batch.lane,
        number=batch.number,
        order_id=batch.order_id,
        first=batch.first,
        values=from_json(b"[" + b",".join(values) + b"]"),
        failures=failures,
        stored=stored,
        seconds=seconds,
        report_bytes=run.outcome_bytes,
    )


def _failure(position: int, outcome: Outcome, *, is_brief: bool) -> Failure:
    deferral = Deferral.model_validate_json(outcome.body) if outcome.mark == DEFERRED else None
    error = deferral.error if deferral else outcome.error
    if is_brief:
        error = ItemError(type=error.type, message=error.message[:BRIEF_CHARACTERS])
    return Failure(
        position=position,
        error=error,
        final=outcome.mark == FINAL_ERROR,
        retry_after=deferral.seconds if deferral else None,
    )

"""Decides whether an order can run. It reads the store, so it runs outside transactions."""

import time

from fairlane_contracts import limits
from fairlane_contracts.config import Config, lane_name
from fairlane_contracts.errors import InputError
from fairlane_contracts.events import OrderAccepted, OrderRejected, SubmitOrder
from fairlane_contracts.records import Payload
from fairlane_runtime.payloads import PayloadWriter, check_order_size, chunk_ends
from fairlane_runtime.store import Store
from fairlane_runtime.store_paths import check_location
from fairlane_scheduler.policy.state import Terms

Decision = OrderAccepted | OrderRejected


def decide(order: SubmitOrder, config: Config, store: Store) -> Decision:
    facts = order.model_dump(include={"order_id", "task", "tenant", "on_failure", "retry_of"})
    facts |= {
        "digest": order.digest(),
        "received_at": time.time(),
        "traceparent": order.traceparent,
    }
    try:
        config.task(order.task)
        payload = _checked_payload(order, store)
    except InputError as error:
        return OrderRejected(**facts, reason=str(error))
    tier = config.tier_for(payload.total)
    return OrderAccepted(**facts, tier=tier, payload=payload, spelling=order.spelling)


def terms_of(order: OrderAccepted, config: Config) -> Terms:
    task = config.task(order.task)
    pool = config.pools_by_lane.get(lane_name(order.task, order.tier))
    is_job = pool is not None and config.pools[pool].job_per_item
    return Terms(
        tenant=order.tenant,
        chunk_ends=chunk_ends(order.payload),
        on_failure=order.on_failure,
        max_attempts=task.max_attempts,
        backoff_seconds=task.backoff_seconds,
        guessed_cost=task.seconds_per_item,
        max_batch_items=1 if is_job or task.pipeline else task.max_batch_items,
        spelling=order.spelling,
        is_large=len(config.tiers) > 1 and config.tiers[order.tier].max_items is None,
        is_pipeline=task.pipeline is not None,
        received_at=order.received_at,
        retry_of=order.retry_of,
        max_deferrals=task.max_deferrals,
        concurrency=task.concurrency,
        traceparent=order.traceparent,
    )


def _checked_payload(order: SubmitOrder, store: Store) -> Payload:
    if (order.items is None) == (order.chunks is None):
        raise InputError("an order must have either `items` or `chunks`")
    if order.indexes is not None and len(order.indexes) != len(order.items or ()):
        raise InputError("`indexes` must have one entry for each of `items`")
    if order.chunks:
        check_order_size(order.total, len(order.chunks))
        for chunk in order.chunks:
            check_location(chunk.location)
            check_location(chunk.indexes_location or chunk.location)
        # The two ends show a producer that wrote to another store, without a call for each chunk.
        for chunk in (order.chunks[0], order.chunks[-1]):
            store.check(chunk.location, limits.CHUNK_BYTES)
        return Payload(chunks=order.chunks)
    # Packing the items again applies the limits, and moves a long order to the store.
    writer = PayloadWriter(store)
    for position, item in enumerate(order.items or ()):
        writer.add(item, order.indexes[position] if order.indexes else None)
    return writer.finish()

"""Which event causes what. A group of events is applied in one transaction."""

from collections.abc import Sequence
from dataclasses import replace

import sqlalchemy as sa
from pydantic_core import to_json

from fairlane_aggregator import gauges, outcomes
from fairlane_aggregator.order import Order
from fairlane_aggregator.queries import find_order
from fairlane_aggregator.tables import files, orders, pauses, payloads
from fairlane_contracts.events import (
    BatchFinished,
    ItemsFailed,
    OrderAccepted,
    OrderCancelled,
    OrderCompleted,
    OrderRejected,
    PauseChanged,
    SchedulerAlive,
    SubmissionRefused,
    WorkerBusy,
)

OfOrder = OrderAccepted | OrderRejected | OrderCancelled | BatchFinished | ItemsFailed
Recorded = OfOrder | SubmissionRefused | WorkerBusy | SchedulerAlive | PauseChanged
Completion = OrderCompleted | SubmissionRefused

ADD_ORDER = orders.insert().returning(orders.c.key)
ADD_PAYLOAD = payloads.insert()
UPDATE_ORDER = orders.update().where(orders.c.key == sa.bindparam("order_key"))


def on_progress(
    connection: sa.Connection, events: Sequence[Recorded], tally: gauges.Tally, now: float
) -> list[Completion]:
    """Return what must be published to the completions topic."""
    completions: list[Completion] = []
    of_orders: list[OfOrder] = []
    for event in events:
        match event:
            case SubmissionRefused():
                completions.append(event)
            case WorkerBusy():
                gauges.record_worker(connection, event, now)
            case SchedulerAlive():
                gauges.record_scheduler(connection, event, now)
            case PauseChanged():
                pauses.record(connection, event)
            case _:
                of_orders.append(event)
    completions += _update_orders(connection, of_orders, tally, now)
    tally.save(connection, now)
    return completions


def _update_orders(
    connection: sa.Connection, events: Sequence[OfOrder], tally: gauges.Tally, now: float
) -> list[OrderCompleted]:
    completions = []
    loaded: dict[str, Order] = {}
    as_loaded: dict[str, Order] = {}
    for event in events:
        if event.order_id not in loaded:
            loaded[event.order_id] = _find_or_add(connection, event.order_id, now)
            as_loaded[event.order_id] = replace(loaded[event.order_id])
        order = loaded[event.order_id]
        _note_files(connection, order, event, now)
        if not order.has_ended:
            _apply(connection, order, event, tally)
            if completion := order.end_if_due(now):
                completions.append(completion)
                tally.ended.append(order)
    for order in loaded.values():
        before = vars(as_loaded[order.id])
        if changes := {name: value for name, value in vars(order).items() if value != before[name]}:
            connection.execute(UPDATE_ORDER, {"order_key": order.key, **changes})
    return completions


def _apply(connection: sa.Connection, order: Order, event: OfOrder, tally: gauges.Tally) -> None:
    match event:
        case OrderAccepted() if not order.is_known:
            order.accept(event)
            tally.arrive(event)
            row = {"order_key": order.key, "payload": event.payload.model_dump_json()}
            connection.execute(ADD_PAYLOAD, row)
        case OrderRejected() if not order.is_known:
            order.reject(event)
        case OrderCancelled():
            order.cancelled = True
        case BatchFinished():
            _record_successes(connection, order, event, tally)
        case ItemsFailed():
            _record_failures(connection, order, event, tally)


def _record_successes(
    connection: sa.Connection, order: Order, report: BatchFinished, tally: gauges.Tally
) -> None:
    values = enumerate(report.values, report.first)
    lines = {position: to_json(value, inf_nan_mode="null") for position, value in values}
    for stored in report.stored:
        lines[stored.position] = outcomes.STORED + stored.location.encode()
    # A failed attempt is no outcome. The scheduler says when an item has failed for good.
    for failure in report.failures:
        lines.pop(failure.position, None)
    if added := outcomes.record(connection, order.key, _in_order(lines, order), failed=False):
        seconds = report.seconds * added / len(report.values)
        order.succeeded += added
        order.worked_seconds += seconds
        tally.work(report.lane, added, seconds)


def _record_failures(
    connection: sa.Connection, order: Order, event: ItemsFailed, tally: gauges.Tally
) -> None:
    lines = {one.position: one.error.model_dump_json().encode() for one in event.failures}
    if added := outcomes.record(connection, order.key, _in_order(lines, order), failed=True):
        order.failed += added
        tally.failed[order.lane] += added
        order.first_error = order.first_error or next(iter(lines.values())).decode()


def _in_order(lines: dict[int, bytes], order: Order) -> dict[int, bytes]:
    if not order.is_known or not lines or max(lines) < order.total:
        return lines
    return {position: line for position, line in lines.items() if position < order.total}


def _find_or_add(connection: sa.Connection, order_id: str, now: float) -> Order:
    if order := find_order(connection, order_id):
        return order
    order = Order(0, order_id, received_at=now)
    row = {name: value for name, value in vars(order).items() if name != "key"}
    order.key = connection.execute(ADD_ORDER, row).scalar_one()
    return order


def _note_files(connection: sa.Connection, order: Order, event: OfOrder, now: float) -> None:
    """Even those of a report that comes too late, which nothing else would remove."""
    locations: list[str | None] = []
    if isinstance(event, BatchFinished):
        locations = [stored.location for stored in event.stored]
    elif isinstance(event, OrderAccepted) and not order.is_known:
        for chunk in event.payload.chunks or ():
            locations += [chunk.location, chunk.indexes_location]
    rows = [{"order_key": order.key, "location": one, "noted_at": now} for one in locations if one]
    if rows:
        connection.execute(files.insert(), rows)

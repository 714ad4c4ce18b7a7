"""Applies what workers report. A report may come twice, late or before an earlier one."""

from fairlane_contracts.events import (
    BatchAlive,
    BatchEvent,
    BatchFinished,
    BatchGivenBack,
    BatchLost,
    BatchStarted,
    ItemsFailed,
)
from fairlane_scheduler.policy import batch_size, recovery
from fairlane_scheduler.policy.attempts import land
from fairlane_scheduler.policy.state import Flight, PacedLane


def apply_report(lane: PacedLane, report: BatchEvent, now: float) -> list[ItemsFailed]:
    flight = lane.traffic.flights.get(report.number)
    if flight is None or flight.order_id != report.order_id:
        return []
    match report:
        case BatchStarted():
            note_start(lane, flight, now)
        case BatchAlive():
            flight.heard_at = now
        case BatchGivenBack(kept=0):
            return land(lane, flight, now, seconds=0, unrun=[flight.span], failures=[])
        case BatchGivenBack():
            note_start(lane, flight, now)
            _shorten(lane, flight, report)
        case BatchFinished():
            note_start(lane, flight, now)
            return _finish(lane, flight, report, now)
        # Brokers also redeliver what a live worker holds. For those, heartbeats decide.
        case BatchLost() if flight.waiting:
            return recovery.lose(lane, flight, now)
    return []


def note_start(lane: PacedLane, flight: Flight, now: float) -> None:
    flight.heard_at = now
    if not flight.started:
        flight.started = True
        lane.traffic.recent_starts.append(now)


def _shorten(lane: PacedLane, flight: Flight, report: BatchGivenBack) -> None:
    if report.kept < flight.span.count:
        order = lane.edit(flight.order_id)
        order.returned.append(flight.span.after(report.kept))
        flight.span = flight.span.head(report.kept)
        batch_size.measure_overrun(order, report.kept, report.seconds)


def _finish(
    lane: PacedLane, flight: Flight, report: BatchFinished, now: float
) -> list[ItemsFailed]:
    attempted = len(report.values)
    if attempted:
        order = lane.edit(flight.order_id)
        batch_size.measure(order, attempted, report.seconds, report.report_bytes)
        lane.traffic.last_cost = order.cost
    failures = {one.position: one for one in report.failures}
    return land(
        lane,
        flight,
        now,
        seconds=report.seconds,
        unrun=[flight.span.after(attempted)],
        failures=[failures[at] for at in sorted(failures) if at in flight.span.positions],
    )

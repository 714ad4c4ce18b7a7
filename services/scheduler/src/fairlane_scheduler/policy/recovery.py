"""Finds batches that will never report, and sends their items out again.

A held batch is lost when its heartbeats stop. A waiting one is harder: it may have been purged or
never published, or it may just be waiting for a worker. Publishing a copy to find out would run
slow items twice whenever the fleet is busy. So the scheduler publishes a *probe*, which a worker
answers without using a slot. A batch that two later probes have passed is no longer on the lane.
"""

import math
from dataclasses import replace

from fairlane_contracts.events import Failure, ItemsFailed, Probe
from fairlane_contracts.records import ItemError
from fairlane_scheduler.policy.attempts import land
from fairlane_scheduler.policy.state import Flight, PacedLane, Span

FIRST_PROBE_SECONDS = 5
LONGEST_PROBE_SECONDS = 60
PROBES_TO_PASS = 2
# Time for the report of a worker that took the batch just before the probes.
REPORT_SECONDS = 2
# Finds one item among ten thousand in three rounds, with no ten thousand messages.
MOST_PIECES = 32
WORKER_LOST = ItemError(
    type="WorkerLost", message="the worker died or went silent while this item was all it ran"
)


def next_probe(lane: PacedLane, now: float) -> Probe | None:
    traffic = lane.traffic
    doubted = [
        flight
        for flight in traffic.flights.values()
        if flight.waiting
        and now - flight.published_at >= FIRST_PROBE_SECONDS
        and len(flight.passed_by) < PROBES_TO_PASS
    ]
    wait = min(FIRST_PROBE_SECONDS * 2 ** min(traffic.unanswered_probes, 8), LONGEST_PROBE_SECONDS)
    confirming = not traffic.unanswered_probes and any(flight.passed_by for flight in doubted)
    if not doubted or (now - traffic.probed_at < wait and not confirming):
        return None
    traffic.probed_at = now
    traffic.unanswered_probes += 1
    return Probe(lane=lane.name, number=traffic.take_number())


def note_probe_taken(lane: PacedLane, number: int, now: float) -> None:
    lane.traffic.unanswered_probes = 0
    for flight in lane.traffic.flights.values():
        counts = len(flight.passed_by) < PROBES_TO_PASS and number not in flight.passed_by
        if flight.waiting and flight.number < number and counts:
            flight.passed_by.append(number)
            flight.passed_at = now


def recover(
    lane: PacedLane, now: float, listening_since: float, lease_seconds: float
) -> list[ItemsFailed]:
    """Silence counts only while the scheduler was listening, so that an outage loses no batch."""
    failed = []
    for flight in list(lane.traffic.flights.values()):
        if flight.heard_at is not None:
            lost = now - max(flight.heard_at, listening_since) > lease_seconds
        else:
            passed = len(flight.passed_by) >= PROBES_TO_PASS
            lost = passed and now - max(flight.passed_at, listening_since) > REPORT_SECONDS
        order = lane.orders.get(flight.order_id)
        # A pipeline's run is in the database, and cannot be lost.
        if lost and order and not order.terms.is_pipeline:
            failed += lose(lane, flight, now)
    return failed


def lose(lane: PacedLane, flight: Flight, now: float) -> list[ItemsFailed]:
    """Only an item that had a worker to itself is blamed, and spends an attempt."""
    span = flight.span
    if flight.started and span.alone and span.count == 1:
        failure = Failure(position=span.first, error=WORKER_LOST)
        return land(lane, flight, now, seconds=flight.charged, unrun=[], failures=[failure])
    again = replace(span, losses=span.losses + 1)
    unrun = _pieces(again) if again.alone else [again]
    return land(lane, flight, now, seconds=0, unrun=unrun, failures=[])


def _pieces(span: Span) -> list[Span]:
    size = math.ceil(span.count / MOST_PIECES)
    return [span.after(offset).head(size) for offset in range(0, span.count, size)]

"""Which event causes what. Each function runs inside a round."""

from collections.abc import Sequence

import sqlalchemy as sa

from fairlane_contracts.config import lane_name
from fairlane_contracts.errors import InputError
from fairlane_contracts.events import (
    BatchEvent,
    BatchFinished,
    BatchStarted,
    CancelOrder,
    Event,
    Failure,
    OrderAccepted,
    OrderCancelled,
    OrderCompleted,
    OrdersPurged,
    ProbeTaken,
    SubmissionRefused,
    Switch,
    id_conflict,
    subject_of,
)
from fairlane_contracts.records import ItemError
from fairlane_runtime.payloads import BadLineError
from fairlane_scheduler import pausing
from fairlane_scheduler.admission import Decision, terms_of
from fairlane_scheduler.policy import fair_share, recovery
from fairlane_scheduler.policy.attempts import land
from fairlane_scheduler.policy.pacing import Cut
from fairlane_scheduler.policy.reports import apply_report
from fairlane_scheduler.policy.state import LiveOrder, PacedLane
from fairlane_scheduler.rounds import Round
from fairlane_scheduler.tables import order_ids, pauses

# A cancel can overtake its order. One for a mistyped id must not spoil that id for ever.
EARLY_CANCEL_SECONDS = 3600

SEEN = sa.select(order_ids).where(order_ids.c.id == sa.bindparam("id"))
ADD_ID = order_ids.insert()

Request = Decision | CancelOrder | Switch


def on_orders(requests: Sequence[Request], this: Round) -> None:
    for request in requests:
        if isinstance(request, Switch):
            pausing.on_switch(request, this)
            continue
        seen = this.connection.execute(SEEN, {"id": request.order_id}).first()
        if seen is None or seen.digest is None:
            cancelled = seen is not None and this.now - seen.seen_at < EARLY_CANCEL_SECONDS
            if seen is not None:
                this.connection.execute(order_ids.delete().where(order_ids.c.id == seen.id))
            _first_request(request, this, cancelled=cancelled)
        elif isinstance(request, CancelOrder):
            if request.digest in (None, seen.digest):
                _drop(request.order_id, this)
                this.events.append(OrderCancelled(order_id=request.order_id))
        elif request.digest != seen.digest:
            reason = id_conflict(request.order_id)
            this.events.append(SubmissionRefused(order_id=request.order_id, reason=reason))


def _first_request(request: Decision | CancelOrder, this: Round, *, cancelled: bool) -> None:
    digest = None if isinstance(request, CancelOrder) else request.digest
    row = {"id": request.order_id, "digest": digest, "seen_at": this.now}
    this.connection.execute(ADD_ID, row)
    if isinstance(request, CancelOrder):
        return
    this.events.append(request)
    if cancelled:
        this.events.append(OrderCancelled(order_id=request.order_id))
    elif isinstance(request, OrderAccepted) and request.payload.total:
        order = LiveOrder(request.order_id, terms_of(request, this.config))
        name = lane_name(request.task, request.tier)
        lane = this.ledger.open_order(this.connection, name, order, request.payload)
        fair_share.join(lane, order, step=this.config.scheduler.batch_seconds)
        subjects = [subject_of(task=request.task), subject_of(order_id=order.id)]
        paused = pauses.among(this.connection, *subjects)
        lane.traffic.paused, order.paused = (subject in paused for subject in subjects)
        lane.traffic.paused_itself = bool(paused.get(subjects[0]))


def on_progress(reports: Sequence[BatchEvent | ProbeTaken], this: Round) -> None:
    for report in reports:
        lane = this.ledger.lanes.get(report.lane)
        if lane is None or not lane.orders:
            continue
        if isinstance(report, ProbeTaken):
            recovery.note_probe_taken(lane, report.number, this.now)
        else:
            on_report(lane, report, this)


def on_report(lane: PacedLane, report: BatchEvent, this: Round) -> None:
    flight = lane.traffic.flights.get(report.number)
    is_start = isinstance(report, BatchStarted | BatchFinished)
    if is_start and flight and not flight.started and flight.span.is_very_first:
        this.waits.append((lane.name, this.now - lane.orders[flight.order_id].terms.received_at))
    if isinstance(report, BatchFinished):
        pausing.on_attempts(lane, report, this)
    this.events += apply_report(lane, report, this.now)


def on_completions(events: Sequence[Event], this: Round) -> None:
    """An order can end before its last batch here, when one thought lost reports after all."""
    for event in events:
        if isinstance(event, OrderCompleted):
            _drop(event.order_id, this)
        elif isinstance(event, OrdersPurged):
            _forget(event, this)


def on_tick(listening_since: float, this: Round) -> None:
    lease_seconds = this.config.worker.lease_seconds
    for lane in this.ledger.lanes.values():
        this.events += recovery.recover(lane, this.now, listening_since, lease_seconds)
        if probe := recovery.next_probe(lane, this.now):
            this.outgoing.append(probe)


def on_unreadable(cut: Cut, cause: InputError, this: Round) -> None:
    """A bad line fails its own item, and a bad chunk fails the whole batch."""
    lane = this.ledger.lanes[cut.lane]
    if flight := lane.traffic.flights.get(cut.number):
        bad = cut.span.positions
        if isinstance(cause, BadLineError):
            bad = range(cause.position, cause.position + 1)
        rest = [
            cut.span.head(bad.start - cut.span.first),
            cut.span.after(bad.stop - cut.span.first),
        ]
        error = ItemError(type="UnreadableItem", message=str(cause))
        failures = [Failure(position=at, error=error, final=True) for at in bad]
        this.events += land(lane, flight, this.now, seconds=0, unrun=rest, failures=failures)


def _drop(order_id: str, this: Round) -> None:
    if lane := this.ledger.lane_of(order_id):
        lane.drop(order_id)


def _forget(purged: OrdersPurged, this: Round) -> None:
    """The ids are free again. One that has been taken again since is left alone."""
    same = order_ids.c.id.in_(purged.order_ids) & (order_ids.c.seen_at <= purged.at)
    gone = this.connection.scalars(order_ids.delete().where(same).returning(order_ids.c.id)).all()
    for order_id in gone:
        _drop(order_id, this)
    pauses.forget(this.connection, gone)

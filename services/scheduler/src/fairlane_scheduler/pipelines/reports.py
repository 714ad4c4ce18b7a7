"""Reports on a run's batch as a worker would, in the transaction that ends its record."""

from dataclasses import replace

from pydantic_core import to_json

from fairlane_contracts import limits
from fairlane_contracts.events import BatchFinished, Failure, StoredValue
from fairlane_contracts.records import ItemError
from fairlane_pipelines.opening import NotYet
from fairlane_pipelines.policy.run import Run
from fairlane_runtime.store import Store
from fairlane_scheduler.handlers import on_report
from fairlane_scheduler.pipelines import records
from fairlane_scheduler.pipelines.records import RunRow, Ticket
from fairlane_scheduler.policy.attempts import land
from fairlane_scheduler.rounds import Round


def finished(ticket: Ticket, outcome: object, seconds: float, store: Store) -> BatchFinished:
    """A failure is final, since each stage has had its attempts."""
    failures, stored = [], []
    if isinstance(outcome, ItemError):
        failures.append(Failure(position=ticket.position, error=outcome, final=True))
    elif len(encoded := to_json(outcome)) > limits.INLINE_RESULT_BYTES:
        stored.append(StoredValue(position=ticket.position, location=store.put(encoded)))
    return BatchFinished(
        lane=ticket.lane,
        number=ticket.number,
        order_id=ticket.request.order_id,
        first=ticket.position,
        values=[None if failures or stored else outcome],
        failures=failures,
        stored=stored,
        seconds=max(seconds, 0),
    )


def on_end(row: RunRow, run: Run | None, report: BatchFinished, this: Round) -> None:
    if run and run.keep_until:
        is_ours = records.save(this.connection, row, run, run.keep_until)
    else:
        is_ours = records.delete(this.connection, row)
    if is_ours:
        this.events.append(report)
        on_report(this.ledger.lanes[report.lane], report, this)


def on_not_yet(row: RunRow, not_yet: NotYet, this: Round) -> None:
    """The item goes back to its order, so that it holds no slot while it waits."""
    lane = this.ledger.lanes[row.ticket.lane]
    flight = lane.traffic.flights.get(row.ticket.number)
    if records.delete(this.connection, row) and flight:
        waiting = sum(len(order.returned) for order in lane.orders.values())
        later = replace(flight.span, not_before=not_yet.among(waiting, this.now))
        land(lane, flight, this.now, seconds=0, unrun=[later], failures=[])

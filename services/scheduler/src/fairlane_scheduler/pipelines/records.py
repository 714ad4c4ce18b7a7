"""The rows of runs. A replica changes one only if no other has since it was read."""

from dataclasses import dataclass

import sqlalchemy as sa
from pydantic import TypeAdapter

from fairlane_pipelines.opening import Request
from fairlane_pipelines.policy.progress import resume
from fairlane_pipelines.policy.run import Run, digest_of
from fairlane_scheduler.policy.pacing import Cut
from fairlane_scheduler.policy.traces import is_in_orders_trace
from fairlane_scheduler.tables import live_orders, runs


@dataclass(frozen=True)
class Ticket:
    """The batch of one item that a run answers for."""

    lane: str
    number: int
    position: int
    request: Request
    # Of its order.
    traceparent: str | None = None
    is_in_orders_trace: bool = True


TICKET = TypeAdapter(Ticket)


@dataclass(frozen=True)
class RunRow:
    name: str
    revision: int
    ticket: Ticket
    # None until its inputs have been found.
    run: Run | None
    is_wanted: bool


def add(connection: sa.Connection, cut: Cut) -> None:
    terms = cut.terms
    name = digest_of(cut.order_id, terms.received_at, cut.lane, cut.number)
    task = cut.lane.partition(".")[0]
    request = Request(name, task, terms.tenant, cut.order_id, terms.retry_of, terms.received_at)
    ticket = TICKET.dump_json(
        Ticket(
            cut.lane,
            cut.number,
            cut.span.first,
            request,
            terms.traceparent,
            is_in_orders_trace(cut),
        )
    ).decode()
    row = {"name": name, "order_id": cut.order_id, "revision": 0, "ticket": ticket}
    connection.execute(runs.insert(), row)


def needing_care(connection: sa.Connection, now: float) -> list[RunRow]:
    """All but those whose volumes are kept for a retry."""
    query = (
        sa.select(runs, live_orders.c.id.label("live"))
        .outerjoin_from(runs, live_orders, runs.c.order_id == live_orders.c.id)
        .where(runs.c.keep_until.is_(None) | (runs.c.keep_until < now))
    )
    return [
        RunRow(
            row.name,
            row.revision,
            TICKET.validate_json(row.ticket),
            Run.model_validate_json(row.state) if row.state else None,
            is_wanted=row.live is not None and row.keep_until is None,
        )
        for row in connection.execute(query)
    ]


def begin(connection: sa.Connection, row: RunRow, run: Run, now: float) -> bool:
    """Of two retries at once, only the first gets the volume that was kept."""
    if not _is_current(connection, row):
        return False
    kept = sa.select(runs).where(runs.c.resume_key == run.resume_key, runs.c.keep_until > now)
    if failed := connection.execute(kept.order_by(runs.c.keep_until.desc())).first():
        resumed = resume(run, Run.model_validate_json(failed.state))
        if resumed != run:
            connection.execute(runs.delete().where(runs.c.name == failed.name))
        run = resumed
    return save(connection, row, run)


def save(connection: sa.Connection, row: RunRow, run: Run, keep_until: float | None = None) -> bool:
    fields = {
        "revision": row.revision + 1,
        "state": run.model_dump_json(exclude_defaults=True),
        "volume": run.volume,
        "resume_key": run.resume_key,
        "keep_until": keep_until,
    }
    return bool(connection.execute(runs.update().where(_same(row)), fields).rowcount)


def delete(connection: sa.Connection, row: RunRow) -> bool:
    return bool(connection.execute(runs.delete().where(_same(row))).rowcount)


def run_on(connection: sa.Connection, volume: str) -> Run | None:
    state = connection.scalar(sa.select(runs.c.state).where(runs.c.volume == volume))
    return Run.model_validate_json(state) if state else None


def _is_current(connection: sa.Connection, row: RunRow) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(_same(row)))))


def _same(row: RunRow) -> sa.ColumnElement[bool]:
    return (runs.c.name == row.name) & (runs.c.revision == row.revision)

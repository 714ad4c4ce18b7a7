"""Keeps each item's first outcome. A row holds a run of neighbours, so a batch costs one insert."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby, islice

import sqlalchemy as sa

from fairlane_aggregator.tables import outcomes
from fairlane_contracts import limits

# A line is a result or an error as JSON, or this mark and a result's location in the store.
STORED = b"@"

_in_order = outcomes.c.order_key == sa.bindparam("key")
_earlier = outcomes.alias()
_run_before = (
    sa.select(sa.func.max(_earlier.c.first))
    .where(_earlier.c.order_key == sa.bindparam("key"), _earlier.c.first <= sa.bindparam("start"))
    .scalar_subquery()
)
_overlapping = (
    _in_order,
    outcomes.c.first >= sa.func.coalesce(_run_before, 0),
    outcomes.c.first < sa.bindparam("end"),
    outcomes.c.stop > sa.bindparam("start"),
)
ADD = outcomes.insert()
SPANS = sa.select(outcomes.c.first, outcomes.c.stop, outcomes.c.failed).where(*_overlapping)
RUNS = sa.select(outcomes).where(*_overlapping).order_by(outcomes.c.first)
SIZES = (
    sa.select(outcomes.c.stop, sa.func.length(outcomes.c.lines))
    .where(*_overlapping)
    .order_by(outcomes.c.first)
)


@dataclass(frozen=True)
class Run:
    first: int
    failed: bool
    lines: list[bytes]


def record(connection: sa.Connection, key: int, lines: Mapping[int, bytes], *, failed: bool) -> int:
    """Add the outcomes of those positions that have none, and return how many that was."""
    if not lines:
        return 0
    fresh = dict(lines)
    for span in connection.execute(SPANS, _bounds(key, range(min(lines), max(lines) + 1))):
        for position in range(span.first, span.stop):
            fresh.pop(position, None)
    rows = [
        {
            "order_key": key,
            "first": run[0],
            "stop": run[-1] + 1,
            "failed": failed,
            "lines": b"\n".join([fresh[position] for position in run]),
        }
        for run in _runs(sorted(fresh))
    ]
    if rows:
        connection.execute(ADD, rows)
    return len(fresh)


def within_bytes(connection: sa.Connection, key: int, positions: range, max_bytes: int) -> range:
    """Shorten `positions` to the first whose outcomes come to about `max_bytes`."""
    size = 0
    for stop, length in connection.execute(SIZES, _bounds(key, positions)).all():
        size += length
        if size >= max_bytes:
            return range(positions.start, min(stop, positions.stop))
    return positions


def read(connection: sa.Connection, key: int, positions: range) -> Iterator[Run]:
    """Those parts of `positions` that have outcomes, in order."""
    for row in connection.execute(RUNS, _bounds(key, positions)).all():
        first = max(row.first, positions.start)
        lines = row.lines.split(b"\n")[first - row.first : positions.stop - row.first]
        yield Run(first, row.failed, lines)


def failures(connection: sa.Connection, key: int, start: int, limit: int) -> dict[int, bytes]:
    """The first errors from `start` on, by position."""
    query = RUNS.where(outcomes.c.failed).limit(limit)
    found = (
        (position, line)
        for run in connection.execute(query, _bounds(key, range(start, limits.ORDER_ITEMS))).all()
        for position, line in enumerate(run.lines.split(b"\n"), run.first)
        if position >= start
    )
    return dict(islice(found, limit))


def not_succeeded(connection: sa.Connection, key: int, positions: range) -> list[int]:
    left = set(positions)
    for span in connection.execute(SPANS, _bounds(key, positions)):
        if not span.failed:
            left.difference_update(range(span.first, span.stop))
    return sorted(left)


def _bounds(key: int, positions: range) -> dict[str, int]:
    return {"key": key, "start": positions.start, "end": positions.stop}


def _runs(positions: list[int]) -> Iterator[range]:
    if positions and positions[-1] - positions[0] + 1 == len(positions):
        yield range(positions[0], positions[-1] + 1)
        return
    for _, pairs in groupby(enumerate(positions), key=lambda pair: pair[1] - pair[0]):
        run = [position for _, position in pairs]
        yield range(run[0], run[-1] + 1)

"""Pages of an order's results, and of the items that it left unfinished."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from fairlane_aggregator import outcomes
from fairlane_aggregator.order import Order
from fairlane_aggregator.outcomes import Run
from fairlane_aggregator.queries import read_payload
from fairlane_contracts import limits
from fairlane_contracts.records import Payload
from fairlane_contracts.status import IndexedItem, ItemPage
from fairlane_runtime.payloads import PayloadReader, chunk_ends
from fairlane_runtime.store import Store

PAGE_BYTES = 2 * limits.MIB

# Results are already JSON, so a page is pieced together and nothing is parsed.
SUCCEEDED = b'{"index":%d,"state":"succeeded","value":%b,"error":null}'
FAILED = b'{"index":%d,"state":"failed","value":null,"error":%b}'
SKIPPED = b'{"index":%d,"state":"skipped","value":null,"error":null}'


@dataclass(frozen=True)
class EncodedPage:
    results: list[bytes]
    next: int | None

    def as_json(self) -> bytes:
        after = b"null" if self.next is None else b"%d" % self.next
        return b'{"results":[%b],"next":%b}' % (b",".join(self.results), after)


def result_page(
    connection: sa.Connection, store: Store, order: Order, positions: range, *, gaps: bool
) -> EncodedPage:
    """While the order runs, a page stops at the first unfinished item, unless `gaps` is set."""
    positions = range(positions.start, min(positions.stop, order.total))
    if not positions:
        return EncodedPage([], None)
    positions = outcomes.within_bytes(connection, order.key, positions, PAGE_BYTES)
    indexes: Sequence[int] = positions
    if order.reindexed:
        payload = read_payload(connection, order)
        positions = _within_chunk(payload, positions)
        indexes = PayloadReader(store, 1).indexes(payload, positions)
    results: list[bytes] = []
    start = at = positions.start
    stored_bytes = 0
    for run in [*outcomes.read(connection, order.key, positions), Run(positions.stop, False, [])]:
        if order.has_ended:
            results += [SKIPPED % index for index in indexes[at - start : run.first - start]]
        elif run.first > at and not gaps:
            return EncodedPage(results, at)
        form = FAILED if run.failed else SUCCEEDED
        for position, line in enumerate(run.lines, run.first):
            if line[0] == outcomes.STORED[0]:
                if stored_bytes > PAGE_BYTES:
                    return EncodedPage(results, position)
                line = store.get(line[1:].decode(), limits.RESULT_BYTES)
                stored_bytes += len(line)
            results.append(form % (indexes[position - start], line))
        at = run.first + len(run.lines)
    return EncodedPage(results, _next_start(positions, order))


def unfinished_page(connection: sa.Connection, store: Store, order: Order, start: int) -> ItemPage:
    if start >= order.total:
        return ItemPage(items=[], next=None)
    payload = read_payload(connection, order)
    positions = _within_chunk(payload, range(start, order.total))
    entries = []
    if wanted := outcomes.not_succeeded(connection, order.key, positions):
        reader = PayloadReader(store, 1)
        items = reader.items(payload, positions)
        indexes = reader.indexes(payload, positions)
        entries = [IndexedItem(index=indexes[at - start], item=items[at - start]) for at in wanted]
    return ItemPage(items=entries, next=_next_start(positions, order))


def _within_chunk(payload: Payload, positions: range) -> range:
    ends = chunk_ends(payload)
    return range(positions.start, min(positions.stop, ends[bisect_right(ends, positions.start)]))


def _next_start(positions: range, order: Order) -> int | None:
    return positions.stop if positions.stop < order.total else None

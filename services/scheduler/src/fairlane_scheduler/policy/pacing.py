"""Keeps a short stretch of batches waiting on a lane, and cuts the next from the fairest order."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass

from fairlane_contracts import limits
from fairlane_scheduler.policy import fair_share
from fairlane_scheduler.policy.batch_size import aim_seconds, batch_size, give_back_after
from fairlane_scheduler.policy.state import Flight, LiveOrder, PacedLane, Span, Terms

SMALLEST_WINDOW = 2
RECENT_SECONDS = 0.5
# A window must last from a start until its replacement starts, or it shrinks by itself.
RECENT_ROUND_TRIPS = 8
# How many tenants can each have a full window of first batches waiting.
SKIPPING_TENANTS = 8
# An order whose items all fail must not turn into a list of all its items.
MOST_RETURNED_SPANS = 1000


@dataclass(frozen=True)
class Cut:
    """A batch to publish, before its items are read."""

    lane: str
    number: int
    order_id: str
    terms: Terms
    span: Span
    expected_seconds: float | None
    give_back_after: float


@dataclass(frozen=True)
class _Stretch:
    window: int
    batch_seconds: float
    running: int
    skipped: list[Flight]
    room: int


def top_up(lane: PacedLane, now: float, batch_seconds: float) -> list[Cut]:
    stretch = _measure_stretch(lane, now, batch_seconds)
    cuts = _first_batches(lane, now, stretch)
    return cuts + _fair_batches(lane, now, stretch, stretch.room, limits.CHUNK_ITEMS)


def cut_one(lane: PacedLane, now: float, batch_seconds: float, most_items: int) -> Cut | None:
    """For a throttled task, where new orders that skipped the window could take all it allows."""
    stretch = _measure_stretch(lane, now, batch_seconds)
    cuts = _fair_batches(lane, now, stretch, min(stretch.room, 1), most_items)
    return cuts[0] if cuts else None


def _measure_stretch(lane: PacedLane, now: float, batch_seconds: float) -> _Stretch:
    traffic = lane.traffic
    recent = max(RECENT_SECONDS, RECENT_ROUND_TRIPS * lane.round_trip)
    traffic.recent_starts = [at for at in traffic.recent_starts if now - at < recent]
    window = SMALLEST_WINDOW + len(traffic.recent_starts)
    waiting = [flight for flight in traffic.flights.values() if flight.waiting]
    running = len(traffic.flights) - len(waiting)
    skipped = [flight for flight in waiting if flight.skipped_window]
    return _Stretch(
        window, batch_seconds, running, skipped, room=window - len(waiting) + len(skipped)
    )


def _first_batches(lane: PacedLane, now: float, stretch: _Stretch) -> list[Cut]:
    """A new order skips the window, within limits that keep a flood of orders from queueing."""
    by_tenant = Counter(lane.orders[flight.order_id].terms.tenant for flight in stretch.skipped)
    room = SKIPPING_TENANTS * stretch.window - len(stretch.skipped)
    if room <= 0:
        return []
    cuts: list[Cut] = []
    for order in lane.orders.values():
        if order.is_new and not order.paused and by_tenant[order.terms.tenant] < stretch.window:
            by_tenant[order.terms.tenant] += 1
            edited = lane.edit(order.id)
            cuts.append(_cut(lane, edited, now, stretch, limits.CHUNK_ITEMS, skip_window=True))
            if len(cuts) == room:
                break
    return cuts


def _fair_batches(
    lane: PacedLane, now: float, stretch: _Stretch, room: int, most_items: int
) -> list[Cut]:
    if room <= 0:
        return []
    ready: defaultdict[str, list[LiveOrder]] = defaultdict(list)
    for order in lane.orders.values():
        if _is_ready(order, now):
            ready[order.terms.tenant].append(order)
    cuts: list[Cut] = []
    while ready and len(cuts) < room:
        order = fair_share.serve_least(lane, ready)
        cuts.append(_cut(lane, order, now, stretch, most_items, skip_window=False))
        if not _is_ready(order, now):
            others = [other for other in ready.pop(order.terms.tenant) if other is not order]
            if others:
                ready[order.terms.tenant] = others
    return cuts


def _is_ready(order: LiveOrder, now: float) -> bool:
    """Asked of every live order in a round, so it builds nothing."""
    if order.paused:
        return False
    if order.cursor < order.terms.total and len(order.returned) < MOST_RETURNED_SPANS:
        return True
    return any(span.not_before <= now for span in order.returned)


def _next_span(order: LiveOrder, now: float) -> Span:
    for span in order.returned:
        if span.not_before <= now:
            return span
    ends = order.terms.chunk_ends
    return Span(order.cursor, ends[bisect_right(ends, order.cursor)] - order.cursor)


def _cut(
    lane: PacedLane,
    order: LiveOrder,
    now: float,
    stretch: _Stretch,
    most_items: int,
    *,
    skip_window: bool,
) -> Cut:
    source = _next_span(order, now)
    aim = aim_seconds(order, stretch.batch_seconds, stretch.running)
    size = batch_size(order, aim, lane.traffic.last_cost, source.count)
    span = source.head(min(size, most_items))
    if source.first == order.cursor:
        order.cursor += span.count
    else:
        place = order.returned.index(source)
        rest = source.after(span.count)
        order.returned[place : place + 1] = [rest] if rest.count else []
    estimate = span.count * (order.cost or lane.traffic.last_cost or order.terms.guessed_cost)
    fair_share.charge(lane, order, estimate)
    order.flying += 1
    number = lane.traffic.take_number()
    lane.traffic.flights[number] = Flight(number, order.id, span, estimate, now, skip_window)
    return Cut(
        lane=lane.name,
        number=number,
        order_id=order.id,
        terms=order.terms,
        span=span,
        expected_seconds=None if order.cost is None else estimate,
        give_back_after=give_back_after(order, aim, estimate),
    )

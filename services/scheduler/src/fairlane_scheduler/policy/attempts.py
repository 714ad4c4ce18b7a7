"""What becomes of a batch's items when it lands: done, tried again later, or failed for good."""

from dataclasses import replace

from fairlane_contracts.events import Failure, ItemsFailed
from fairlane_contracts.handling import Fail
from fairlane_scheduler.policy import fair_share
from fairlane_scheduler.policy.state import Flight, LiveOrder, PacedLane, Span, Terms

LONGEST_BACKOFF_SECONDS = 300
# Each failure may carry a long traceback, and the event must fit in a message.
FAILURES_AN_EVENT = 100


def backoff(terms: Terms, failed_attempt: int) -> float:
    doubled = terms.backoff_seconds * 2.0 ** (failed_attempt - 1)
    return min(doubled, max(LONGEST_BACKOFF_SECONDS, terms.backoff_seconds))


def land(
    lane: PacedLane,
    flight: Flight,
    now: float,
    *,
    seconds: float,
    unrun: list[Span],
    failures: list[Failure],
) -> list[ItemsFailed]:
    """End a flight. Its items that are neither in `unrun` nor in `failures` have succeeded."""
    order = lane.edit(flight.order_id)
    del lane.traffic.flights[flight.number]
    order.flying -= 1
    fair_share.charge(lane, order, seconds - flight.charged)
    order.returned += [span for span in unrun if span.count]
    for_good = []
    for failure in failures:
        if again := _next_try(lane, order.terms, flight.span, failure, now):
            _return(order, again, may_join=failure.position > flight.span.first)
        else:
            for_good.append(failure)
    if for_good and order.terms.on_failure == "stop":
        for_good = for_good[:1]
        lane.drop(order.id)
    elif order.is_done:
        lane.drop(order.id)
    return [
        ItemsFailed(order_id=order.id, failures=for_good[start : start + FAILURES_AN_EVENT])
        for start in range(0, len(for_good), FAILURES_AN_EVENT)
    ]


def _next_try(
    lane: PacedLane, terms: Terms, source: Span, failure: Failure, now: float
) -> Span | None:
    span = replace(source, first=failure.position, count=1)
    if failure.retry_after is not None:
        if span.deferrals >= terms.max_deferrals:
            return None
        return replace(span, deferrals=span.deferrals + 1, not_before=now + failure.retry_after)
    # The fault is taken to be the task's, unless its handler has said that it is the item's.
    if lane.traffic.paused_itself and failure.error.type != Fail.__name__:
        return span
    if failure.final or span.attempt >= terms.max_attempts:
        return None
    return replace(span, attempt=span.attempt + 1, not_before=now + backoff(terms, span.attempt))


def _return(order: LiveOrder, span: Span, *, may_join: bool) -> None:
    """Neighbours that failed together are tried again together. One batch lies in one chunk."""
    if order.returned and may_join:
        last = order.returned[-1]
        if last == replace(span, first=last.first, count=span.first - last.first):
            order.returned[-1] = replace(last, count=last.count + 1)
            return
    order.returned.append(span)

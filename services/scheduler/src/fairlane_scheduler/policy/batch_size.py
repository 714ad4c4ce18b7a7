"""How many items go into a batch. Cost is measured by order, since a task's orders differ."""

from fairlane_contracts import limits
from fairlane_scheduler.policy.state import LiveOrder

# Longer batches on a larger fleet keep a lane near this many batches a second.
BATCHES_A_SECOND = 100
# A few quick items say little about the rest.
GROWTH = 4
# Of items that run at once. With fewer, a slot idles while each batch's slowest item ends.
WAVES = 4
SHORTEST_GIVE_BACK_SECONDS = 0.2
SMALLEST_COST = 1e-7


def aim_seconds(batch_seconds: float, running_batches: int) -> float:
    return max(batch_seconds, running_batches / BATCHES_A_SECOND)


def give_back_after(order: LiveOrder, aim: float, expected_seconds: float) -> float:
    """A batch of items that run at once is meant to be longer than the aim."""
    seconds = max(aim, expected_seconds) if order.terms.concurrency > 1 else aim
    return max(2 * seconds, SHORTEST_GIVE_BACK_SECONDS)


def batch_size(order: LiveOrder, aim: float) -> int:
    at_once = order.terms.concurrency
    wanted = 1 if order.cost is None else round(aim / order.cost)
    size = min(
        max(wanted, WAVES * at_once) if at_once > 1 else wanted,
        max(GROWTH * order.finished, at_once),
        limits.CHUNK_ITEMS,
        order.terms.max_batch_items or limits.CHUNK_ITEMS,
        int(limits.REPORT_BYTES / 2 / max(order.report_bytes, 1)),
    )
    return max(size, 1)


def measure(order: LiveOrder, items: int, seconds: float, report_bytes: int) -> None:
    cost = max(seconds / items, SMALLEST_COST)
    order.cost = cost if order.cost is None else (order.cost + cost) / 2
    order.report_bytes = report_bytes / items
    order.finished += items


def measure_overrun(order: LiveOrder, items: int, seconds: float) -> None:
    """The items are slower than was thought. Waiting for the last would cut more long batches."""
    order.cost = max(order.cost or SMALLEST_COST, seconds / items)

"""How many items go into a batch. Cost is measured by order, since a task's orders differ."""

from fairlane_contracts import limits
from fairlane_scheduler.policy.state import LiveOrder

# Longer batches on a larger fleet keep a lane near this many batches a second.
BATCHES_A_SECOND = 100
# A few quick items say little about the rest.
GROWTH = 32
FIRST_ITEMS = 8
# Times `batch_seconds`. Workers end such a batch early for a small order, so that waits no longer.
STRETCH = 8
# For each slot, of what is left of an order.
LAST_BATCHES = 3
# Of items that run at once. With fewer, a slot idles while each batch's slowest item ends.
WAVES = 4
# Less work than this ends sooner in the batch before it than in one of its own.
REMAINDER_SECONDS = 0.04
SHORTEST_GIVE_BACK_SECONDS = 0.2
GUESS_SECONDS = 0.05
SMALLEST_COST = 1e-7


def aim_seconds(order: LiveOrder, batch_seconds: float, running_batches: int) -> float:
    """A large order's batches are longer, until its end is near and they would not spread."""
    aim = max(batch_seconds, running_batches / BATCHES_A_SECOND)
    if not order.terms.is_large or order.cost is None:
        return aim
    seconds_left = (order.terms.total - order.finished) * order.cost
    spread = seconds_left / (LAST_BATCHES * (running_batches + 1))
    return max(aim, min(STRETCH * batch_seconds, spread))


def give_back_after(order: LiveOrder, aim: float, expected_seconds: float) -> float:
    usual = max(2 * aim, SHORTEST_GIVE_BACK_SECONDS)
    if order.terms.concurrency > 1:
        # A batch of items that run at once is meant to be longer than the aim.
        return max(usual, 2 * expected_seconds) if order.cost else usual
    # One that was sized by another order's cost is soon given up.
    return usual if order.cost else min(usual, max(3 * expected_seconds, GUESS_SECONDS))


def batch_size(order: LiveOrder, aim: float, lanes_cost: float | None, at_hand: int) -> int:
    """`lanes_cost` is that of the lane's last batch, which is all there is to go by at first."""
    at_once = order.terms.concurrency
    cost = order.cost or lanes_cost
    wanted = round(aim / cost) if cost else 1
    if cost and (at_hand - wanted) * cost < REMAINDER_SECONDS:
        wanted = at_hand
    size = min(
        max(wanted, WAVES * at_once) if at_once > 1 else wanted,
        max(GROWTH * order.finished, FIRST_ITEMS, at_once),
        limits.CHUNK_ITEMS,
        order.terms.max_batch_items or limits.CHUNK_ITEMS,
        int(limits.REPORT_BYTES / 2 / max(order.report_bytes, 1)),
    )
    return max(size, 1)


def measure(order: LiveOrder, items: int, seconds: float, report_bytes: int) -> None:
    cost = max(seconds / items, SMALLEST_COST)
    # The past counts for half at most. The first batches are so short as to be mostly overhead.
    past = min(order.finished, items)
    order.cost = ((order.cost or cost) * past + cost * items) / (past + items)
    order.report_bytes = report_bytes / items
    order.finished += items


def measure_overrun(order: LiveOrder, items: int, seconds: float) -> None:
    """The items are slower than was thought. Waiting for the last would cut more long batches."""
    order.cost = max(order.cost or SMALLEST_COST, seconds / items)

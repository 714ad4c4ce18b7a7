"""Which batches go into their order's trace, which must stay small enough to be kept."""

from fairlane_contracts import limits
from fairlane_scheduler.policy.pacing import Cut

# Of one item, in its order's trace. Later ones go to traces of their own.
TRIES_IN_ONE_TRACE = 3


def is_in_orders_trace(cut: Cut) -> bool:
    span = cut.span
    tries = span.attempt + span.deferrals + span.losses
    return cut.terms.total <= limits.ONE_TRACE_ITEMS and tries <= TRIES_IN_ONE_TRACE


def trace_bytes(cut: Cut) -> int:
    return limits.TRACE_BYTES // (cut.terms.total if is_in_orders_trace(cut) else 1)

"""How early to lease a batch, and how long to wait for one or to keep one."""

import math

# A leased batch that no slot takes by then goes back, for another worker.
HOLD_SECONDS = 1.0
SHORTEST_GRACE_SECONDS = 0.005
MOST_AHEAD = 1000


def grace_seconds(round_trip: float) -> float:
    """How long a lane has to answer before it counts as empty.

    With no grace, whichever lane answers first is served, and weights mean nothing.
    """
    return min(3 * round_trip + SHORTEST_GRACE_SECONDS, HOLD_SECONDS)


def extra_grace_seconds(expected_seconds: float | None) -> float:
    """How much longer to wait for a favoured lane, before giving its slot to a batch this long."""
    return min((expected_seconds or 0) / 20, HOLD_SECONDS / 2)


def batches_ahead(running: int, expected_seconds: float | None, round_trip: float) -> int:
    """Enough for the call on its way and the next, if the lane's batches are known to be short.

    Short is what would otherwise keep a slot waiting for 4% of its time.
    """
    if expected_seconds is None:
        return 0
    if expected_seconds > max(HOLD_SECONDS / 2, min(25 * round_trip, running * HOLD_SECONDS / 2)):
        return 0
    return min(math.ceil(2 * running * round_trip / max(expected_seconds, 0.005)), MOST_AHEAD)


def ends_soon(elapsed: float, expected_seconds: float | None, give_back_after: float) -> bool:
    """Whether a running batch will free its slot before a held batch would go back."""
    if expected_seconds is None or elapsed > expected_seconds + give_back_after:
        return False
    return expected_seconds - elapsed < HOLD_SECONDS


def can_end_early(items: int, expected_seconds: float | None) -> bool:
    """Whether a running batch, if asked to, would free its slot before a held one would go back."""
    return expected_seconds is not None and expected_seconds / items < HOLD_SECONDS

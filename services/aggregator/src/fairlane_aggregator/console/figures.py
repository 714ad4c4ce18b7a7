"""Works out what the console shows from the samples: shares, paces and the lines of charts."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from fairlane_aggregator.console.history import LaneSample, Sample
from fairlane_aggregator.order import Order

# Shares are taken over this many gaps between samples, which evens out single batches.
SHARE_GAPS = 3
PACE_SECONDS = 60
WIDTH, HEIGHT = 240, 44
NOTHING = LaneSample()


@dataclass(frozen=True)
class Share:
    had: float
    due: float


def shares(samples: Sequence[Sample], lane: str, pool: Sequence[str]) -> list[Share]:
    """At each sample, the lane's part of its pool's time, and what the weights would give it."""
    gaps = [Share(0, 0)]
    totals = [0.0]
    for before, after in pairwise(samples):
        worked, weights = {}, {}
        for name in pool:
            first, last = before.lanes.get(name, NOTHING), after.lanes.get(name, NOTHING)
            worked[name] = max(last.worked_seconds - first.worked_seconds, 0)
            weights[name] = min(first.weight, last.weight)
        total = sum(worked.values())
        # A lane that ran out of work was due what it had. The others divide the rest.
        contested = sum(worked[name] for name in pool if weights[name])
        due = contested * weights[lane] / sum(weights.values()) if weights[lane] else worked[lane]
        gaps.append(Share(worked[lane], due))
        totals.append(total)
    found = []
    for end in range(1, len(samples) + 1):
        recent = slice(max(end - SHARE_GAPS, 0), end)
        total = sum(totals[recent]) or 1
        had, due = sum(gap.had for gap in gaps[recent]), sum(gap.due for gap in gaps[recent])
        found.append(Share(had / total, due / total))
    return found


def seconds_left(order: Order, samples: Sequence[Sample], now: float) -> float | None:
    """At the pace of the last minute, not counting a stall that has ended. None with no pace."""
    finished = order.succeeded + order.failed
    points = [(one.at, one.finished[order.key]) for one in samples if order.key in one.finished]
    points = [point for point in points if point[0] > now - PACE_SECONDS]
    if not points or (order.received_at or 0) > now - PACE_SECONDS:
        points.insert(0, (order.received_at or now, 0))
    since, then = max(point for point in points if point[1] == points[0][1])
    if finished <= then or now <= since:
        return None
    return (order.total - finished) * (now - since) / (finished - then)


def line(samples: Sequence[Sample], values: Sequence[float], top: float) -> str:
    """The points of an SVG polyline."""
    start = samples[0].at
    span = (samples[-1].at - start) or 1
    return " ".join(
        f"{(sample.at - start) / span * WIDTH:.1f},{HEIGHT * (1 - value / (top or 1)):.1f}"
        for sample, value in zip(samples, values, strict=True)
    )


def duration(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:.{int(seconds < 10 * length)}f} {unit}"
    return f"{max(seconds, 0):.{int(seconds < 10)}f} s"

"""The scheduler's policy under lost, repeated and reordered messages."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairlane_contracts.events import (
    BatchAlive,
    BatchFinished,
    BatchGivenBack,
    BatchLost,
    BatchStarted,
    Failure,
)
from fairlane_contracts.records import ItemError
from fairlane_scheduler.policy import fair_share, recovery
from fairlane_scheduler.policy.attempts import backoff
from fairlane_scheduler.policy.pacing import MOST_RETURNED_SPANS, top_up
from fairlane_scheduler.policy.reports import apply_report
from fairlane_scheduler.policy.state import LiveOrder, PacedLane, Terms

LEASE = 60
ERROR = ItemError(type="ValueError", message="no")


def lane_with(*chunk_ends, **terms):
    lane = PacedLane("lane")
    fair_share.join(lane, LiveOrder("order", Terms("tenant", list(chunk_ends), **terms)), 0.05)
    return lane


def names(cut):
    return {"lane": cut.lane, "number": cut.number, "order_id": cut.order_id}


def finished(cut, count=None, failing=(), seconds=0.001):
    span = cut.span.head(cut.span.count if count is None else count)
    failures = [Failure(position=at, error=ERROR) for at in span.positions if at in failing]
    values = [0] * span.count
    return BatchFinished(
        **names(cut), first=span.first, values=values, failures=failures, seconds=seconds
    )


def sent_again(lane, now, listening_since=0):
    recovery.recover(lane, now, listening_since, LEASE)
    return [cut.span.first for cut in top_up(lane, now, 0.05)]


@settings(max_examples=150)
@given(st.randoms(use_true_random=True), st.integers(1, 400), st.integers(1, 3))
def test_every_item_gets_an_outcome_whatever_the_broker_does(random, total, max_attempts):
    chunk_ends = sorted({random.randint(1, total), total})
    lane = lane_with(*chunk_ends, max_attempts=max_attempts)
    failing = set(random.sample(range(total), total // 10))
    succeeded, failed, in_transit = set(), Counter(), []
    now = 0
    while lane.orders:
        now += random.choice([0.01, 1, 30])
        assert now < 1e6, "the order hangs"
        events = recovery.recover(lane, now, 0, LEASE)
        if probe := recovery.next_probe(lane, now):
            recovery.note_probe_taken(lane, probe.number, now)
        for cut in top_up(lane, now, 0.05):
            assert not any(cut.span.first < end < cut.span.positions.stop for end in chunk_ends)
            kept = random.randint(0, cut.span.count)
            report = finished(cut, kept, failing)
            story = [BatchStarted(**names(cut)), BatchGivenBack(**names(cut), kept=kept), report]
            story = story[: random.choice([0, 1, 2, 3, 3, 3, 3])]
            if report in story:
                succeeded |= set(cut.span.head(kept).positions) - failing
            in_transit += story * random.randint(1, 2) + [BatchLost(**names(cut))] * (kept == 1)
        random.shuffle(in_transit)
        while in_transit and random.random() < 0.9:
            events += apply_report(lane, in_transit.pop(), now)
        failed.update(failure.position for event in events for failure in event.failures)
    assert succeeded | set(failed) == set(range(total))
    assert failing <= set(failed)
    assert set(failed.values()) <= {1}
    assert not lane.traffic.flights
    assert not lane.traffic.tenants


def test_a_silent_batch_goes_out_again_after_one_lease():
    lane = lane_with(1)
    (cut,) = top_up(lane, 0, 0.05)
    apply_report(lane, BatchStarted(**names(cut)), 0)
    apply_report(lane, BatchAlive(**names(cut)), 50)
    apply_report(lane, BatchLost(**names(cut)), 51)
    assert sent_again(lane, 50 + LEASE - 1) == []
    assert sent_again(lane, 50 + LEASE + 1, listening_since=100) == []
    assert sent_again(lane, 50 + LEASE + 1) == [0]


def test_a_batch_that_waits_for_a_worker_is_never_copied():
    lane = lane_with(1)
    top_up(lane, 0, 0.05)
    probes = [now for now in range(3600) if recovery.next_probe(lane, now)]
    assert probes[:5] == [5, 15, 35, 75, 135]
    assert sent_again(lane, 3600) == []


def test_a_batch_that_two_probes_pass_goes_out_again():
    lane = lane_with(1)
    top_up(lane, 0, 0.05)
    first = recovery.next_probe(lane, 5)
    for _ in range(2):
        recovery.note_probe_taken(lane, first.number, 5)
    assert sent_again(lane, 9) == []
    recovery.note_probe_taken(lane, recovery.next_probe(lane, 9).number, 9)
    assert sent_again(lane, 10) == []
    assert sent_again(lane, 12) == [0]


def test_only_the_item_that_kills_workers_spends_attempts():
    lane = lane_with(10_000, 20_000, max_attempts=2)
    deaths, now, failed, batches = 0, 0, [], 0
    while lane.orders:
        now += LEASE + 1
        failed += recovery.recover(lane, now, 0, LEASE)
        for cut in top_up(lane, now, 0.05):
            batches += 1
            apply_report(lane, BatchStarted(**names(cut)), now)
            if 15_000 in cut.span.positions:
                deaths += 1
            else:
                assert cut.span.attempt == 1
                apply_report(lane, finished(cut, seconds=1e-6), now)
    assert [(one.position, one.error.type) for one in failed[0].failures] == [
        (15_000, "WorkerLost")
    ]
    assert deaths <= 6
    assert batches < 150


def test_attempts_back_off_exponentially_up_to_a_limit():
    lane = lane_with(1, max_attempts=4)
    tried = []
    for now in range(20):
        for cut in top_up(lane, now, 0.05):
            tried.append((now, cut.span.attempt))
            failed = apply_report(lane, finished(cut, failing={0}), now)
    assert tried == [(0, 1), (1, 2), (3, 3), (7, 4)]
    assert failed[0].failures[0].error == ERROR
    assert backoff(Terms("tenant", [1]), failed_attempt=999) == 300


@pytest.mark.parametrize("step", [1, 2], ids=["all fail", "every other fails"])
def test_an_order_that_keeps_failing_stays_small(step):
    lane = lane_with(*range(10_000, 1_000_001, 10_000), backoff_seconds=100)
    for _ in range(300):
        for cut in top_up(lane, 0, 0.05):
            report = finished(cut, failing=range(0, 10**6, step), seconds=0.001 * cut.span.count)
            apply_report(lane, report, 0)
        lane.traffic.recent_starts.clear()
    assert len(lane.orders["order"].returned) < 1.2 * MOST_RETURNED_SPANS

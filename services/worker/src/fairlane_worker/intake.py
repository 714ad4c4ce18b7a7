"""Gives a free slot the batch of the first lane in the shuffle that has one.

Asking each lane in turn would stall, since an empty lane may take a minute to say so. A lane that
has just been asked gets a short grace. One whose call stays open is empty, and costs no wait.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Protocol

import numpy as np

from fairlane_contracts.config import Config, Lane
from fairlane_contracts.topics import Topics
from fairlane_runtime.transport import Transport
from fairlane_worker.feed import Feed, Leased
from fairlane_worker.policy.lease_ahead import (
    HOLD_SECONDS,
    batches_ahead,
    extra_grace_seconds,
    grace_seconds,
)
from fairlane_worker.policy.shares import Shares, Turn
from fairlane_worker.reporter import Reporter

SWEEP_SECONDS = 0.1


class Demand(Protocol):
    slots: int

    @property
    def free(self) -> int:
        """Slots that could start a batch now."""

    @property
    def expects_free(self) -> bool:
        """Whether another soon will."""

    def can_make_way(self, turns: Sequence[Turn]) -> bool:
        """Whether one of these would end soon, if asked to."""

    def make_way(self, turns: Sequence[Turn]) -> None:
        """End one of these early, unless a slot is free or about to be."""


class Intake:
    def __init__(
        self,
        lanes: Sequence[Lane],
        config: Config,
        topics: Topics,
        transport: Transport,
        reporter: Reporter,
        demand: Demand,
    ) -> None:
        self._reporter = reporter
        self._demand = demand
        self._answered = asyncio.Event()
        self._holding = asyncio.Event()
        self._feeds = [
            Feed(
                lane,
                topics.lane_subscription(lane, config),
                transport,
                reporter,
                partial(self._wanted_from, number),
                self._on_answer,
            )
            for number, lane in enumerate(lanes)
        ]
        self._shares = Shares(
            weights=[lane.weight for lane in lanes],
            guessed_costs=[config.tasks[lane.task].seconds_per_item for lane in lanes],
            slots=demand.slots,
            share=config.worker.share,
            random=np.random.default_rng(),
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for feed in self._feeds:
                group.create_task(feed.run())
            while True:
                await self._holding.wait()
                await asyncio.sleep(SWEEP_SECONDS)
                self.give_back_surplus()

    async def take(self) -> tuple[Leased, Turn]:
        order = self._shares.order(time.monotonic())
        while True:
            self._answered.clear()
            now = time.monotonic()
            wait_until = None
            last_grace = 0.0
            for place, lane in enumerate(order):
                feed = self._feeds[lane]
                if feed.leased:
                    expected = feed.leased[0].batch.expected_seconds
                    wait_until = last_grace + extra_grace_seconds(expected)
                    if now >= wait_until:
                        turn = self._shares.start(lane, order[:place], expected, now)
                        return feed.leased.popleft(), turn
                    break
                feed.ask(max(self._demand.free, 1), grace_seconds(self._reporter.round_trip))
                last_grace = max(last_grace, feed.grace_until)
                if now < last_grace:
                    wait_until = last_grace
                    break
            with suppress(TimeoutError):
                async with asyncio.timeout(None if wait_until is None else wait_until - now):
                    await self._answered.wait()

    def lease_ahead(self, turn: Turn, expected_seconds: float | None) -> None:
        round_trip = self._reporter.round_trip
        ahead = batches_ahead(self._shares.running(turn.lane), expected_seconds, round_trip)
        # Asked now, a lane of small orders has had its grace by the time the slot is free again.
        ahead = ahead or int(self._may_overtake(turn.lane, expected_seconds or 0))
        feed = self._feeds[turn.lane]
        if len(feed.leased) < ahead:
            feed.ask(ahead - len(feed.leased) + self._demand.free, grace_seconds(round_trip))

    def finish(self, turn: Turn) -> None:
        self._shares.finish(turn, time.monotonic())

    def give_back_surplus(self) -> None:
        """Keep a batch only while a slot here is likely to take it."""
        oldest = time.monotonic() - HOLD_SECONDS if self._wanted() else float("inf")
        for feed in self._feeds:
            while feed.leased and feed.leased[0].at < oldest:
                feed.leased.popleft().give_back(self._reporter)
        if not any(feed.leased for feed in self._feeds):
            self._holding.clear()

    def _wanted(self) -> int:
        return self._demand.free or int(self._demand.expects_free)

    def _wanted_from(self, lane: int) -> int:
        """A lane that may overtake is listened to all through a long batch."""
        return self._wanted() or int(self._may_overtake(lane, 0))

    def _may_overtake(self, lane: int, seconds: float) -> bool:
        return self._demand.can_make_way(self._shares.to_overtake(lane, seconds, time.monotonic()))

    def _on_answer(self) -> None:
        self._answered.set()
        self._holding.set()
        if not self._demand.free:
            self._make_way()

    def _make_way(self) -> None:
        for lane, feed in enumerate(self._feeds):
            if feed.leased:
                batch = feed.leased[0].batch
                seconds = batch.expected_seconds or batch.give_back_after / 2
                self._demand.make_way(self._shares.to_overtake(lane, seconds, time.monotonic()))

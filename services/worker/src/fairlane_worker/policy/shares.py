"""Accounts for each lane's time on this worker, and feeds it to the shuffle."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fairlane_worker.policy.shuffle import shuffle

# What an empty lane may save up: enough to be served first, too little to take over.
CREDIT_SECONDS_A_SLOT = 1
# Single-slot workers that remember items this long all swing between lanes together.
LONG_BATCH_SECONDS = 10
# Batches that are nearer in length take turns, since ending one early costs messages.
OVERTAKEN_TIMES = 2


@dataclass(frozen=True, eq=False)
class Turn:
    """A running batch."""

    lane: int
    started_at: float
    charged: float


class Shares:
    def __init__(
        self,
        weights: Sequence[float],
        guessed_costs: Sequence[float],
        slots: int,
        share: Literal["time", "picks"],
        random: np.random.Generator,
    ) -> None:
        self._weights = np.array(weights, dtype=float)
        self._cost = np.array(guessed_costs, dtype=float)
        self._used = np.zeros(len(weights))
        self._slots = slots
        self._share = share
        self._random = random
        self._turns: set[Turn] = set()

    def order(self, now: float) -> list[int]:
        if self._share == "picks":
            return shuffle(self._weights, self._random)
        used = self._used.copy()
        for turn in self._turns:
            used[turn.lane] += max(now - turn.started_at - turn.charged, 0)
        return shuffle(self._weights, self._random, self._cost, used)

    def start(self, lane: int, passed: Sequence[int], expected: float | None, now: float) -> Turn:
        """`passed` are the lanes that came before `lane` in the order, and were empty."""
        level = self._used[lane] / self._weights[lane]
        empty = list(passed)
        least = level * self._weights[empty] - CREDIT_SECONDS_A_SLOT * self._slots
        self._used[empty] = np.maximum(self._used[empty], least)
        if expected is not None:
            self._cost[lane] = expected
        turn = Turn(lane, now, float(self._cost[lane]))
        self._used[lane] += turn.charged
        self._turns.add(turn)
        return turn

    def finish(self, turn: Turn, now: float) -> None:
        seconds = now - turn.started_at
        self._turns.remove(turn)
        self._used[turn.lane] += seconds - turn.charged
        self._cost[turn.lane] = (self._cost[turn.lane] + seconds) / 2
        if self._slots == 1 and seconds > LONG_BATCH_SECONDS:
            self._used[:] = 0

    def to_overtake(self, lane: int, seconds: float, now: float) -> list[Turn]:
        """The running batches that should end early for one this long, the last to end first.

        They are far longer than it is, and their lanes have had more than their share.
        """
        if self._share == "picks":
            return []
        levels = self._used / self._weights
        turns = []
        for turn in self._turns:
            elapsed = now - turn.started_at
            so_far = levels[turn.lane] + (elapsed - turn.charged) / self._weights[turn.lane]
            is_far_longer = max(turn.charged, elapsed) > OVERTAKEN_TIMES * seconds
            if turn.lane != lane and so_far > levels[lane] and is_far_longer:
                turns.append(turn)
        return sorted(turns, key=lambda turn: turn.started_at + turn.charged, reverse=True)

    def running(self, lane: int) -> int:
        return sum(turn.lane == lane for turn in self._turns)

"""Pauses and resumes: those that were asked for, and those of a task whose attempts fail."""

from fairlane_contracts.events import BatchFinished, Pause, PauseChanged, Switch
from fairlane_scheduler.policy.breaker import note_attempts
from fairlane_scheduler.policy.state import PacedLane
from fairlane_scheduler.rounds import Round
from fairlane_scheduler.tables import pauses

CLOCK_SLACK_SECONDS = 5


def on_switch(request: Switch, this: Round) -> None:
    change = PauseChanged(
        task=request.task,
        order_id=request.order_id,
        # One from a clock that runs ahead could not be undone.
        issued_at=min(request.issued_at, this.now + CLOCK_SLACK_SECONDS),
        paused=isinstance(request, Pause),
    )
    _apply(change, this)


def on_attempts(lane: PacedLane, report: BatchFinished, this: Round) -> None:
    """Call this before the report is applied, so that the failures that pause spend no attempt."""
    task = this.config.tasks.get(lane.task)
    is_news = report.number in lane.traffic.flights and not lane.traffic.paused
    if not (task and task.pause_at_failure_rate and is_news):
        return
    if cause := note_attempts(
        lane.traffic, report, task.pause_at_failure_rate, task.failure_window
    ):
        # PostgreSQL refuses a NUL.
        reason = "".join(char if char.isprintable() else " " for char in cause)
        _apply(PauseChanged(task=lane.task, issued_at=this.now, paused=True, reason=reason), this)


def _apply(change: PauseChanged, this: Round) -> None:
    if not pauses.record(this.connection, change):
        return
    this.events.append(change)
    if change.task:
        for lane in this.ledger.lanes_of(change.task):
            lane.traffic.paused = change.paused
            lane.traffic.paused_itself = change.reason is not None
            lane.traffic.recent_attempts = []
            lane.is_changed = True
    elif change.order_id and (holder := this.ledger.lane_of(change.order_id)):
        holder.edit(change.order_id).paused = change.paused

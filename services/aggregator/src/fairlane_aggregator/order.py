"""An order as the aggregator knows it, and the one rule by which it ends."""

from dataclasses import dataclass
from typing import Any

from fairlane_contracts.config import lane_name
from fairlane_contracts.events import OrderAccepted, OrderCompleted, OrderDecided, OrderRejected
from fairlane_contracts.records import ItemError, OrderState
from fairlane_contracts.status import OrderStatus


@dataclass
class Order:
    """Its fields are the columns of the `orders` table."""

    key: int
    id: str
    state: str = OrderState.PENDING
    task: str | None = None
    tier: str | None = None
    tenant: str | None = None
    on_failure: str | None = None
    retry_of: str | None = None
    digest: str | None = None
    spelling: dict[str, Any] | None = None
    reindexed: bool = False
    total: int = 0
    succeeded: int = 0
    failed: int = 0
    worked_seconds: float = 0
    cancelled: bool = False
    reason: str | None = None
    first_error: str | None = None
    received_at: float | None = None
    ended_at: float | None = None
    traceparent: str | None = None

    @property
    def lane(self) -> str:
        return lane_name(self.task or "", self.tier or "")

    @property
    def is_known(self) -> bool:
        return self.state != OrderState.PENDING

    @property
    def has_ended(self) -> bool:
        return self.ended_at is not None

    def accept(self, event: OrderAccepted) -> None:
        self._describe(event)
        payload = event.payload
        self.tier = event.tier
        self.total = payload.total
        self.spelling = event.spelling.model_dump() if event.spelling else None
        self.reindexed = payload.is_reindexed

    def reject(self, event: OrderRejected) -> None:
        self._describe(event)
        self.reason = event.reason

    def end_if_due(self, now: float) -> OrderCompleted | None:
        if self.state != OrderState.RUNNING or not (state := self._due_end()):
            return None
        self.state = state
        self.ended_at = now
        if self._was_stopped and (error := self._error):
            self.reason = f"an item failed with {error.type!r}, and on_failure is 'stop'"
        fields = self.status().model_dump(include=set(OrderCompleted.model_fields))
        return OrderCompleted(order_id=self.id, traceparent=self.traceparent, **fields)

    def status(self) -> OrderStatus:
        skipped = self.total - self.succeeded - self.failed if self.has_ended else 0
        error = self._error if self._was_stopped else None
        return OrderStatus.model_validate({**vars(self), "skipped": skipped, "error": error})

    def _describe(self, event: OrderDecided) -> None:
        self.state = OrderState.RUNNING
        self.task = event.task
        self.tenant = event.tenant
        self.on_failure = event.on_failure
        self.retry_of = event.retry_of
        self.digest = event.digest
        self.received_at = event.received_at
        self.traceparent = event.traceparent

    def _due_end(self) -> OrderState | None:
        if self.tier is None:
            return OrderState.REJECTED
        if self.failed and self.on_failure == "stop":
            return OrderState.FAILED
        if self.succeeded + self.failed < self.total:
            return OrderState.CANCELLED if self.cancelled else None
        if not self.failed:
            return OrderState.SUCCEEDED
        return OrderState.PARTIAL if self.succeeded else OrderState.FAILED

    @property
    def _was_stopped(self) -> bool:
        return self.state == OrderState.FAILED and self.on_failure == "stop"

    @property
    def _error(self) -> ItemError | None:
        return ItemError.model_validate_json(self.first_error) if self.first_error else None

"""What the scheduler knows about a lane. It is stored as JSON, so a new field needs a default."""

from dataclasses import dataclass, field, replace

from fairlane_contracts.records import OnFailure, Spelling

# A lost batch is usually a bystander. Lost twice, it is a suspect.
LOSSES_BEFORE_ALONE = 2


@dataclass(frozen=True)
class Span:
    """Consecutive items with the same history."""

    first: int
    count: int
    attempt: int = 1
    losses: int = 0
    deferrals: int = 0
    not_before: float = 0

    @property
    def positions(self) -> range:
        return range(self.first, self.first + self.count)

    @property
    def is_very_first(self) -> bool:
        return (self.first, self.attempt, self.losses, self.deferrals) == (0, 1, 0, 0)

    @property
    def alone(self) -> bool:
        return self.losses >= LOSSES_BEFORE_ALONE

    def head(self, count: int) -> "Span":
        return replace(self, count=min(count, self.count))

    def after(self, count: int) -> "Span":
        count = min(count, self.count)
        return replace(self, first=self.first + count, count=self.count - count)


@dataclass(frozen=True)
class Terms:
    """Fixed at admission, so that replicas with different configurations agree."""

    tenant: str
    chunk_ends: list[int]
    on_failure: OnFailure = "continue"
    max_attempts: int = 3
    backoff_seconds: float = 1
    guessed_cost: float = 1
    max_batch_items: int | None = None
    spelling: Spelling | None = None
    is_pipeline: bool = False
    # In the largest of several tiers.
    is_large: bool = False
    received_at: float = 0
    retry_of: str | None = None
    max_deferrals: int = 100
    concurrency: int = 1
    traceparent: str | None = None

    @property
    def total(self) -> int:
        return self.chunk_ends[-1]


@dataclass
class LiveOrder:
    """An order with items still to run. Its size does not depend on how many."""

    id: str
    terms: Terms
    used: float = 0
    # Items from here on have never been published.
    cursor: int = 0
    returned: list[Span] = field(default_factory=list)
    flying: int = 0
    finished: int = 0
    cost: float | None = None
    report_bytes: float = 0
    paused: bool = False

    @property
    def is_new(self) -> bool:
        return self.cursor == 0

    @property
    def is_done(self) -> bool:
        return self.cursor == self.terms.total and not self.returned and not self.flying


@dataclass
class Flight:
    """A batch that has been published and has not finished."""

    number: int
    order_id: str
    span: Span
    charged: float
    published_at: float
    skipped_window: bool = False
    started: bool = False
    # None until a worker says that it holds the batch.
    heard_at: float | None = None
    passed_by: list[int] = field(default_factory=list)
    passed_at: float = 0

    @property
    def waiting(self) -> bool:
        return self.heard_at is None


@dataclass
class Tenant:
    used: float
    order_floor: float = 0
    orders: int = 0


@dataclass
class Traffic:
    """The part of a lane that belongs to no one order."""

    next_number: int = 0
    flights: dict[int, Flight] = field(default_factory=dict)
    tenants: dict[str, Tenant] = field(default_factory=dict)
    tenant_floor: float = 0
    recent_starts: list[float] = field(default_factory=list)
    last_cost: float | None = None
    probed_at: float = 0
    unanswered_probes: int = 0
    paused: bool = False
    # These two serve a task that may pause itself: see breaker.py. Each pair is a report's
    # attempts, and how many of them failed.
    recent_attempts: list[tuple[int, int]] = field(default_factory=list)
    paused_itself: bool = False
    # These three serve a task with a `rate` or `max_slots`: see throttle.py.
    paid_until: float = 0
    turn: float = 0
    turn_floor: float = 0

    def take_number(self) -> int:
        self.next_number += 1
        return self.next_number - 1


@dataclass
class PacedLane:
    name: str
    traffic: Traffic = field(default_factory=Traffic)
    orders: dict[str, LiveOrder] = field(default_factory=dict)
    # Orders that were added, changed or dropped since the lane was saved.
    touched: set[str] = field(default_factory=set)
    # For a change to a lane with no orders, which is otherwise not looked at.
    is_changed: bool = False
    # To the broker, as this replica last measured it. It is not saved.
    round_trip: float = 0

    @property
    def task(self) -> str:
        return self.name.partition(".")[0]

    def edit(self, order_id: str) -> LiveOrder:
        self.touched.add(order_id)
        return self.orders[order_id]

    def drop(self, order_id: str) -> None:
        """Forget the order. Reports of its published batches will be ignored."""
        order = self.edit(order_id)
        del self.orders[order_id]
        traffic = self.traffic
        if order.flying:
            flights = traffic.flights.values()
            traffic.flights = {one.number: one for one in flights if one.order_id != order_id}
        tenant = traffic.tenants[order.terms.tenant]
        tenant.orders -= 1
        if not tenant.orders:
            del traffic.tenants[order.terms.tenant]

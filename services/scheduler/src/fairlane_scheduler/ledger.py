"""Keeps the lanes in memory and in the database, alike.

Every save stamps its rows with the next revision. A replica begins each transaction by reading the
rows with a later revision than it knows, which with one replica is none.
"""

import json

import sqlalchemy as sa
from pydantic import TypeAdapter

from fairlane_contracts.records import Payload
from fairlane_scheduler.policy.state import LiveOrder, PacedLane, Terms, Traffic
from fairlane_scheduler.tables import admissions, lanes, live_orders

TRAFFIC = TypeAdapter(Traffic)
TERMS = TypeAdapter(Terms)
ORDER = TypeAdapter(LiveOrder)

NEWER_LANES = sa.select(lanes).where(lanes.c.revision > sa.bindparam("known"))
PAYLOAD = sa.select(admissions.c.payload).where(admissions.c.id == sa.bindparam("key"))
UPDATE_LANE = lanes.update().where(lanes.c.name == sa.bindparam("key"))
UPDATE_ORDER = live_orders.update().where(live_orders.c.id == sa.bindparam("key"))
ADD_ORDER = live_orders.insert()
ADD_ADMISSION = admissions.insert()
DELETE_ORDER = [
    table.delete().where(table.c.id == sa.bindparam("key")) for table in (live_orders, admissions)
]


class Ledger:
    """Use it only inside `Database.write`, and replace it after a transaction that failed."""

    def __init__(self) -> None:
        self.lanes: dict[str, PacedLane] = {}
        self._revision = 0
        self._saved_traffic: dict[str, str] = {}

    def catch_up(self, connection: sa.Connection) -> None:
        known = self._revision
        for row in connection.execute(NEWER_LANES, {"known": known}).all():
            lane = self.lanes.setdefault(row.name, PacedLane(row.name))
            lane.traffic = TRAFFIC.validate_json(row.traffic)
            lane.orders = _load_orders(connection, lane, known)
            self._saved_traffic[row.name] = row.traffic
            self._revision = max(self._revision, row.revision)

    def lane_of(self, order_id: str) -> PacedLane | None:
        return next((lane for lane in self.lanes.values() if order_id in lane.orders), None)

    def lanes_of(self, task: str) -> list[PacedLane]:
        return [lane for lane in self.lanes.values() if lane.task == task]

    def open_order(
        self, connection: sa.Connection, lane_name: str, order: LiveOrder, payload: Payload
    ) -> PacedLane:
        """Make the order's rows, which `save` fills in once it has joined the lane returned."""
        blank = {"revision": 0, "state": ""}
        connection.execute(ADD_ORDER, {"id": order.id, "lane": lane_name, **blank})
        fixed = {
            "terms": TERMS.dump_json(order.terms).decode(),
            "payload": payload.model_dump_json(),
        }
        connection.execute(ADD_ADMISSION, {"id": order.id, **fixed})
        if lane_name not in self.lanes:
            connection.execute(lanes.insert(), {"name": lane_name, "revision": 0, "traffic": ""})
            self.lanes[lane_name] = PacedLane(lane_name)
        return self.lanes[lane_name]

    def save(self, connection: sa.Connection) -> None:
        revision = self._revision + 1
        for lane in self.lanes.values():
            if not (lane.orders or lane.touched or lane.is_changed):
                continue
            lane.is_changed = False
            traffic = TRAFFIC.dump_json(lane.traffic, exclude_defaults=True).decode()
            if lane.touched or traffic != self._saved_traffic.get(lane.name):
                row = {"key": lane.name, "revision": revision, "traffic": traffic}
                connection.execute(UPDATE_LANE, row)
                _save_orders(connection, lane, revision)
                self._saved_traffic[lane.name] = traffic
                self._revision = revision


def read_payload(connection: sa.Connection, order_id: str) -> Payload | None:
    """None once the order is no longer live."""
    text = connection.scalar(PAYLOAD, {"key": order_id})
    return None if text is None else Payload.model_validate_json(text)


def _load_orders(connection: sa.Connection, lane: PacedLane, known: int) -> dict[str, LiveOrder]:
    in_lane = live_orders.c.lane == lane.name
    live = set(connection.scalars(sa.select(live_orders.c.id).where(in_lane)))
    orders = {order_id: order for order_id, order in lane.orders.items() if order_id in live}
    newer = (
        sa.select(live_orders.c.id, live_orders.c.state, admissions.c.terms)
        .join_from(live_orders, admissions, live_orders.c.id == admissions.c.id)
        .where(in_lane, live_orders.c.revision > known)
        .order_by(live_orders.c.revision)
    )
    for row in connection.execute(newer):
        fields = {**json.loads(row.state), "terms": json.loads(row.terms)}
        orders[row.id] = ORDER.validate_python(fields)
    return orders


def _save_orders(connection: sa.Connection, lane: PacedLane, revision: int) -> None:
    rows = [
        {
            "key": order_id,
            "revision": revision,
            "state": ORDER.dump_json(lane.orders[order_id], exclude={"terms"}).decode(),
        }
        for order_id in lane.touched
        if order_id in lane.orders
    ]
    if rows:
        connection.execute(UPDATE_ORDER, rows)
    if dropped := [{"key": order_id} for order_id in lane.touched if order_id not in lane.orders]:
        for statement in DELETE_ORDER:
            connection.execute(statement, dropped)
    lane.touched.clear()

"""The aggregator's tables. A change here needs a revision in migrations/."""

from pathlib import Path

import sqlalchemy as sa

from fairlane_contracts.settings import Settings
from fairlane_runtime.database import Database
from fairlane_runtime.outbox import outbox_table
from fairlane_runtime.pauses import Pauses

metadata = sa.MetaData()
Serial = sa.BigInteger().with_variant(sa.Integer, "sqlite")

# A report can arrive before its order. The row is then `pending`, and knows only its id
# and when that came.
orders = sa.Table(
    "orders",
    metadata,
    sa.Column("key", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("state", sa.Text, nullable=False, index=True),
    sa.Column("task", sa.Text),
    sa.Column("tier", sa.Text),
    sa.Column("tenant", sa.Text),
    sa.Column("on_failure", sa.Text),
    sa.Column("retry_of", sa.Text, index=True),
    sa.Column("digest", sa.Text),
    sa.Column("spelling", sa.JSON(none_as_null=True)),
    sa.Column("reindexed", sa.Boolean, nullable=False),
    sa.Column("total", sa.BigInteger, nullable=False),
    sa.Column("succeeded", sa.BigInteger, nullable=False),
    sa.Column("failed", sa.BigInteger, nullable=False),
    sa.Column("worked_seconds", sa.Double, nullable=False),
    sa.Column("cancelled", sa.Boolean, nullable=False),
    sa.Column("reason", sa.Text),
    sa.Column("first_error", sa.Text),
    sa.Column("received_at", sa.Double),
    sa.Column("ended_at", sa.Double, index=True),
    sa.Column("traceparent", sa.Text),
    sqlite_autoincrement=True,
)
payloads = sa.Table(
    "payloads",
    metadata,
    sa.Column("order_key", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("payload", sa.Text, nullable=False),
)
# The outcomes of positions `first` to `stop - 1`, one a line. No two rows of an order overlap.
outcomes = sa.Table(
    "outcomes",
    metadata,
    sa.Column("order_key", sa.BigInteger, primary_key=True),
    sa.Column("first", sa.BigInteger, primary_key=True),
    sa.Column("stop", sa.BigInteger, nullable=False),
    sa.Column("failed", sa.Boolean, nullable=False),
    sa.Column("lines", sa.LargeBinary, nullable=False),
)
# The files in the store that hold an order's items and results. Orders can share one.
files = sa.Table(
    "files",
    metadata,
    sa.Column("order_key", sa.BigInteger, nullable=False, index=True),
    sa.Column("location", sa.Text, nullable=False, index=True),
    sa.Column("noted_at", sa.Double, nullable=False),
)
# The console's recent history.
samples = sa.Table(
    "samples",
    metadata,
    sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("sample", sa.Text, nullable=False),
)
lanes = sa.Table(
    "lanes",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("worked_seconds", sa.Double, nullable=False),
    # Sums that fade, so that the cost follows a new release of the handler.
    sa.Column("recent_items", sa.Double, nullable=False),
    sa.Column("recent_seconds", sa.Double, nullable=False),
    sa.Column("measured_at", sa.Double, nullable=False),
)
arrivals = sa.Table(
    "arrivals",
    metadata,
    sa.Column("lane", sa.Text, primary_key=True),
    sa.Column("start", sa.Double, primary_key=True),
    sa.Column("items", sa.BigInteger, nullable=False),
)
workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("pool", sa.Text, nullable=False),
    sa.Column("busy", sa.Double, nullable=False),
    sa.Column("heard_at", sa.Double, nullable=False),
)
heartbeats = sa.Table(
    "heartbeats",
    metadata,
    sa.Column("service", sa.Text, primary_key=True),
    sa.Column("at", sa.Double, nullable=False),
)
dead_letters = sa.Table(
    "dead_letters",
    metadata,
    sa.Column("subscription", sa.Text, primary_key=True),
    sa.Column("location", sa.Text, primary_key=True),
    sa.Column("reason", sa.Text, nullable=False),
    sa.Column("preview", sa.Text, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False, index=True),
)
pauses = Pauses(metadata)
outbox = outbox_table(metadata)


def open_database(settings: Settings) -> Database:
    return Database(settings, "aggregator", metadata, Path(__file__).with_name("migrations"))

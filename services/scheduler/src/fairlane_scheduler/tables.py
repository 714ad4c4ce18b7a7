"""The scheduler's tables. A change here needs a revision in migrations/."""

from pathlib import Path

import sqlalchemy as sa

from fairlane_contracts.settings import Settings
from fairlane_runtime.database import Database
from fairlane_runtime.outbox import outbox_table
from fairlane_runtime.pauses import Pauses

metadata = sa.MetaData()

# Every id ever seen. The digest is null while only a cancel has arrived.
order_ids = sa.Table(
    "order_ids",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text),
    sa.Column("seen_at", sa.Double, nullable=False),
)
lanes = sa.Table(
    "lanes",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("traffic", sa.Text, nullable=False),
)
live_orders = sa.Table(
    "live_orders",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("lane", sa.Text, nullable=False, index=True),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
)
# What never changes about a live order, apart so that it is not written again with each batch.
admissions = sa.Table(
    "admissions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("terms", sa.Text, nullable=False),
    sa.Column("payload", sa.Text, nullable=False),
)
# An item of a pipeline, from when it gets a slot until its volume has gone.
runs = sa.Table(
    "runs",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("order_id", sa.Text, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("ticket", sa.Text, nullable=False),
    sa.Column("state", sa.Text),
    sa.Column("volume", sa.Text, index=True),
    sa.Column("resume_key", sa.Text, index=True),
    # Set once it has failed, while its volume waits for a retry.
    sa.Column("keep_until", sa.Double, index=True),
)
pauses = Pauses(metadata)
outbox = outbox_table(metadata)


def open_database(settings: Settings) -> Database:
    return Database(settings, "scheduler", metadata, Path(__file__).with_name("migrations"))

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("pauses", sa.Column("reason", sa.Text))
    op.add_column("orders", sa.Column("traceparent", sa.Text))
    op.create_index("ix_orders_ended_at", "orders", ["ended_at"])
    op.create_index("ix_orders_retry_of", "orders", ["retry_of"])
    op.create_table(
        "files",
        sa.Column("order_key", sa.BigInteger, nullable=False, index=True),
        sa.Column("location", sa.Text, nullable=False, index=True),
        sa.Column("noted_at", sa.Double, nullable=False),
    )
    op.create_table(
        "samples",
        sa.Column("at", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("sample", sa.Text, nullable=False),
    )

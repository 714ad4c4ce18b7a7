import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "runs",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("order_id", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("ticket", sa.Text, nullable=False),
        sa.Column("state", sa.Text),
        sa.Column("volume", sa.Text, index=True),
        sa.Column("resume_key", sa.Text, index=True),
        sa.Column("keep_until", sa.Double, index=True),
    )

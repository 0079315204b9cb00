"""Process metrics, kept by each run's own time."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, String, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "measurings",
        Column("key", String, primary_key=True),
        Column("number", Integer, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.create_table(
        "measurements",
        Column("key", String, primary_key=True),
        Column("started_ms", BigInteger, index=True),
        Column("measuring", String, nullable=False),
        Column("body", Text, nullable=False),
    )

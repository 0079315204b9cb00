"""Process metrics, kept by each run's own time, and the monitor's records."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, String, Text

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
        Column("trace_hash", String, nullable=False),
        Column("started_ms", BigInteger, index=True),
        Column("measuring", String, nullable=False),
        Column("body", Text, nullable=False),
    )
    op.add_column("traces", Column("measured", Boolean))
    op.create_index("ix_traces_measured", "traces", ["measured"])
    op.create_table(
        "monitor_records",
        Column("kind", String, primary_key=True),
        Column("key", String, primary_key=True),
        Column("body", Text, nullable=False),
    )

"""The tags that people put on runs."""

from alembic import op
from sqlalchemy import Column, String

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "tags",
        Column("trace_id", String, primary_key=True),
        Column("trace_hash", String, primary_key=True),
        Column("tag", String, primary_key=True),
    )

"""Compared pairs, and the trials of probes."""

from alembic import op
from sqlalchemy import Column, String, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table("pairs", Column("key", String, primary_key=True), Column("body", Text, nullable=False))
    op.create_table(
        "probes",
        Column("fingerprint", String, primary_key=True),
        Column("name", String, primary_key=True),
        Column("body", Text, nullable=False),
    )

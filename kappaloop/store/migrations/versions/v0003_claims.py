"""The traces that running sweeps have taken up."""

from alembic import op
from sqlalchemy import Column, String

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table("claims", Column("work", String, primary_key=True), Column("trace_hash", String, primary_key=True))

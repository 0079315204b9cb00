"""Which labels a judge's lessons rest on."""

from alembic import op
from sqlalchemy import Column, String, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table("teachings", Column("key", String, primary_key=True), Column("body", Text, nullable=False))

"""Which labels were shown, and which versions of a judge were measured on which."""

from alembic import op
from sqlalchemy import Column, String, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "ledger",
        Column("kind", String, primary_key=True),
        Column("key", String, primary_key=True),
        Column("body", Text, nullable=False),
    )

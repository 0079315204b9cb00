"""Which runs were forgotten, and what a `forget` has yet to do."""

from alembic import op
from sqlalchemy import Column, String

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table("forgotten", Column("id_digest", String, primary_key=True))
    op.create_table(
        "still_to_erase",
        Column("place", String, primary_key=True),
        Column("key", String, primary_key=True),
    )

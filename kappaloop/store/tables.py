"""The schema as the newest migration leaves it.

Columns hold what is looked up. The rest of each object is JSON in `body`, so that a new optional field
needs no migration.
"""

from sqlalchemy import BigInteger, Boolean, Column, Integer, MetaData, String, Table, Text

from kappaloop.store.dialects import UsersText

metadata = MetaData()

traces = Table(
    "traces",
    metadata,
    Column("id", UsersText, primary_key=True),
    Column("hash", String, nullable=False),
    Column("group_name", UsersText),
    Column("call_count", Integer, nullable=False),
    Column("body", Text, nullable=False),
    # Null until the trace, as it now is, has been entered in `measurements`.
    Column("measured", Boolean, index=True),
)

judges = Table(
    "judges",
    metadata,
    Column("fingerprint", String, primary_key=True),
    Column("sweep_number", Integer, nullable=False),
    Column("body", Text, nullable=False),
)

verdicts = Table(
    "verdicts",
    metadata,
    Column("fingerprint", String, primary_key=True),
    Column("trace_hash", String, primary_key=True),
    Column("shown_order", String, primary_key=True),
    Column("repeat", Integer, primary_key=True),
    Column("status", String, nullable=False),
    Column("body", Text, nullable=False),
)

answers = Table(
    "answers",
    metadata,
    Column("judge", String, primary_key=True),
    Column("trace_id", UsersText, primary_key=True),
    Column("trace_hash", String, primary_key=True),
    Column("origin", UsersText, primary_key=True),
    Column("kind", String, nullable=False),
    Column("body", Text, nullable=False),
)

samples = Table(
    "samples",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("body", Text, nullable=False),
)

forms = Table(
    "forms",
    metadata,
    Column("key", String, primary_key=True),
    Column("body", Text, nullable=False),
)

pairs = Table(
    "pairs",
    metadata,
    Column("key", String, primary_key=True),
    Column("body", Text, nullable=False),
)

probes = Table(
    "probes",
    metadata,
    Column("fingerprint", String, primary_key=True),
    Column("name", String, primary_key=True),
    Column("body", Text, nullable=False),
)

teachings = Table(
    "teachings",
    metadata,
    Column("key", String, primary_key=True),
    Column("body", Text, nullable=False),
)

claims = Table(
    "claims",
    metadata,
    Column("work", String, primary_key=True),
    Column("trace_hash", String, primary_key=True),
)

# Each set of metric definitions that runs were measured under. The highest number is the latest.
measurings = Table(
    "measurings",
    metadata,
    Column("key", String, primary_key=True),
    Column("number", Integer, nullable=False),
    Column("body", Text, nullable=False),
)

measurements = Table(
    "measurements",
    metadata,
    Column("key", String, primary_key=True),
    Column("trace_hash", String, nullable=False),
    Column("started_ms", BigInteger, index=True),
    Column("measuring", String, nullable=False),
    Column("body", Text, nullable=False),
)

# What the monitor remembers between runs: rules' states, incidents, and checks of judges.
monitor_records = Table(
    "monitor_records",
    metadata,
    Column("kind", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("body", Text, nullable=False),
)

# Which labels were shown, and which versions of a judge were measured on which.
ledger = Table(
    "ledger",
    metadata,
    Column("kind", String, primary_key=True),
    Column("key", String, primary_key=True),
    Column("body", Text, nullable=False),
)

tags = Table(
    "tags",
    metadata,
    Column("trace_id", UsersText, primary_key=True),
    Column("trace_hash", String, primary_key=True),
    Column("tag", UsersText, primary_key=True),
)

# A digest of the id of each run that `forget` removed.
forgotten = Table("forgotten", metadata, Column("id_digest", String, primary_key=True))

# What `forget` must still do outside the transaction that removed the rows: tasks to delete, and files to rewrite.
still_to_erase = Table(
    "still_to_erase",
    metadata,
    Column("place", String, primary_key=True),
    Column("key", String, primary_key=True),
)

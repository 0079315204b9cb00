"""Taking deleted rows out of the database's files, and the record of what a `forget` has yet to do.

That record is written with the deletion, so whatever stops a `forget`, the next one can finish it.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection, select, text
from sqlalchemy.exc import DBAPIError

from kappaloop.files.spool import batches
from kappaloop.store import tables
from kappaloop.store.dialects import insert_into
from kappaloop.store.store import Store

WAIT_SECONDS = 10
_ROWS_AT_ONCE = 500
# Any other place is the key of a form.
_OWN_FILES = "store"
_IN_USE = "another program is still reading it. Let that end"
# Such a transaction may still need the deleted rows, so VACUUM FULL would copy them.
_OLDER_TRANSACTIONS = text(
    "SELECT count(*) FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND (age(backend_xid) > age(CAST(:now AS xid))"
    " OR datname = current_database() AND age(backend_xmin) >= age(CAST(:now AS xid)))"
)


def begin_erasing(connection: Connection) -> None:
    """Keep other writers out until the transaction ends, and record that the files will need a scrub."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA secure_delete=ON")
    else:
        connection.exec_driver_sql(f"LOCK TABLE {', '.join(tables.metadata.tables)} IN EXCLUSIVE MODE")
    connection.execute(tables.still_to_erase.insert().values(place=_OWN_FILES, key=secrets.token_hex(8)))


def record_tasks(connection: Connection, form: str, items: Iterable[str]) -> None:
    statement = insert_into(tables.still_to_erase, connection.dialect.name).on_conflict_do_nothing()
    for batch in batches(items, _ROWS_AT_ONCE):
        connection.execute(statement, [{"place": form, "key": item} for item in batch])


def tasks_to_delete(store: Store) -> dict[str, set[str]]:
    """The keys of the items whose tasks must leave Label Studio, by the key of their form."""
    return {place: keys for place, keys in _still_to_erase(store).items() if place != _OWN_FILES}


def mark_erased(store: Store, place: str, keys: Iterable[str]) -> None:
    table = tables.still_to_erase
    with store.engine.begin() as connection:
        for batch in batches(keys, _ROWS_AT_ONCE):
            connection.execute(table.delete().where(table.c.place == place, table.c.key.in_(batch)))


def scrub(store: Store) -> str | None:
    """Rewrite the store's files, if rows were erased since the last time. Returns what stood in the way, if anything.

    Overwriting the deleted rows would not do: a trace that was replaced earlier has left its text in free pages.
    """
    erasures = _still_to_erase(store).get(_OWN_FILES)
    if not erasures:
        return None
    with store.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        try:
            obstacle = _scrub_sqlite(connection) if connection.dialect.name == "sqlite" else _scrub_postgres(connection)
        except DBAPIError as error:
            said = str(error.orig).partition("\n")[0]
            obstacle = f"it could not be rewritten ({said}). That takes sole use of it, and room for two copies"
        connection.invalidate()  # Its short wait for locks must not pass to the next user.
    if obstacle is None:
        mark_erased(store, _OWN_FILES, erasures)
    return obstacle


def _scrub_sqlite(connection: Connection) -> str | None:
    connection.exec_driver_sql(f"PRAGMA busy_timeout={round(1000 * WAIT_SECONDS)}")
    connection.exec_driver_sql("VACUUM")
    is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
    return _IN_USE if is_busy else None


def _scrub_postgres(connection: Connection) -> str | None:
    now = connection.scalar(text("SELECT CAST(CAST(pg_current_xact_id() AS xid) AS text)"))
    deadline = time.monotonic() + WAIT_SECONDS
    while connection.scalar(_OLDER_TRANSACTIONS, {"now": now}):
        if time.monotonic() > deadline:
            return _IN_USE
        time.sleep(0.1)
    connection.exec_driver_sql(f"SET lock_timeout = {round(1000 * WAIT_SECONDS)}")
    for name in tables.metadata.tables:
        file = text(f"SELECT pg_relation_filenode('{name}')")
        before = connection.scalar(file)
        connection.exec_driver_sql(f"VACUUM (FULL, ANALYZE) {name}")
        if connection.scalar(file) == before:  # For a role that may not, PostgreSQL only warns.
            return "this role may not rewrite its tables. Connect as their owner"
    return None


def _still_to_erase(store: Store) -> dict[str, set[str]]:
    found = defaultdict(set)
    with store.engine.connect() as connection:
        for place, key in connection.execute(select(tables.still_to_erase)):
            found[place].add(key)
    return dict(found)

"""The record of which runs were forgotten. It holds a digest of each id, and nothing else."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from kappaloop.core.digest import digest
from kappaloop.files.spool import batches
from kappaloop.store import tables
from kappaloop.store.dialects import insert_into
from kappaloop.store.store import Store

_ROWS_AT_ONCE = 500


def forgotten_among(store: Store, ids: Iterable[str]) -> set[str]:
    """Those of the ids that were ever forgotten in this store, even if a sweep has stored them again since."""
    column = tables.forgotten.c.id_digest
    found = set[str]()
    with store.engine.connect() as connection:
        if connection.scalar(select(column).limit(1)) is None:
            return found
        for batch in batches(ids, _ROWS_AT_ONCE):
            by_digest = {_digest_of(each): each for each in batch}
            found.update(by_digest[each] for each in connection.scalars(select(column).where(column.in_(by_digest))))
    return found


def record_forgotten(connection: Connection, ids: Iterable[str]) -> None:
    statement = insert_into(tables.forgotten, connection.dialect.name).on_conflict_do_nothing()
    for batch in batches(ids, _ROWS_AT_ONCE):
        connection.execute(statement, [{"id_digest": _digest_of(each)} for each in batch])


def _digest_of(trace_id: str) -> str:
    return digest(["forgotten", trace_id])

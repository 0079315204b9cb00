"""What makes PostgreSQL behave as SQLite does."""

import re
from collections.abc import Iterable
from functools import cache
from operator import itemgetter
from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Dialect, String, Table, TypeDecorator
from sqlalchemy.dialects import sqlite

from kappaloop.files.spool import batches

_ROWS_AT_ONCE = 500
_ESCAPES = {"\0": "\x01\x01", "\x01": "\x01\x02"}


class UsersText(TypeDecorator[str]):
    """A column type for text from users, which escapes NUL on PostgreSQL.

    PostgreSQL's text cannot hold NUL. The escape keeps the order of the texts.
    """

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value.translate(str.maketrans(_ESCAPES)) if value and dialect.name == "postgresql" else value

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value and dialect.name == "postgresql":
            return re.sub("\x01([\x01\x02])", lambda found: chr(ord(found[1]) - 1), value)
        return value


def in_byte_order(column: Column[Any], dialect: str) -> ColumnElement[Any]:
    """The column, set to sort by bytes on every database.

    Seeded samples follow the order of rows, so it must not depend on a server's locale.
    """
    is_text = isinstance(column.type, String | UsersText)
    return column.collate("C") if is_text and dialect == "postgresql" else column


def insert_into(table: Table, dialect: str) -> Any:
    if dialect == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)


def put_rows(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    is_postgres = connection.dialect.name == "postgresql"
    for batch in batches(rows, _ROWS_AT_ONCE):
        if is_postgres:  # Writers that lock rows in one order cannot deadlock.
            batch.sort(key=itemgetter(*table.primary_key.columns.keys()))
        connection.execute(upsert(table, connection.dialect.name), batch)


@cache
def upsert(table: Table, dialect: str) -> Any:
    statement = insert_into(table, dialect)
    condition = None
    if table.name == "verdicts":  # When two sweeps race, the first real verdict stands. Only an error may be replaced.
        condition = table.c.status == "error"
    elif table.name == "traces":  # A rerun then writes nothing.
        condition = table.c.body != statement.excluded.body
    return statement.on_conflict_do_update(
        index_elements=table.primary_key.columns,
        set_={column.name: statement.excluded[column.name] for column in table.columns if not column.primary_key},
        where=condition,
    )

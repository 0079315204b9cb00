"""Reading and changing all that labelling has produced, as one."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Table, bindparam

from kappaloop.core.label import Label
from kappaloop.core.ledger import Measuring, Showing
from kappaloop.core.question import Question
from kappaloop.core.saved_labels import SavedLabels
from kappaloop.store import tables
from kappaloop.store.dialects import put_rows
from kappaloop.store.store import Store

_TABLES = (tables.answers, tables.samples, tables.forms, tables.ledger)


def labels_in(store: Store) -> SavedLabels:
    return SavedLabels(
        answers=store.answers(),
        questions=list(store.ledger.all(Question).values()),
        samples=store.samples(),
        forms=store.forms(),
        ledger=[*store.ledger.all(Measuring).values(), *store.ledger.all(Showing).values()],
    )


@contextmanager
def changing_labels(store: Store) -> Iterator[Connection]:
    """One transaction, during which the labels can be read, and nobody else can change them."""
    with store.engine.begin() as connection:
        names = ", ".join(table.name for table in _TABLES)
        is_postgres = connection.dialect.name == "postgresql"
        connection.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE" if is_postgres else "BEGIN IMMEDIATE")
        yield connection


def replace_labels(connection: Connection, before: SavedLabels, after: SavedLabels) -> None:
    """Write what differs."""
    for table, old, new in zip(_TABLES, _rows(before), _rows(after), strict=True):
        old_by_key, new_by_key = _by_key(table, old), _by_key(table, new)
        if gone := [row for key, row in old_by_key.items() if key not in new_by_key]:
            deletion = table.delete().where(*(column == bindparam(column.name) for column in table.primary_key))
            connection.execute(deletion, [{each.name: row[each.name] for each in table.primary_key} for row in gone])
        put_rows(connection, table, (row for key, row in new_by_key.items() if old_by_key.get(key) != row))


def _rows(saved: SavedLabels) -> Iterator[list[dict[str, Any]]]:
    yield [
        _row(each, **each.key._asdict(), kind="label" if isinstance(each, Label) else "abstention")
        for each in saved.answers
    ]
    yield [_row(each, number=each.number) for each in saved.samples]
    yield [_row(each, key=each.key) for each in saved.forms]
    records: list[Question | Measuring | Showing] = [*saved.questions, *saved.ledger]
    yield [_row(each, kind=each.KIND, key=each.key) for each in records]


def _row(record: object, **columns: object) -> dict[str, Any]:
    record_type: type = type(record)
    return {**columns, "body": json.dumps(_adapter(record_type).dump_python(record))}


def _by_key(table: Table, rows: list[dict[str, Any]]) -> dict[tuple[Any, ...], dict[str, Any]]:
    return {tuple(row[column.name] for column in table.primary_key): row for row in rows}


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)

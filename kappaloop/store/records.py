"""A table of small records. A record is a dataclass whose KIND names it in the store."""

import json
from operator import attrgetter
from typing import ClassVar, Protocol, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Engine, Table

from kappaloop.store.dialects import put_rows
from kappaloop.store.rows import read_row, select_bodies


class Record(Protocol):
    KIND: ClassVar[str]

    @property
    def key(self) -> str: ...


_Record = TypeVar("_Record", bound=Record)


class Records:
    def __init__(self, engine: Engine, table: Table) -> None:
        self._engine = engine
        self._table = table

    def all(self, kind: type[_Record]) -> dict[str, _Record]:
        """Every stored record of one kind, by key and in order of key."""
        table = self._table
        read = TypeAdapter(kind).validate_python
        with self._engine.connect() as connection:
            rows = connection.execute(select_bodies(table, connection.dialect.name).where(table.c.kind == kind.KIND))
            return {row.key: read_row(self._engine, table, row, read) for row in sorted(rows, key=attrgetter("key"))}

    def put(self, *records: Record) -> None:
        """Store the records in one transaction."""
        bodies = {(each.KIND, each.key): TypeAdapter(type(each)).dump_python(each) for each in records}
        rows = [{"kind": kind, "key": key, "body": json.dumps(body)} for (kind, key), body in bodies.items()]
        with self._engine.begin() as connection:
            put_rows(connection, self._table, rows)

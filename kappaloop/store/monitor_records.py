"""What the monitor remembers between runs. A record is a dataclass whose KIND names it in the store."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, Protocol, TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Engine, func, select

from kappaloop.core.errors import InputError
from kappaloop.store import tables
from kappaloop.store.dialects import put_rows

_LOCK = int.from_bytes(b"monitor")


class MonitorRecord(Protocol):
    KIND: ClassVar[str]

    @property
    def key(self) -> str: ...


_Record = TypeVar("_Record", bound=MonitorRecord)


class MonitorRecords:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def all(self, kind: type[_Record]) -> dict[str, _Record]:
        """Every stored record of one kind, by key and in order of key."""
        table = tables.monitor_records
        read = TypeAdapter(kind).validate_python
        with self._engine.connect() as connection:
            rows = connection.execute(select(table.c.key, table.c.body).where(table.c.kind == kind.KIND))
            return {key: read(json.loads(body)) for key, body in sorted(map(tuple, rows))}

    def put(self, *records: MonitorRecord) -> None:
        """Store the records in one transaction."""
        bodies = {(each.KIND, each.key): TypeAdapter(type(each)).dump_python(each) for each in records}
        rows = [{"kind": kind, "key": key, "body": json.dumps(body)} for (kind, key), body in bodies.items()]
        with self._engine.begin() as connection:
            put_rows(connection, tables.monitor_records, rows)

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep other writers out, or two monitors would each send the same alert."""
        from filelock import FileLock, Timeout

        busy = InputError("Another monitor is at work on this store. Try again when it has finished.")
        if self._engine.dialect.name == "postgresql":
            with self._engine.begin() as connection:
                if not connection.scalar(select(func.pg_try_advisory_xact_lock(_LOCK))):
                    raise busy
                yield
            return
        try:
            held = FileLock(f"{self._engine.url.database}.monitor.lock").acquire(blocking=False)
        except Timeout:
            raise busy from None
        with held:
            yield

"""What the monitor remembers between runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import func, select

from kappaloop.core.errors import InputError
from kappaloop.store.database import refuse_read_only
from kappaloop.store.records import Records

_LOCK = int.from_bytes(b"monitor")


class MonitorRecords(Records):
    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep other writers out, or two monitors would each send the same alert."""
        from filelock import FileLock, Timeout

        refuse_read_only(self._engine)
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

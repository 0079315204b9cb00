"""Locks that let one process at a time do some work on a store. A process that dies gives its locks up."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from sqlalchemy import Engine, func, select

from kappaloop.core.errors import InputError
from kappaloop.store.database import refuse_read_only

# On PostgreSQL a name's bytes are the lock's number, so it has at most eight.
Work = Literal["monitor", "samples"]


@contextmanager
def alone(engine: Engine, work: Work, *, refusal: str | None = None) -> Iterator[None]:
    """Wait until nobody else does this work, or with `refusal`, raise that instead of waiting. Do not nest it."""
    from filelock import FileLock, Timeout

    refuse_read_only(engine)
    if engine.dialect.name == "postgresql":
        number = int.from_bytes(work.encode())
        with engine.begin() as connection:
            if refusal is None:
                connection.execute(select(func.pg_advisory_xact_lock(number)))
            elif not connection.scalar(select(func.pg_try_advisory_xact_lock(number))):
                raise InputError(refusal)
            yield
        return
    try:
        held = FileLock(f"{engine.url.database}.{work}.lock").acquire(blocking=refusal is None)
    except Timeout:
        raise InputError(refusal) from None
    with held:
        yield

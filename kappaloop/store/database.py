"""Opening the database, and bringing it up to the current schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tenacity
from sqlalchemy import URL, Engine, create_engine, event, inspect
from sqlalchemy.exc import DBAPIError

from kappaloop.core.errors import InputError
from kappaloop.store.location import DEFAULT_STORE, Location, Postgres
from kappaloop.store.snapshot import is_read_only, snapshot_of

SCHEMA_VERSION = "0008"
_LOCK_WAIT_SECONDS = 60
_CONNECT_SECONDS = 15
_MIGRATION_LOCK = int.from_bytes(b"kappa")
_POSTGRES_IS_READ_ONLY = (
    "SELECT current_setting('transaction_read_only')::boolean OR NOT has_table_privilege('verdicts', 'INSERT')"
)


def store_exists(location: Location) -> bool:
    if isinstance(location, Path):
        return location.exists()
    with _connected(location) as engine:
        return _version(engine) is not None


@contextmanager
def open_database(location: Location) -> Iterator[Engine]:
    """Open the database, and create or migrate its tables.

    The engine's options hold its `location`, whether it is `read_only`, and for a read-only SQLite store the
    `snapshot`: an engine that may write to the copy that is being read.
    """
    if isinstance(location, Path) and is_read_only(location):
        with snapshot_of(location) as copy, _migrated(location, copy) as snapshot, _connected(location, copy) as engine:
            event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA query_only=ON"))
            engine.update_execution_options(read_only=True, snapshot=snapshot)
            yield engine
        return
    with _migrated(location) as engine:
        if isinstance(location, Postgres):
            with engine.connect() as connection:
                engine.update_execution_options(read_only=connection.exec_driver_sql(_POSTGRES_IS_READ_ONLY).scalar())
        yield engine


def refuse_read_only(engine: Engine) -> None:
    """Stop work that would end in a write, before anything is paid for or sent."""
    options = engine.get_execution_options()
    if options.get("read_only"):
        raise _read_only_error(options["location"])


def _read_only_error(location: Location) -> InputError:
    return InputError(
        f"The store {location} is read-only, and this must write to it. Point --store at a writable copy."
    )


@contextmanager
def _migrated(location: Location, copy: Path | None = None) -> Iterator[Engine]:
    with _connected(location, copy) as engine:
        if _version(engine) != SCHEMA_VERSION:
            _migrate(engine, location)
        yield engine


@contextmanager
def _connected(location: Location, copy: Path | None = None) -> Iterator[Engine]:
    engine = _postgres_engine(location) if isinstance(location, Postgres) else _sqlite_engine(copy or location)
    engine.update_execution_options(location=location)
    try:
        yield engine
    except DBAPIError as error:
        if getattr(error.orig, "sqlite_errorname", None) == "SQLITE_READONLY":
            raise _read_only_error(location) from None
        said = str(error.orig).partition("\n")[0]
        place = "server" if isinstance(location, Postgres) else "disk"
        raise InputError(f"The store {location} cannot be used: {said}. Check --store and the {place}.") from None
    finally:
        engine.dispose()


def _sqlite_engine(path: Path) -> Engine:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.parent.name == DEFAULT_STORE.parent.name and not path.exists():
        (path.parent / ".gitignore").write_text("# The store holds trace text.\n*\n", encoding="utf-8")
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _LOCK_WAIT_SECONDS},
        hide_parameters=True,
    )
    event.listen(engine, "connect", _tune)
    return engine


def _postgres_engine(location: Postgres) -> Engine:
    try:
        return create_engine(
            location.url,
            connect_args={"connect_timeout": _CONNECT_SECONDS, "client_encoding": "utf8"},
            hide_parameters=True,
            pool_pre_ping=True,
        )
    except ImportError:
        raise InputError(
            "A PostgreSQL store needs the `postgres` extra. In a clone of kappaloop, run: pip install '.[postgres]'"
        ) from None


# When two processes turn a new file to WAL at once, SQLite refuses one without waiting.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match="database is locked"),
    stop=tenacity.stop_after_delay(_LOCK_WAIT_SECONDS),
    wait=tenacity.wait_random(0, 0.1),
    reraise=True,
)
def _tune(connection: Any, _record: object) -> None:
    # Makes a commit per verdict cheap. A killed process still loses nothing.
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")


def _version(engine: Engine) -> str | None:
    with engine.connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


def _migrate(engine: Engine, location: Location) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    # One process migrates, and the others wait. Python's sqlite3 starts no transaction of its own for schema changes.
    lock = f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})" if isinstance(location, Postgres) else "BEGIN IMMEDIATE"
    with engine.begin() as connection:
        connection.exec_driver_sql(lock)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
        try:
            command.upgrade(config, "head")
        except CommandError:
            raise InputError(
                f"{location} was written by a newer kappaloop or another program. Upgrade kappaloop."
            ) from None

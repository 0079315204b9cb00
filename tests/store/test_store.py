import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from kappaloop import InputError
from kappaloop.core.verdict import VerdictKey
from kappaloop.judges.definitions import Catalogue
from kappaloop.judges.job import Job
from kappaloop.monitoring.judge_drift import Watch
from kappaloop.store import tables
from kappaloop.store.database import SCHEMA_VERSION, open_database
from kappaloop.store.store import Store, open_store
from tests.support.records import REPOSITORY, trace, write

PATH = Path("100% odd?name/store.db")


def test_the_migrations_build_the_tables_that_the_code_expects():
    with open_database(PATH) as engine, engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        assert MigrationContext.configure(connection).get_current_revision() == SCHEMA_VERSION


def test_a_trace_comes_back_whole():
    original = trace("'; DROP TABLE traces; \0é", started_at="2026-01-31T09:00:00Z", metadata={"a": [1]}, reference=[])
    with open_store(PATH, create=True) as store:
        store.put_traces([original])
        found = store.trace(original.id)
    assert (found, found.hash) == (original, original.hash)


def test_only_an_error_is_ever_replaced():
    judge = Catalogue(Path()).judge("plan_quality", "openai/judge", defaults={}, overrides={})
    scored = Job(judge, trace()).verdict("scored", score=4)
    error = replace(scored, status="error", score=None)
    with open_store(PATH, create=True) as store:
        for verdict in (error, scored, replace(scored, score=1), error):
            store.put_verdicts([verdict])
        assert list(store.verdicts([judge]).values()) == [scored]


def test_a_store_from_a_newer_release_is_refused():
    with open_database(PATH), closing(sqlite3.connect(PATH)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="Upgrade kappaloop"), open_store(PATH):
        pass


def test_another_kind_of_file_is_refused_and_left_alone():
    text = "trace_id,score\n" * 100
    with pytest.raises(InputError, match="cannot be used"), open_store(write("labels.csv", text)):
        pass
    assert Path("labels.csv").read_text() == text


@pytest.mark.parametrize("body", ["'{\"cut'", "'[]'", "'{}'", "CAST(x'7bff' AS TEXT)"])
@pytest.mark.parametrize(
    ("table", "read"),
    [
        ("traces", lambda store: list(store.traces())),
        ("judges", Store.judges),
        ("verdicts", lambda store: store.verdicts(store.judges())),
        ("verdicts", lambda store: store.find_verdicts(_verdict_keys())),
        ("answers", Store.answers),
        ("samples", Store.samples),
        ("measurings", lambda store: store.measurements.definitions()),
        ("measurements", lambda store: list(store.measurements.within())),
        ("monitor_records", lambda store: store.monitor_records.all(Watch)),
    ],
)
def test_a_damaged_row_is_named(table, read, body):
    first_key = tables.metadata.tables[table].primary_key.columns[0].name
    with closing(sqlite3.connect("old.db")) as connection, connection:
        connection.executescript((REPOSITORY / "tests/released/format_3/store.sql").read_text())
        connection.execute(f"UPDATE {table} SET body = {body}")
        keys = [key for (key,) in connection.execute(f"SELECT {first_key} FROM {table}")]
    said = f"The store old.db cannot be used: in the table {table}, the row with"
    with pytest.raises(InputError, match=said) as caught, open_store(Path("old.db")) as store:
        read(store)
    assert any(f"{first_key} {key!r}" in str(caught.value) for key in keys)


def _verdict_keys():
    with closing(sqlite3.connect("old.db")) as connection:
        rows = connection.execute("SELECT fingerprint, trace_hash, shown_order, repeat FROM verdicts")
        return [VerdictKey(*row) for row in rows]

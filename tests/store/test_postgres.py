"""The store on a real PostgreSQL server."""

import threading
from pathlib import Path

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from kappaloop.store import tables
from kappaloop.store.database import open_database
from kappaloop.store.location import locate
from kappaloop.store.store import open_store
from tests.support.ports import free_port
from tests.support.postgres import PASSWORD
from tests.support.records import record, trace, write, write_records
from tests.support.sweeps import all_written, by_prompt, verdicts_in, write_runs


def test_the_whole_job_gives_what_it_gives_on_sqlite(server, sweep, asking, cli, database, tmp_path):
    ids = [f"{prefix}{number}" for number in range(8) for prefix in ("a", "B", "_", "é")]
    write_records(record(name, group=name[1:]) for name in ids)
    rows = [f"{name},plan_quality,by-construction,{2 + 3 * (n % 2)}\n" for n, name in enumerate(ids)]
    write("labels.csv", "trace_id,judge,annotator,score\n" + "".join(rows))
    server.answer = by_prompt

    def job(store):
        swept = sweep(f"--swap --judge plan_quality --judge argument_correctness --out out.jsonl --store {store}")
        asked = [asking(f"{command} --store {store}") for command in ("compare --trials", "probe --limit 3")]
        commands = ["labels import labels.csv", "calibrate", "sample --size 9", "labels status", "cost --price 1,2"]
        outcomes = [swept, *asked, *(cli(f"{command} --json --store {store}") for command in commands)]
        cli(f"report --out report.html --store {store}")
        assert PASSWORD.encode() not in all_written(tmp_path, *outcomes)
        return verdicts_in("out.jsonl"), [outcome.json for outcome in outcomes]

    on_postgres = job(database)
    assert not list(tmp_path.rglob("*.db"))
    assert on_postgres == job("own.db")
    sweep(f"--judge plan_quality --store {database}").shows(reused=32, model_calls=0)


def test_the_migrations_build_the_expected_tables_once_when_many_start_together(database):
    location, together, differences = locate(database, Path()), threading.Barrier(2), []

    def create():
        together.wait()
        with open_database(location) as engine, engine.connect() as connection:
            differences.append(compare_metadata(MigrationContext.configure(connection), tables.metadata))

    threads = [threading.Thread(target=create) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert differences == [[], []]


def test_odd_ids_come_back_whole_and_in_sqlites_order(database):
    ids = ["a\0b", "a\x01", "a\x01\x01", "a\x02", "a", "'; DROP TABLE traces; %s", "Z", "é"]
    with open_store(locate(database, Path()), create=True) as store:
        store.put_traces(trace(name, group=name) for name in ids)
        assert [(entry.id, entry.group) for entry in store.trace_entries()] == [(name, name) for name in sorted(ids)]
        assert store.trace("a\0b") == trace("a\0b", group="a\0b")


def test_a_sweep_outlives_the_loss_of_its_connections(server, sweep, database):
    write_runs(3)

    def answer(request):
        with psycopg.connect(database, autocommit=True) as connection:
            others = "datname = current_database() AND pid <> pg_backend_pid()"
            connection.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
        return by_prompt(request)

    server.answer = answer
    sweep(f"--judge plan_quality --concurrency 1 --store {database}").shows(scored=3, model_calls=3)


def test_a_schema_keeps_the_store_apart_from_another_programs_tables(sweep, database):
    write_runs(1)
    with psycopg.connect(database) as connection:
        connection.execute("CREATE SCHEMA own; CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    assert "another program" in sweep(f"--store {database}", expect=2).err
    sweep(f"--store {database}?options=-csearch_path%3Down").shows(scored=4)


def test_the_config_takes_the_url_and_the_environment_the_password(sweep, cli, database, monkeypatch):
    write_runs(1)
    write("kappaloop.yaml", f"store: {database}")
    assert "PGPASSWORD" in sweep(expect=2).err
    write("kappaloop.yaml", f"store: {database.replace(f':{PASSWORD}', '').replace('postgresql:', 'postgres:')}")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "There is no store" in cli("calibrate", expect=2).err
    sweep().shows(scored=4)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("{server}/absent", "does not exist"),
        ("postgresql://other:{password}@{host}/postgres", "authentication failed"),
        ("postgresql://other@{host}/postgres?password={password}", "authentication failed"),
        ("postgresql://team:{password}@127.0.0.1:{port}/store", "Check --store and the server"),
        ("postgresql://team:x@{password}@{host}/store", "cannot be read"),
        ("postgresql://team:{password}/x@{host}:no/store", "cannot be read"),
        ("postgresql://team:x@127.0.0.1/{password}@{host}/store", "cannot be read"),
        ("postgresql:/team:{password}@{host}/store", "SQLite file or a PostgreSQL"),
        ("password={password}", "SQLite file or a PostgreSQL"),
        ("mysql://team:{password}@{host}/store", "SQLite file or a PostgreSQL"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_without_its_password(server, sweep, postgres_server, url, message):
    write_runs(1)
    host = postgres_server.rpartition("@")[2]
    err = sweep(
        "--store", url.format(server=postgres_server, host=host, password=PASSWORD, port=free_port()), expect=2
    ).err
    assert (message in err, PASSWORD in err, server.requests) == (True, False, [])


def test_a_read_only_connection_is_read_and_refuses_a_sweep_before_it_spends(server, sweep, cli, database):
    write_records([record()])
    sweep(f"--judge plan_quality --store {database}")
    read_only = f"{database}?options=-cdefault_transaction_read_only%3Don"
    for url, expected in ((database, False), (read_only, True)):
        with open_store(locate(url, Path())) as store:
            assert store.is_read_only is expected
    cli(f"cost --store {read_only} --json").shows(model_calls=1)
    assert "is read-only, and this must write" in sweep(f"--store {read_only}", expect=2).err
    assert len(server.requests) == 1

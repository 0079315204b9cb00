"""After `forget`, the text is in none of the store's files, whatever stopped it the first time."""

import gzip
import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from kappaloop.store import scrubbing
from tests.support.forgetting import STORE, bytes_of, numbers_in, quoting, rows_of, word, write_labels, write_runs
from tests.support.model_server import filled, says
from tests.support.records import REPOSITORY, write, write_records

ACME = "forget --where customer=acme --yes --json"
OTHERS = {1, 2, 3, 5, 6, 7}


@pytest.fixture
def fill(cli, sweep, server):
    def fill(store=STORE):
        server.answer = quoting
        write_runs(8)
        sweep(f"--judge plan_quality --swap --store {store}")
        for command in ("metrics runs.jsonl", "sample --size 6", f"labels import {write_labels(range(8))}"):
            cli(command, f"--store {store}")

    return fill


@pytest.fixture
def short_wait(monkeypatch):
    monkeypatch.setattr(scrubbing, "WAIT_SECONDS", 0.2)


@pytest.fixture
def real_runs(cli, sweep, server, public_data):
    """Sweep and label real runs in ./project. Returns the options that forget three, and their own pieces of text."""

    def echoing(request):
        verdict = filled(request.schema, request.prompt, lambda options: options[-1])
        return says(verdict | {"reason": request.prompt[len(request.prompt) // 2 :][:600]})

    with gzip.open(public_data / "tau_bench" / "traces.jsonl.gz", "rt", encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines][:24]
    gone = records[3::9]
    there = f"--store project/{STORE}"
    server.answer = echoing
    # An earlier content of each, whose text stays behind in free pages when it is replaced.
    write_records(each | {"messages": each["messages"][:-2]} for each in gone)
    sweep("--judge reasoning_coherence", there)
    write_records(records)
    sweep("--judge reasoning_coherence --swap --replace", there)
    rows = (f"{each['id']},reasoning_coherence,by-construction,3,Of {each['id']}\n" for each in records)
    write("labels.csv", "trace_id,judge,annotator,score,comment\n" + "".join(rows))
    for command in ("metrics runs.jsonl", "sample --size 20", "labels import labels.csv"):
        cli(command, there)
    kept = json.dumps([each for each in records if each not in gone])
    texts = (message["content"] or "" for each in gone for message in each["messages"])
    pieces = {
        piece for text in texts for piece in re.findall(r"[A-Za-z][A-Za-z0-9_ ,.]{23}", text) if piece not in kept
    }
    pieces |= {each["id"] for each in gone}
    return [word for each in gone for word in ("--id", each["id"])], [piece.encode() for piece in pieces]


def found(pieces, folder):
    content = bytes_of(folder)
    return [piece for piece in pieces if piece in content]


def test_no_piece_of_a_real_run_is_left_though_another_connection_is_open(cli, real_runs):
    options, pieces = real_runs
    with closing(sqlite3.connect(f"project/{STORE}")) as other:
        # Some builds of SQLite overwrite what is deleted, and others leave it in free pages and the log.
        other.executescript("PRAGMA secure_delete=OFF; CREATE TABLE old AS SELECT * FROM traces; DROP TABLE old")
        assert len(found(pieces, "project")) > 0.9 * len(pieces) > 100  # The end of a page can split one.
        cli(f"forget --store project/{STORE} --yes --json", *options).shows(runs=3, unfinished=[])
        assert found(pieces, "project") == []
        assert other.execute("SELECT count(*) FROM traces").fetchone() == (21,)


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
def test_a_killed_forget_leaves_all_or_nothing_and_the_next_one_finishes(cli, real_runs):
    options, pieces = real_runs
    before = rows_of(f"project/{STORE}")
    driver = [sys.executable, REPOSITORY / "tests" / "support" / "killed_forget.py", "project", "--yes", *options]
    subprocess.run(driver, check=True, stdout=subprocess.DEVNULL)
    *killed, whole = sorted(Path().glob("copy-*"))
    after = rows_of(f"{whole}/{STORE}")
    states = set()
    for copy in killed:
        # The last connection to close tidies up, so the state is read from yet another copy.
        looked_at = f"{shutil.copytree(copy, 'look', dirs_exist_ok=True)}/{STORE}"
        with closing(sqlite3.connect(looked_at)) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = rows_of(looked_at) | {"still_to_erase": []}
        assert rows in (before, after)
        states.add((rows == after, bool(found(pieces, copy))))
        cli(f"forget --store {copy}/{STORE} --yes", *options)
        assert (rows_of(f"{copy}/{STORE}") == after, found(pieces, copy)) == (True, [])
    assert len(killed) > 12
    assert states == {(False, True), (True, True), (True, False)}


@pytest.mark.usefixtures("short_wait")
def test_a_reader_that_holds_the_old_pages_is_reported_and_the_next_forget_finishes(cli, fill):
    fill()
    with closing(sqlite3.connect(STORE, isolation_level=None)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM traces").fetchall()
        (problem,) = cli(ACME, expect=3).json["unfinished"]
        assert "another program is still reading it" in problem
        assert 0 in numbers_in(bytes_of())
        reader.execute("COMMIT")
        cli(ACME).shows(runs=0, unfinished=[])
        assert numbers_in(bytes_of()) == OTHERS


def table_files(database):
    with psycopg.connect(database, autocommit=True) as connection:
        connection.execute("CHECKPOINT")
        query = (
            "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class "
            "WHERE oid >= 16384 AND relkind IN ('r', 'i', 't')"
        )
        return b"".join(content for (content,) in connection.execute(query))


@pytest.mark.usefixtures("short_wait")
def test_postgres_tables_are_rewritten_once_no_older_transaction_needs_the_rows(cli, fill, database):
    fill(database)
    with psycopg.connect(database) as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        reader.execute("SELECT 1")
        first = cli(ACME, f"--store {database}", expect=3)
    assert "write-ahead log" in first.err
    assert "still reading it" in first.json["unfinished"][0]
    assert numbers_in(table_files(database)) == set(range(8))
    cli(ACME, f"--store {database}").shows(runs=0, unfinished=[])
    assert numbers_in(table_files(database)) == OTHERS


def test_a_postgres_role_that_may_not_rewrite_the_tables_is_told(cli, fill, database):
    fill(database)
    with psycopg.connect(database) as owner:
        owner.execute("CREATE ROLE member LOGIN PASSWORD 'of-a-member'")
        owner.execute("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO member")
    as_member = re.sub("//.*@", "//member:of-a-member@", database)
    outcome = cli(f"forget --id {word(0)} --yes --json --store {as_member}", expect=3)
    assert "Connect as their owner" in outcome.json["unfinished"][0]
    cli(f"forget --id {word(0)} --store {database}")
    assert numbers_in(table_files(database)) == set(range(1, 8))

"""A real read-only mount, in a mount namespace of the test's own. File permissions would not stop root."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.records import REPOSITORY, record, write, write_records

RELEASED = REPOSITORY / "tests" / "released" / "format_3"
MOUNT = [
    "unshare",
    "-Urm",
    "sh",
    "-c",
    'mount --bind mounted mounted && mount -o remount,ro,bind mounted && exec "$@"',
    "-",
]
# One process runs every command, as starting one takes seconds.
DRIVER = """
import contextlib, io, json, sys
from kappaloop.cli.app import main
outcomes = {}
for command in sys.argv[1:]:
    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(err := io.StringIO()):
        try:
            main([*command.split(), "--store", "mounted/store.db", "--json"])
        except SystemExit as end:
            outcomes[command] = [end.code or 0, out.getvalue(), err.getvalue()]
print(json.dumps(outcomes))
"""


@pytest.fixture
def on_mount(monkeypatch):
    Path("mounted").mkdir()
    if not shutil.which("unshare") or subprocess.run([*MOUNT, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user cannot make a read-only mount with unshare")
    (scratch := Path("scratch").absolute()).mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))

    def run(*commands):
        done = subprocess.run([*MOUNT, sys.executable, "-c", DRIVER, *commands], stdout=subprocess.PIPE, check=True)
        assert list(scratch.glob("kappaloop-*")) == []
        return json.loads(done.stdout)

    return run


def test_a_released_store_whose_rows_are_all_in_its_log_reads_as_a_writable_one(cli, on_mount, server):
    shutil.copy(RELEASED / "kappaloop.yaml", "kappaloop.yaml")
    with closing(sqlite3.connect("writable.db")) as connection:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.executescript((RELEASED / "store.sql").read_text())
        connection.executescript("DELETE FROM measurements; UPDATE traces SET measured = NULL")
        (trace_id,) = connection.execute("SELECT id FROM traces").fetchone()
        for ending in ("", "-wal"):  # As a killed process leaves them.
            shutil.copy(f"writable.db{ending}", f"mounted/store.db{ending}")
    write_records([record()])
    write("labels.csv", f"trace_id,judge,annotator,score\n{trace_id},plan_quality,new,5")
    reading = ["cost", "labels status", "report --format md", "calibrate", "history", "metrics"]
    sweep = f"sweep runs.jsonl --model openai/judge --api-base {server.url}"
    writing = [sweep, "metrics runs.jsonl", "labels import labels.csv", "incidents resolve 1"]
    outcomes = on_mount(*reading, "metrics runs.jsonl --no-save", f"{sweep} --dry-run", "dashboard", *writing)

    for command, (code, _, said) in outcomes.items():
        assert code == (2 if command in writing else 0), said
        assert ("mounted/store.db is read-only, and this must write" in said) == (command in writing), said
    assert server.requests == []
    shutil.rmtree("calibration")
    for command in reading:
        assert json.loads(outcomes[command][1]) == cli(command, "--store writable.db --json").json


def test_runs_can_be_read_and_a_showing_of_labels_is_said_to_be_off_the_record(on_mount, cli, sweep):
    write_records([record()])
    sweep("--judge plan_quality --store mounted/store.db")
    write("labels.csv", "trace_id,judge,annotator,score\nt1,plan_quality,ann,1\n")
    cli("labels import labels.csv --store mounted/store.db")
    for code, out, err in on_mount("show t1 --reveal", "runs --disagree --reveal").values():
        assert (code, "See step 1." in out, "not on record" in err) == (0, True, True)

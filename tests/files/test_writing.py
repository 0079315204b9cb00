import csv
import os
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop import InputError
from kappaloop.files.frames import table_of_frame
from kappaloop.files.table import read_table, write_csv
from kappaloop.files.text import write_text
from kappaloop.files.workbook import SheetRow, write_workbook
from kappaloop.store.store import open_store
from tests.support.records import record, write, write_records

LABELS = "trace_id,judge,annotator,score\nt1,plan_quality,a,5\n"
REPORT = "report --table scores.csv --score score --human label --pass-at 1"


def test_an_id_with_a_carriage_return_stays_one_row_of_text(cli):
    write_records([record("run-1\r=1+1")])
    cli("metrics runs.jsonl --out m.csv")
    with Path("m.csv").open(newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["id", "run-1\r=1+1"]


@given(st.text("'=+-@2a, \"", min_size=1, max_size=5).filter(lambda text: text == text.strip()))
def test_a_cell_is_no_formula_and_reads_back_as_it_was(text):
    write_csv(path := Path("t.csv"), [["id", "name"], ["x", text]])
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    assert not frame["name"][0].startswith(("=", "@"))
    assert read_table(path, ["id", "name"]).texts("name") == table_of_frame(frame, ["name"]).texts("name") == [text]


def test_a_workbook_keeps_a_cells_own_apostrophe():
    names = ["=2+2", "'=2+2", "'tis"]
    write_workbook(path := Path("t.xlsx"), {"name": 10}, [SheetRow({"name": name}) for name in names])
    assert read_table(path, ["name"]).texts("name") == names


def test_an_annotator_named_like_a_formula_keeps_the_name_through_a_sheet(cli, sweep):
    write_records([record()])
    sweep("--judge plan_quality")
    cli("sample")
    cli("labels export sheet.csv --annotator =2+2")
    sheet = pd.read_csv("sheet.csv", dtype=str, keep_default_na=False)
    sheet.loc[sheet["part"] == "Question", "score"] = "5"
    sheet.to_csv("sheet.csv", index=False)
    cli("labels import sheet.csv")
    with open_store(Path(".kappaloop/store.db")) as store:
        assert [answer.annotator for answer in store.answers()] == ["=2+2"]


@pytest.mark.parametrize(
    ("before", "limit", "after"), [(0o600, 0o666, 0o600), (0o664, 0o666, 0o664), (0o644, 0o600, 0o600)]
)
def test_a_file_keeps_its_permissions_unless_it_is_to_hold_a_secret(before, limit, after):
    (path := write("out.txt", "old")).chmod(before)
    write_text(path, "new", mode=limit)
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", after)


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_followed(cli, exists):
    write_records([record()])
    if exists:
        write("elsewhere/m.csv", "old")
    (link := Path("m.csv")).symlink_to("elsewhere/m.csv")
    cli("metrics runs.jsonl --out m.csv")
    assert link.is_symlink()
    assert Path("elsewhere/m.csv").read_text().startswith("id,")


def test_a_loop_of_links_is_refused():
    (link := Path("loop")).symlink_to("loop")
    with pytest.raises(InputError, match="cannot be written"):
        write_text(link, "text")


@pytest.mark.parametrize(("command", "name"), [("metrics", "m.csv"), ("traces", "pipe")])
def test_a_pipe_is_written_to(cli, command, name):
    write_records([record()])
    os.mkfifo(name)
    with open(os.open(name, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:  # noqa: PTH123
        cli(f"{command} runs.jsonl --out {name}")
        assert b"t1" in reader.read()
    assert Path(name).is_fifo()


def test_standard_output_that_is_appended_to_a_file_leaves_what_it_had():
    code = "import pathlib, kappaloop.files.text as text; text.write_text(pathlib.Path('/dev/stdout'), 'new')"
    with (log := write("log", "old ")).open("a") as file:
        subprocess.run([sys.executable, "-c", code], stdout=file, check=True)
    assert log.read_text() == "old new"


@pytest.mark.parametrize(
    ("command", "name", "content"),
    [
        (f"{REPORT} --out", "labels.csv", LABELS),
        (f"{REPORT} --out", "r.pdf", None),
        (f"{REPORT} --out", "labels", LABELS),
        (f"{REPORT} --format md --out", "r.html", None),
        (f"{REPORT} --out", "r.html", "%PDF-1.7"),
        ("metrics runs.jsonl --out", "labels.csv", LABELS),
        ("history --out", "labels.csv", "\N{ZERO WIDTH NO-BREAK SPACE}" + LABELS.replace(",", ";")),
        ("history --out", "days.xlsx", None),
        ("queue --out", "labels.csv", LABELS),
        ("dashboard --out", "d.png", None),
        ("traces runs.jsonl --out", "labels.csv", LABELS),
        ("sweep runs.jsonl --model openai/judge --out", "verdicts.csv", None),
        ("sweep runs.jsonl --model openai/judge --out", "older.jsonl", '{"id": "a", "messages": []}\n'),
        ("check runs.jsonl --min success=0.5 --junit", "pom.xml", '<?xml version="1.0"?><project/>'),
        ("check runs.jsonl --min success=0.5 --summary", "kappaloop.yml", None),
    ],
)
def test_another_kind_of_file_is_refused_and_left_alone(cli, command, name, content):
    write_records([record()])
    if content:
        write(name, content)
    message = cli(command, name, expect=2).err
    assert name in message
    assert "end the name with" in message or "would overwrite" in message
    assert (Path(name).read_text() if Path(name).exists() else None) == content


@pytest.mark.parametrize(
    "command",
    [
        f"{REPORT} --out page",
        f"{REPORT} --format md --out notes.txt",
        "metrics runs.jsonl --out m.csv",
        "metrics runs.jsonl --out m.html",
        "history --out days.csv",
        "dashboard --out d.htm",
        "traces runs.jsonl --out native.json",
        "traces runs.jsonl --out native.jsonl.gz",
        "check runs.jsonl --min success=0.5 --junit gate.xml --summary step_summary_1f",
    ],
)
def test_a_command_replaces_what_it_wrote_before(cli, command):
    write_records([record(f"t{n}", success=True, started_at="2026-01-31T09:00:00Z") for n in range(40)])
    write("scores.csv", "score,label\n" + "1,1\n0,0\n" * 5)
    cli("metrics runs.jsonl")
    cli(command)
    cli(command)
    assert Path(command.split()[-1]).stat().st_size

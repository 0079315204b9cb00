"""CSV and Parquet tables of runs."""

import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kappaloop import InputError, iter_traces, load_traces
from tests.support.records import agent, record, result, user, write, write_records

RUNS = [record("007", success=True, group="1.10"), record("b", output='Said "no",\n twice. é')]


def as_csv(records, **options):
    encoded = [{key: json.dumps(v) if isinstance(v, list) else v for key, v in each.items()} for each in records]
    return pd.DataFrame(encoded).to_csv(index=False, lineterminator="\n", **options)


def write_parquet(records, name="runs.parquet"):
    pq.write_table(pa.Table.from_pylist(records), name)
    return name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("runs.csv", as_csv(RUNS)),
        ("runs.csv", pd.DataFrame(RUNS).to_csv()),
        ("runs.CSV", "\ufeff" + as_csv(RUNS, sep=";").replace("\n", "\r\n")),
        ("runs.tsv", as_csv(RUNS, sep="\t").encode("utf-16")),
        ("runs.csv.gz", gzip.compress(as_csv(RUNS).encode())),
        ("runs.csv", "Runs, week 3\n\n" + as_csv(RUNS).replace("id,messages", "ID, Messages") + ",,\n"),
        ("runs.csv", as_csv(RUNS) + as_csv(RUNS)),
        ("runs.csv", as_csv(RUNS, na_rep="NA").replace("messages", "transcript")),
        ("runs.csv", json.dumps(RUNS)),
    ],
    ids=["json", "python", "excel", "tabs", "gzip", "title", "joined", "other column", "misnamed"],
)
def test_a_table_gives_the_traces_of_its_records(name, content):
    assert load_traces(write(name, content)) == load_traces(RUNS)


def test_a_lone_column_of_any_name_is_not_taken_for_a_title():
    frame = pd.DataFrame({"log": [each["messages"] for each in RUNS]})
    assert [len(trace.calls) for trace in load_traces(write("runs.csv", frame.to_csv()))] == [1, 1]


def test_what_was_said_stays_as_it_was_written():
    rows = [{"Question": "007", "Answer": answer} for answer in ("N/A", "TRUE", "1.50", "[sic] no")]
    traces = load_traces(write("runs.csv", as_csv(rows)))
    assert [(trace.task, trace.steps[0].text) for trace in traces] == [("007", row["Answer"]) for row in rows]


def test_a_row_may_be_a_message_or_a_span():
    messages = [user("Go."), agent(None, ("1", "get", {})), result("1", '{"n":1}') | {"is_error": False}, agent("")]
    spans = [{"trace_id": "01", "span_id": "02", "attributes": json.dumps({"gen_ai.usage.input_tokens": 9})}]
    for records in (messages, spans):
        assert load_traces(write("runs.csv", as_csv(records)))[0].hash == load_traces(records)[0].hash


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b'c,"[{""role"": ""us"', "line 3: messages: .* not a valid JSON list"),
        (b"c,[],[],[],,,more", "line 3: 7 cells under a header of 6"),
        (b'c,"[', 'line 3: a quote \\("\\) is never closed'),
        (b"caf\xe9,[]", "line 3 is not UTF-8"),
        (b"c,\"[__import__('os')]\"", "line 3: messages: "),
    ],
)
def test_a_bad_row_is_refused_with_its_line_after_the_rows_before_it(row, message):
    stream = iter_traces(write("runs.csv", as_csv(RUNS[:1]).encode() + row))
    assert next(stream).id == "007"
    with pytest.raises(InputError, match=f"runs.csv, {message}"):
        next(stream)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,messages\n", "is empty"),
        ("id,id\n1,2", "two columns are named 'id'"),
        ("messages,started_at\n[],46095.375", "line 2: started_at: .* count of days"),
    ],
)
def test_a_table_with_no_usable_rows_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        load_traces(write("runs.csv", content))


def test_the_nulls_that_parquet_fills_in_are_absent():
    calls = [{"name": "get", "arguments": {"n": 1}}, {"name": "put", "arguments": {"key": "k"}}]
    messages = [user("Go."), agent(None), {"role": "assistant", "tool_calls": calls}]
    runs = [{"id": "a", "messages": messages, "started_at": datetime(2026, 1, 1, tzinfo=UTC)}]
    runs.append({"id": "b", "messages": messages[:1]})
    assert load_traces(write_parquet(runs)) == load_traces(runs)


def test_parquet_may_hold_json_text_and_come_from_a_pipe():
    name = write_parquet([{"id": each["id"], "messages": json.dumps(each["messages"])} for each in RUNS])
    command = [sys.executable, "-m", "kappaloop", "traces", "-", "--json"]
    done = subprocess.run(command, input=Path(name).read_bytes(), capture_output=True, check=True)
    assert json.loads(done.stdout)["calls"] == 2


def test_bad_parquet_is_refused_with_its_place(monkeypatch):
    name = write_parquet([{"messages": "[]"}, {"messages": "hello"}])
    with pytest.raises(InputError, match=r"runs.parquet, row 2: messages: "):
        load_traces(name)
    with pytest.raises(InputError, match=r"cut.parquet: the Parquet data cannot be read"):
        load_traces(write("cut.parquet", Path(name).read_bytes()[:-20]))
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(InputError, match=r"pip install '.\[parquet\]'"):
        load_traces(name)


def test_a_folders_tables_are_logs_only_where_it_has_no_others():
    write("tables/runs.csv", as_csv(RUNS))
    write("logs/labels.csv", "trace_id,label\na,pass\n")
    write_records([record("a")], "logs/a.jsonl")
    write_parquet([record("c")], "logs/c.parquet")
    assert [trace.id for trace in load_traces("logs", "tables")] == ["a", "007", "b"]
    assert [trace.id for trace in load_traces("logs/*.parquet")] == ["c"]

"""kappaloop traces, and the reading options of the other commands."""

import json
import re
from pathlib import Path

import pytest

from kappaloop import load_traces
from tests.support.records import agent, read_lines, record, user, write, write_records
from tests.support.spans import agent_span, model_span


def test_it_says_what_it_found_and_what_each_judge_lacks(cli):
    talk = model_span("m", None, 0, [user("Hi.")], agent("Hello."), (12, 3))
    write_records([record("a"), record("a"), record("b", plan=None), talk])
    outcome = cli("traces runs.jsonl --json --list")
    outcome.shows(formats={"openai_chat": 2, "otel_genai": 1}, traces=3, calls=2, repeated=1, plan_presence=1 / 3)
    outcome.shows(input_tokens=12, cached_tokens=None)
    assert [row["input_tokens"] for row in outcome.json["list"]] == [None, None, 12]
    assert outcome.json["judges"][0] == {
        "name": "plan_quality",
        "applicable": 1,
        "not_applicable": {"The trace has no plan.": 2},
        "shortened": 0,
    }
    assert "1 (33%)" in outcome.err
    assert not Path(".kappaloop").exists()


def test_it_counts_the_runs_that_each_judge_would_shorten(cli):
    write_records([record("a"), record("b", output="word " * 900), record("c", output="word " * 900, plan=None)])
    outcome = cli("traces runs.jsonl --max-trace-chars 2000 --json")
    assert [judge["shortened"] for judge in outcome.json["judges"]] == [0, 1, 2, 2]
    assert "Would shorten" in outcome.err
    assert re.search(r"plan_adherence +2 of 3 +1 ", outcome.err)


def test_show_prints_the_first_part_of_a_run_that_is_judged_in_parts(cli):
    write_records([record("a", arguments=[{"id": number} for number in range(50)])])
    shown = cli("traces runs.jsonl --show a --judge argument_correctness").out
    assert re.findall(r"^Call (\d+):", shown, re.MULTILINE) == [str(number) for number in range(1, 41)]


def test_show_prints_exactly_what_the_model_is_sent(cli, sweep, server):
    write("kappaloop.yaml", "settings: {redact: ['secret\\d']}")
    write_records([record("a"), record("b", task="Use secret1.")])
    shown = cli("traces runs.jsonl --show b --judge plan_adherence --json").json["prompts"]["plan_adherence"]
    sweep("--judge plan_adherence")
    assert shown in ["\n\n".join(each["content"] for each in request.body["messages"]) for request in server.requests]
    assert "Use [redacted 1]." in cli("traces runs.jsonl --show 2").out
    assert "Choose from: a, b" in cli("traces runs.jsonl --show c", expect=2).err


@pytest.mark.parametrize("out", ["native.jsonl", "native.jsonl.gz"])
def test_conversion_loses_nothing_and_a_failure_leaves_the_old_file(cli, out):
    write_records(
        [agent_span("root"), model_span("m", "root", 1, [user("Hi.")], agent("Hello."), (12, 3)), record("a")]
    )
    cli("traces runs.jsonl --out", out)
    cli("traces runs.jsonl", write("bad.json", "{"), "--out", out, expect=2)
    assert load_traces(out) == load_traces("runs.jsonl")
    assert "would overwrite" in cli("traces . --out", out, expect=2).err


def test_a_bad_record_stops_a_sweep_before_any_call_unless_it_is_skipped(sweep, server):
    write_records([record("a"), {"turns": []}, record("b")])
    assert "runs.jsonl, line 2" in sweep(expect=2).err
    assert server.requests == []
    outcome = sweep("--skip-bad")
    outcome.shows(traces=2, skipped_records=1)
    assert "runs.jsonl, line 2" in outcome.err


def test_format_overrides_recognition(cli, monkeypatch):
    write_records([model_span("m", None, 0, [user("Hi.")], agent("Hello.")) | {"messages": []}])
    cli("traces runs.jsonl --json").shows(formats={"openai_chat": 1})
    cli("traces runs.jsonl --json --format otlp").shows(formats={"otel_genai": 1})
    assert "not in the format atif; found the keys" in cli("traces runs.jsonl --format atif", expect=2).err
    assert "Did you mean 'langfuse'" in cli("traces runs.jsonl --format langfuze", expect=2).err
    write("own_reader.py", "def read(row):\n    return {'id': row['name'], 'messages': []}")
    monkeypatch.syspath_prepend(Path.cwd())
    assert cli("traces runs.jsonl --json --list --format own_reader:read").json["list"][0]["id"] == "m"


def test_the_field_map_reads_records_and_spans_and_reports_a_path_that_nothing_has(cli):
    paths = {
        "id": "run.0",
        "plan": "app.plan",
        "reference": "gold",
        "success": "won",
        "group": "task",
        "version": "build",
    }
    write("kappaloop.yaml", json.dumps({"traces": {"fields": paths | {"messages": "log", "model": "modle"}}}))
    facts = {"task": 7, "won": 1.0, "build": "v2", "gold": '[{"name": "get", "kwargs": {"n": 1}}]'}
    own = {"run": ["a"], "app": {"plan": ["Look"]}, "log": [user("Go.")], **facts}
    write_records([own, agent_span("root", run='["b"]', app__plan='["Look"]', **facts)])
    assert "No trace has `modle`" in cli("traces runs.jsonl --out native.jsonl").out
    traces = load_traces("native.jsonl")
    assert [trace.id for trace in traces] == ["a", "b"]
    for trace in traces:
        assert (trace.plan.text, trace.success, trace.group, trace.agent_version) == ("1. Look", True, "7", "v2")
        assert trace.reference[0].arguments == {"n": 1}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "gold.jsonl",
            '{"task": "a", "reference": ["one"]}\n{"task": 7, "reference": ["two"]}\n{"Do c.": []}',
        ),
        ("gold.yaml", "a: [one]\n7: [{name: two}]\nDo  c.: []"),
    ],
)
def test_a_side_file_gives_references_by_id_group_or_request(cli, name, content):
    write_records(
        [
            record("a"),
            record("b", group=7),
            record("c", task="Do c."),
            record("d"),
            record("e", group=7, reference=["own"]),
        ]
    )
    cli("traces runs.jsonl --out native.jsonl --reference-file", write(name, content))
    found = [line.get("reference") for line in read_lines("native.jsonl")]
    assert found == [[{"name": "one"}], [{"name": "two"}], [], None, [{"name": "own"}]]


def test_a_side_file_that_is_wrong_or_matches_nothing_says_so(cli, sweep):
    write_records([record("a")])
    write("kappaloop.yaml", "traces: {reference_file: gold.jsonl}")
    write("gold.jsonl", '{"z": ["one"]}\n{"z": ["two"]}')
    assert "gold.jsonl, line 2: the task 'z' already has" in sweep(expect=2).err
    write("gold.jsonl", '{"z": ["one"]}')
    assert "No task in the references matches" in sweep("--reference").err
    assert "--skip-bad is about reading files" in cli("probe --skip-bad", expect=2).err


def test_two_versions_that_log_the_same_ids_share_a_store_once_they_are_named(cli, sweep):
    write_records([record("a", session="chat")], "old.jsonl")
    write_records([record("a", session="chat", plan=["Guess"])], "new.jsonl")
    cli("traces old.jsonl --out runs.jsonl")
    sweep("--store clash.db")
    cli("traces new.jsonl --out runs.jsonl")
    assert "--as-version NAME" in sweep("--store clash.db", expect=2).err

    for name, file in (("v1", "old.jsonl"), ("v2", "new.jsonl")):
        cli(f"traces {file} --as-version {name} --out named.jsonl")
        cli(f"traces named.jsonl --as-version {name} --out runs.jsonl")
        (trace,) = load_traces("runs.jsonl")
        assert (trace.id, trace.session, trace.agent_version) == (f"{name}-a", f"{name}-chat", name)
        sweep("--join-sessions")
    assert [run["id"] for run in cli("runs --json").json["runs"]] == ["v1-chat", "v2-chat"]


@pytest.mark.parametrize("options", ["--as-version v1", "--as-version ' ' --out named.jsonl"])
def test_a_version_needs_a_name_and_a_file(cli, options):
    write_records([record("a")])
    assert "as in --as-version v2 --out v2.jsonl" in cli("traces runs.jsonl", options, expect=2).err

import gzip
import json

import pytest

from kappaloop import InputError, iter_traces, load_traces
from kappaloop.traces import records as record_reader
from tests.support.records import agent, record, result, trace, user, write, write_records

TWO = [record("a"), record("b")]
LINES = "".join(json.dumps(each) + "\n" for each in TWO)


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(TWO),
        json.dumps(TWO, indent=2),
        "\n".join(json.dumps(each, indent=2) for each in TWO),
        "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
        gzip.compress(LINES.encode(), mtime=0),
        LINES + LINES,
        LINES.encode("utf-16"),
        json.dumps({"data": TWO, "next": None}),
    ],
    ids=["array", "indented", "concatenated", "windows", "gzip", "repeated", "powershell", "wrapped"],
)
def test_every_layout_gives_the_same_traces(content):
    assert load_traces(write("other", content)) == load_traces(write("runs.jsonl", LINES)) == [trace("a"), trace("b")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LINES + '{"id": "c", "mess', "runs.jsonl, line 3, column .*not valid JSON"),
        (LINES + '{"id": "c", "turns": []}', r"line 3: .*`messages`.*'turns'"),
        (LINES + json.dumps(record("a", task="Other")), r"line 3: the id 'a' .*line 1"),
        ('{"messages": [{"role": 7, "content": ""}]}', "line 1: message 1: 7 is no role"),
        ('{"messages": "hello"}', "line 1: messages: "),
        (json.dumps(record(started_at="yesterday")), "line 1: started_at: "),
        ('{"messages": [], "metadata": {"a": ' + "[" * 210 + "]" * 210 + "}}", "nested more than 200"),
        ("[" * 100_000, "nested more than 200"),
        ("\n", "is empty"),
        (LINES.encode() + '{"messages": "é"}'.encode("cp1252"), "line 3 is not UTF-8"),
        (gzip.compress(LINES.encode())[:-20], "cut off"),
        ('[\n  {"messages": []},\n\n  {"turns": []}\n]', r"line 4: .*no known format.*'turns'"),
        ('{"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "x"}]}]}]}', "line 1: a span needs a trace id"),
        ('{"resourceSpans": ["text"]}', "line 1: the record does not have the shape"),
        ('{"schema_version": "ATIF-v2.0", "steps": []}', "ATIF-v2.0"),
        ('{"id": "t", "observations": ["a", "b"]}', "only the ids of its observations"),
        ('{"version": 2, "eval": {"task": "t"}}', "no samples"),
        ('{"data": []}', "none with a conversation"),
        (b"PK\x03\x04 and no more", "ZIP data is damaged"),
    ],
    ids=range(19),
)
def test_a_bad_file_is_refused_with_its_place(content, message):
    with pytest.raises(InputError, match=message):
        load_traces(write("runs.jsonl", content))


def test_a_record_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(record_reader, "MAX_LINE_MEGABYTES", 1)
    with pytest.raises(InputError, match="line 2: more than 1 MB"):
        load_traces(write_records([record("a"), record("b", output="x" * 2**20)]))


def test_a_record_at_the_nesting_limit_can_be_stored_and_judged(sweep):
    deep = json.loads("[" * 190 + "]" * 190)
    write_records([record(arguments=[deep], metadata={"a": deep})])
    sweep().shows(scored=4)
    sweep().shows(reused=4)


@pytest.mark.parametrize("bad_line", [0, 1, 2])
def test_skipping_goes_on_after_a_bad_line_wherever_it_is(bad_line):
    lines = LINES.splitlines()
    lines.insert(bad_line, '{"id": "c", "messages": [')
    with pytest.warns(UserWarning, match=rf"skipped: 1\.\s+runs.jsonl, line {bad_line + 1}"):
        assert load_traces(write("runs.jsonl", "\n".join(lines)), skip_bad=True) == [trace("a"), trace("b")]


def test_skipping_every_record_is_an_error():
    with pytest.raises(InputError, match="No record could be read"):
        load_traces(write("runs.jsonl", '{"a": 1}\n{"b": 2}'), skip_bad=True)


def test_a_stream_gives_a_trace_before_it_reads_the_next_record():
    stream = iter_traces(write("runs.jsonl", LINES + "broken"))
    assert [next(stream).id, next(stream).id] == ["a", "b"]
    with pytest.raises(InputError, match="line 3"):
        next(stream)


@pytest.mark.parametrize(
    "change", [{"task": "Other"}, {"arguments": [{"id": 8}]}, {"output": "shut"}, {"tools": []}, {"reference": []}]
)
def test_a_stream_tells_a_repeat_from_another_trace_with_its_id(change):
    assert len(list(iter_traces([record(), record(metadata={"copy": 2})]))) == 1
    with pytest.raises(InputError, match="already used"):
        list(iter_traces([record(), record(**change)]))


def test_half_an_emoji_is_mended_and_a_line_separator_is_text():
    text = json.dumps(record(task="cut \ud83d")).replace("open", "a\u2028b")
    (read,) = load_traces(write("runs.jsonl", text))
    assert (read.task, read.calls[0].result) == ("cut ?", "a\u2028b")


def test_results_find_their_calls_out_of_order_and_when_ids_repeat():
    messages = [user("Go."), agent(None, ("1", "a", {}), ("2", "b", {})), result("2", "B"), result("1", "A")]
    messages += [agent(None, ("1", "c", {})), result("1", "C"), agent(None, ("3", "d", {}))]
    pairs = [(call.name, call.result) for call in trace(messages=messages).calls]
    assert pairs == [("a", "A"), ("b", "B"), ("c", "C"), ("d", None)]


def test_broken_arguments_are_kept_for_the_judge_to_see():
    call = {"id": "1", "function": {"name": "pay", "arguments": '{"amount": 1'}}
    assert (
        trace(messages=[user("Go."), {"role": "assistant", "tool_calls": [call]}]).calls[0].arguments == '{"amount": 1'
    )


def test_the_hash_covers_what_a_judge_can_see_and_nothing_else():
    seen = [{}, {"task": "Other"}, {"arguments": [{"id": 8}]}, {"output": "shut"}, {"plan": "Wing it"}, {"tools": []}]
    seen.append({"reference": []})
    assert len({trace(**change).hash for change in seen}) == len(seen)
    assert trace(id="other", success=True, group="g", metadata={"a": 1}).hash == trace().hash


@pytest.mark.parametrize(
    ("name", "traces", "calls", "plans"),
    [("tau_bench", 200, 1164, 0), ("planbench", 300, 0, 300), ("agentrx", 44, None, 44), ("roscoe", 395, 0, 0)],
)
def test_public_sets_load_with_their_known_counts(public_data, name, traces, calls, plans):
    loaded = load_traces(public_data / name / "traces.jsonl.gz")
    assert (len(loaded), sum(each.plan is not None for each in loaded)) == (traces, plans)
    assert calls in {None, sum(len(each.calls) for each in loaded)}


@pytest.mark.parametrize(
    "content",
    [
        "starting up\nready\n" + LINES,
        "\n".join([json.dumps(TWO[0], indent=2), '{\n  "a": \n}', "{\n  ,\n}", json.dumps(TWO[1], indent=2)]),
    ],
    ids=["junk first", "indented"],
)
def test_skipping_counts_each_bad_record_and_loses_no_good_one(content):
    with pytest.warns(UserWarning, match="skipped: 2"):
        assert load_traces(write("runs.jsonl", content), skip_bad=True) == [trace("a"), trace("b")]

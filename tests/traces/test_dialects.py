"""The forms of messages and logs that the public samples do not show."""

import io
import json

import pytest

from kappaloop import InputError, load_traces
from kappaloop.core.span import Tokens
from kappaloop.traces import records
from kappaloop.traces.archives import zipfile
from kappaloop.traces.tokens import read_tokens
from tests.support.records import agent, record, result, trace, user, write, write_records
from tests.support.spans import calls_of

CALL = {"name": "get", "args": {"n": 1}, "id": "1"}
USE = {"type": "tool_use", "id": "1", "name": "get", "input": {"n": 1}}
ANSWER = user([{"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "one"}]}])
ONE_RUN = {
    "legacy": [
        user("Go."),
        {"role": "assistant", "function_call": {"name": "get", "arguments": '{"n":1}'}},
        {"role": "function", "content": "one"},
    ],
    "anthropic": [user("Go."), agent([{"type": "redacted_thinking", "data": "x"}, USE]), ANSWER],
    "responses": [
        user("Go."),
        {"type": "mcp_call", "id": "1", "name": "get", "arguments": '{"n": 1}', "output": "one"},
    ],
    "langchain": [
        {"type": "human", "data": {"content": "Go."}},
        {"type": "AIMessageChunk", "content": [USE], "tool_calls": [CALL]},
        {"type": "tool", "content": "one", "tool_call_id": "1", "artifact": "hidden"},
    ],
    "bedrock": [
        user([{"text": "Go."}]),
        agent([{"toolUse": {"toolUseId": "1", "name": "get", "input": {"n": 1}}}]),
        user([{"toolResult": {"toolUseId": "1", "content": [{"text": "one"}]}}]),
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Go."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "get", "args": {"n": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "get", "response": "one"}}]},
    ],
}


@pytest.mark.parametrize("dialect", ONE_RUN)
def test_one_run_is_the_same_to_a_judge_in_every_dialect(dialect):
    (plain,) = load_traces({"messages": [user("Go."), agent(None, ("1", "get", {"n": 1})), result("1", "one")]})
    assert load_traces({"messages": ONE_RUN[dialect]})[0].hash == plain.hash
    assert load_traces(write_records(ONE_RUN[dialect]))[0].hash == plain.hash


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 60}}, (100, 5, 60)),
        (
            {"input_tokens": 30, "output_tokens": 5, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 5},
            (55, 5, 20),
        ),
        ({"prompt_tokens": 100, "completion_tokens": 5, "cache_read_input_tokens": 60}, (100, 5, 60)),
        ({"input_tokens": 100, "output_tokens": 5, "input_tokens_cache_read": 60, "total_tokens": 105}, (100, 5, 60)),
        ({"input_tokens": 100, "output_tokens": 5, "input_tokens_cache_read": 60, "total_tokens": 165}, (160, 5, 60)),
        (
            {"promptTokenCount": 9, "candidatesTokenCount": 5, "thoughtsTokenCount": 7, "totalTokenCount": 21},
            (9, 12, None),
        ),
        ({"input_tokens": 9, "output_tokens": None}, (9, None, None)),
    ],
)
def test_tokens_mean_the_same_for_every_provider(usage, expected):
    tokens = read_tokens(usage)
    assert (tokens.input, tokens.output, tokens.cached) == expected


def test_a_call_that_langchain_could_not_parse_is_kept():
    broken = {"type": "ai", "content": "", "invalid_tool_calls": [{"name": "get", "args": '{"n": ', "id": "1"}]}
    assert calls_of(load_traces([{"type": "human", "content": "Go."}, broken])[0]) == [("get", '{"n": ', None)]


def test_only_the_last_of_a_graphs_states_is_a_run():
    messages = [{"type": kind, "content": str(n), "id": f"m{n}"} for n, kind in enumerate(["human", "ai", "ai"])]
    (trace,) = load_traces([{"values": {"messages": messages[:size]}} for size in (3, 2, 1)])
    assert len(trace.steps) == 2


def test_an_unknown_content_part_is_refused_and_not_dropped():
    with pytest.raises(InputError, match=r"message 1: the content part .*hologram"):
        load_traces({"messages": [user([{"type": "hologram"}])]})


def test_interleaved_api_calls_are_sorted_into_their_runs():
    def exchange(name, messages, reply):
        usage = {"prompt_tokens": 10, "completion_tokens": 1}
        return {
            "request": {"messages": messages},
            "response": {"id": name, "choices": [{"message": reply}], "usage": usage},
        }

    asks = {name: agent(None, (name, "get", {"n": name})) for name in "ab"}
    log = [exchange(name, [user("Go.")], asks[name] | {"content": "Not sent back."}) for name in "ab"]
    log += [
        exchange(f"{name}2", [user("Go."), asks[name], result(name, name.upper())], agent("Done.")) for name in "ba"
    ]
    traces = load_traces([*log, log[0]])
    assert [calls_of(trace) for trace in traces] == [[("get", {"n": "a"}, "A")], [("get", {"n": "b"}, "B")]]
    assert [trace.tokens.input for trace in traces] == [20, 20]
    assert {trace.hash for trace in load_traces(log[::-1])} == {trace.hash for trace in traces}


def test_responses_are_chained_by_their_previous_id():
    call = {"type": "function_call", "id": "fc", "call_id": "1", "name": "get", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "1", "output": "one"}
    done = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    (trace,) = load_traces(
        {"request": {"input": "Go.", "instructions": "Be brief."}, "response": {"id": "r1", "output": [call]}},
        {"request": {"input": [output], "previous_response_id": "r1"}, "response": {"id": "r2", "output": [done]}},
    )
    assert (trace.instructions, trace.task, calls_of(trace), len(trace.steps)) == (
        "Be brief.",
        "Go.",
        [("get", {}, "one")],
        2,
    )


def test_a_transcript_with_one_line_per_block_counts_each_reply_once():
    def line(message, **more):
        return {"type": message["role"], "sessionId": "s", "message": message | more}

    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "text", "text": "Looking."}, USE]
    lines = [line(agent([b]), id="m1", usage={"input_tokens": 50, "output_tokens": n}) for n, b in enumerate(blocks)]
    (trace,) = load_traces([{"type": "summary", "leafUuid": "x"}, line(user("Go.")), *lines, line(ANSWER)])
    assert (trace.id, trace.tokens, calls_of(trace)) == ("s", Tokens(input=50, output=2), [("get", {"n": 1}, "one")])
    assert [(step.reasoning, step.text) for step in trace.steps] == [("Hm.", "Looking.")]


def test_atif_embeds_subagents_and_skips_copied_steps():
    def step(name, **more):
        calls = [{"tool_call_id": "1", "function_name": name, "arguments": {}}]
        return {"source": "agent", "message": "", "tool_calls": calls, "metrics": {"prompt_tokens": 10}, **more}

    link = {"results": [{"source_call_id": "1", "content": "ok", "subagent_trajectory_ref": [{"trajectory_id": "x"}]}]}
    document = {
        "schema_version": "ATIF-v1.9",
        "agent": {"name": "lead"},
        "steps": [
            {"source": "user", "message": "Go."},
            step("old", is_copied_context=True),
            step("ask", observation=link),
            step("end"),
        ],
        "subagent_trajectories": [{"trajectory_id": "x", "agent": {"name": "aide"}, "steps": [step("get")]}],
    }
    (trace,) = load_traces(document)
    assert [(s.agent, s.calls[0].name) for s in trace.steps] == [("lead", "ask"), ("aide", "get"), ("lead", "end")]
    assert trace.tokens.input == 30


def inspect_archive(*samples):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", json.dumps({"version": 2, "eval": {"task": "sums", "model": "small"}}))
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
    return write("log.eval", buffer.getvalue())


def test_an_inspect_archive_in_zstandard_leaves_out_the_grader():
    def call(tokens, span_id):
        return {"event": "model", "span_id": span_id, "output": {"usage": {"input_tokens": tokens}}}

    events = [call(5, None), {"event": "span_begin", "id": "g", "type": "scorer"}, call(90, "g")]
    sample = {
        "id": "a",
        "messages": [user("attachment://h"), agent("4")],
        "attachments": {"h": "2+2?"},
        "events": events,
    }
    traces = load_traces(
        inspect_archive(*(sample | {"epoch": n, "scores": {"s": {"value": v}}} for n, v in enumerate("CI", 1)))
    )
    assert [(t.id, t.success) for t in traces] == [("sums/a/1", True), ("sums/a/2", False)]
    assert {(t.group, t.task, t.tokens.input) for t in traces} == {("sums/a", "2+2?", 5)}


def test_an_archive_member_past_the_limit_is_refused_unpacked(monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_MEGABYTES", 1)
    with pytest.raises(InputError, match=r"samples/1_epoch_1.json: more than 1 MB"):
        load_traces(inspect_archive({"id": 1, "epoch": 1, "messages": [user("x" * 2**21)]}))


@pytest.mark.parametrize(
    "extra",
    [
        {"choices": None},
        {"choices": ["Paris", "Rome"]},
        {"output": [agent("Done.")]},
        {"request": {"input": "Other."}},
        {"response": {"choices": [{"message": agent("Done.")}]}},
        {"type": "support_call"},
        {"system": "prod-eu"},
        {"kappaloop": "0.1"},
    ],
)
def test_a_chat_logs_own_keys_change_nothing(extra):
    assert load_traces(write("runs.json", json.dumps([record("a") | extra, record("b") | extra]))) == [
        trace("a"),
        trace("b"),
    ]


def test_a_reply_beside_its_request_is_the_last_step():
    reply = {"id": "r", "choices": [{"message": agent("Hello.")}], "usage": {"prompt_tokens": 4}}
    for beside in (reply, {"response": reply}):
        (read,) = load_traces({"messages": [user("Hi.")], **beside})
        assert (read.task, [step.text for step in read.steps], read.tokens.input) == ("Hi.", ["Hello."], 4)


def test_rows_with_ids_of_their_own_stay_apart_and_keep_their_output():
    rows = [{"id": "a", "messages": [user("Hi.")], "output": [agent("Hello.")]}]
    rows.append({"id": "b", "messages": [user("Hi."), agent("Hello."), user("Bye.")], "output": [agent("Bye.")]})
    rows.append({"id": "c", "input": [user("Hi.")], "output": "Hello."})
    assert {read.id: len(read.steps) for read in load_traces(rows)} == {"a": 1, "b": 3, "c": 1}


def test_streamed_fragments_are_joined_by_their_index():
    pieces = [
        {"index": 0, "id": "1", "function": {"name": "get", "arguments": '{"n"'}},
        {"index": 1, "id": "2", "function": {"name": "put"}},
    ]
    pieces.append({"index": 0, "function": {"arguments": ": 1}"}})
    chunks = [
        {"choices": [{"delta": {"content": text, "tool_calls": [piece]}}]}
        for text, piece in zip("abc", pieces, strict=True)
    ]
    for response in (chunks, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]"):
        (read,) = load_traces({"request": {"messages": [user("Go.")]}, "response": response})
        assert (read.steps[0].text, calls_of(read)) == ("abc", [("get", {"n": 1}, None), ("put", {}, None)])


def test_gemini_results_without_ids_find_their_calls_by_name():
    calls = {"role": "model", "parts": [{"functionCall": {"name": name, "args": {}}} for name in "fg"]}
    results = {"role": "user", "parts": [{"functionResponse": {"name": name, "response": name}} for name in "gf"]}
    assert calls_of(load_traces([user("Go."), calls, results])[0]) == [("f", {}, "f"), ("g", {}, "g")]


def test_the_calls_of_an_inspect_subagent_come_from_the_events():
    events = [{"event": "span_begin", "id": "s", "type": "agent", "name": "aide"}]
    events.append({"event": "tool", "span_id": "s", "id": "9", "function": "get", "arguments": {}, "result": "one"})
    (read,) = load_traces(inspect_archive({"id": 1, "epoch": 1, "messages": [user("Go.")], "events": events}))
    assert (read.steps[0].agent, calls_of(read)) == ("aide", [("get", {}, "one")])

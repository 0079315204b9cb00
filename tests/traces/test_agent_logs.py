"""The logs that agent frameworks and data sets write as messages or events."""

import json
from itertools import count

import pytest

from kappaloop import InputError, load_traces
from kappaloop.core.span import Tokens
from kappaloop.traces.export import native_record
from kappaloop.traces.formats.atif import ATIF
from kappaloop.traces.formats.claude_code import CLAUDE_CODE
from kappaloop.traces.formats.message_list import read_run
from kappaloop.traces.loader import Loader
from tests.support.records import agent, result, user, write, write_records


def read(given, format):
    """The one trace of an input, which must be recognised as `format`, answer to that name and survive an export."""
    loader = Loader()
    (trace,) = loader.stream([given])
    assert list(loader.formats) == [format]
    assert load_traces(given, format=format) == [trace] == load_traces(native_record(trace))
    return trace


def calls_of(trace):
    return [(call.name, call.arguments, call.result, call.failed) for call in trace.calls]


def said(trace):
    return [(step.role, step.text) for step in trace.steps]


def part(kind, content=None, **fields):
    return {"part_kind": kind, "content": content, **fields}


def request(*parts, **fields):
    return {"kind": "request", "parts": list(parts), "instructions": "Be brief.", **fields}


def response(*parts, **fields):
    return {"kind": "response", "parts": list(parts), "model_name": "m", **fields}


PYDANTIC_AI = [
    request(part("user-prompt", ["Go.", {"kind": "binary", "data": "YWJj"}, {"kind": "cache-point"}])),
    response(
        part("thinking", "Hm.", signature="secret"),
        part("builtin-tool-call", tool_name="search", tool_call_id="s"),
        part("builtin-tool-return", ["a", "b"], tool_name="search", tool_call_id="s"),
        part("tool-call", tool_name="get", args='{"n": 0}', tool_call_id="1"),
        usage={"input_tokens": 80, "cache_read_tokens": 30, "output_tokens": 20},
    ),
    request(part("retry-prompt", "Not zero.", tool_name="get", tool_call_id="1")),
    response(part("text", "None."), usage={"request_tokens": 9, "response_tokens": 1, "details": {"cached_tokens": 2}}),
    request(part("retry-prompt", "Say more.", tool_name=None, tool_call_id="2")),
    response(part("text", "There is none.")),
]


def test_pydantic_ai_messages():
    trace = read(write_records([PYDANTIC_AI]), "pydantic_ai")
    assert (trace.instructions, trace.task, trace.model) == ("Be brief.", "Go.\n[binary not shown]", "m")
    assert calls_of(trace) == [("search", {}, '["a", "b"]', False), ("get", {"n": 0}, "Not zero.", True)]
    assert said(trace)[1:] == [("assistant", "None."), ("system", "Say more."), ("assistant", "There is none.")]
    assert (trace.steps[0].reasoning, trace.tokens) == ("Hm.", Tokens(input=89, output=21, cached=32))


def test_pydantic_ai_messages_stand_wherever_messages_may():
    expected = load_traces({"messages": PYDANTIC_AI})[0].hash
    turns = [message | {"conversation_id": "c", "run_id": str(n // 2)} for n, message in enumerate(PYDANTIC_AI)]
    for given in (PYDANTIC_AI, {"history": json.dumps(PYDANTIC_AI)}, turns[:2] + turns):
        assert [trace.hash for trace in load_traces(given)] == [expected]
    assert load_traces({"messages": turns})[0].session == "c"
    sides = {"input.value": json.dumps(PYDANTIC_AI[:1]), "output.value": json.dumps(PYDANTIC_AI[1])}
    span = {"trace_id": "t", "span_id": "s", "attributes": {"openinference.span.kind": "LLM", **sides}}
    assert [call.name for call in load_traces(span)[0].calls] == ["search", "get"]


def test_early_pydantic_ai_calls_have_wrapped_arguments_and_no_ids():
    calls = [part("tool-call", tool_name=name, args={"args_dict": {"n": 1}}, tool_call_id=None) for name in "fg"]
    results = [part("tool-return", name, tool_name=name, tool_call_id=None) for name in "gf"]
    (trace,) = load_traces([PYDANTIC_AI[0], response(*calls), request(*results)])
    assert calls_of(trace) == [("f", {"n": 1}, "f", False), ("g", {"n": 1}, "g", False)]


def test_an_unknown_pydantic_ai_part_is_refused():
    with pytest.raises(InputError, match=r"message 2: the part .*teleport"):
        load_traces({"messages": [PYDANTIC_AI[0], response(part("teleport"))]})


def codex_message(role, *texts):
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text} for text in texts]}


CODEX_ITEMS = [
    codex_message(
        "user", "# AGENTS.md instructions for /p\nBe brief.", "<environment_context>sh</environment_context>"
    ),
    codex_message("user", "Go."),
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}], "encrypted_content": "secret"},
    {"type": "function_call", "name": "shell", "call_id": "1", "arguments": '{"command": "ls"}'},
    {"type": "function_call_output", "call_id": "1", "output": "Exit code: 2\nOutput:\nnone"},
    codex_message("assistant", "Done."),
]


def rollout(name, totals=((40, 40), (90, 50)), **header):
    def counted(total, last):
        sides = {"total_token_usage": total, "last_token_usage": last}
        info = {key: {"input_tokens": n, "cached_input_tokens": 5, "output_tokens": 1} for key, n in sides.items()}
        return "event_msg", {"type": "token_count", "info": info}

    items = [("response_item", item) for item in CODEX_ITEMS]
    entries = [
        ("session_meta", {"id": name, "cli_version": "1.2", "base_instructions": {"text": "You code."}, **header}),
        ("turn_context", {"model": "m"}),
        ("event_msg", {"type": "token_count", "info": None}),
        *items[:2],
        ("event_msg", {"type": "user_message", "message": "Go."}),
        ("world_state", {}),
        *items[2:5],
        *[counted(*totals[0])] * 2,
        ("response_item", {"type": "ghost_snapshot"}),
        items[5],
        counted(*totals[1]),
    ]
    return [{"timestamp": "2026-01-01T09:00:00Z", "type": kind, "payload": payload} for kind, payload in entries]


def test_a_codex_rollout():
    trace = read(write_records(rollout("a")), "codex")
    assert (trace.id, trace.session, trace.agent_version, trace.model, trace.task) == ("a", "a", "1.2", "m", "Go.")
    assert trace.instructions.startswith("You code.\n\n# AGENTS.md")
    assert calls_of(trace) == [("shell", {"command": "ls"}, "Exit code: 2\nOutput:\nnone", True)]
    assert (said(trace), trace.steps[0].reasoning) == ([("assistant", ""), ("assistant", "Done.")], "Hm.")
    assert trace.tokens == Tokens(input=90, output=2, cached=10)


def test_a_resumed_codex_session_may_count_from_zero_again():
    assert load_traces(rollout("a", totals=((40, 40), (30, 30))))[0].tokens.input == 70


def test_codex_sessions_stay_apart_in_a_folder_and_in_a_file():
    fork = rollout("b", forked_from_id="a")[:1] + rollout("a")
    write_records(rollout("a"), "logs/a.jsonl")
    write_records(fork, "logs/b.jsonl")
    for given in ("logs", write_records(fork + rollout("a") + rollout("a"))):
        assert [(trace.id, len(trace.calls)) for trace in load_traces(given)] == [("a", 1), ("b", 1)]


def test_an_early_codex_rollout_has_bare_items():
    header = {"id": "a", "timestamp": "2025-06-01T09:00:00Z", "instructions": None}
    trace = read(write_records([header, {"record_type": "state"}, *CODEX_ITEMS]), "codex")
    assert (trace.id, trace.task, trace.steps[-1].text, len(trace.calls)) == ("a", "Go.", "Done.", 1)


def test_other_events_with_a_payload_are_not_taken_for_codex():
    with pytest.raises(InputError, match=r"line 1: .*no session of Codex"):
        load_traces(write_records([{"timestamp": 1, "type": "click", "payload": {}}]))


def test_the_stream_of_codex_exec():
    command = {"id": "2", "type": "command_execution", "command": "ls", "status": "in_progress"}
    todos = {"id": "1", "type": "todo_list", "items": [{"text": "Look", "completed": False}]}
    events = [
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.started", "item": todos},
        {"type": "item.started", "item": command},
        {"type": "item.completed", "item": command | {"status": "failed", "aggregated_output": "none"}},
        {"type": "item.completed", "item": {"id": "3", "type": "agent_message", "text": "Done."}},
        {"type": "item.completed", "item": todos},
        {"type": "turn.completed", "usage": {"input_tokens": 9, "cached_input_tokens": 4, "output_tokens": 1}},
    ]
    trace = read(write_records(events), "codex")
    assert calls_of(trace) == [
        ("update_plan", {"plan": [{"step": "Look", "status": "pending"}]}, None, False),
        ("command_execution", {"command": "ls"}, "none", True),
    ]
    assert (trace.session, trace.steps[-1].text, trace.tokens) == ("t", "Done.", Tokens(input=9, output=1, cached=4))


def adk_events(spell=lambda name: name):
    def event(author, *parts, **fields):
        fields |= {"author": author, "invocation_id": "i", "timestamp": next(times), "content": {"parts": list(parts)}}
        return {spell(key): value for key, value in fields.items()}

    times = count(1_800_000_000.5)
    usage = {spell("prompt_token_count"): 10, spell("candidates_token_count"): 2}
    return [
        event("user", {"text": "Go."}),
        event("root", {spell("function_call"): {"name": "get", "args": {"userId": 1}}}, usage_metadata=usage),
        event(
            "root",
            {spell("function_response"): {"name": "get", "response": {"n": 1}}},
            actions={spell("transfer_to_agent"): "aide"},
        ),
        event("aide", {"text": "Do"}, partial=True, usage_metadata=usage),
        event("aide", {"text": "Done."}, {spell("thought_signature"): "c2ln"}, usage_metadata=usage, model_version="m"),
    ]


def camel_case(name):
    return name.split("_")[0] + "".join(word.title() for word in name.split("_")[1:])


@pytest.mark.parametrize("spell", [str, camel_case])
def test_an_adk_session(spell):
    trace = read({"id": "s", spell("app_name"): "app", spell("user_id"): "u", "events": adk_events(spell)}, "adk")
    assert (trace.id, trace.session, trace.task, trace.model) == ("app/u/s", "s", "Go.", "m")
    assert [(step.agent, step.text) for step in trace.steps] == [("root", ""), ("aide", "Done.")]
    assert calls_of(trace) == [("get", {"userId": 1}, '{"n": 1}', False)]
    assert (trace.tokens.input, [span.to_agent for span in trace.spans if span.kind == "handoff"]) == (20, ["aide"])
    assert read(write_records(adk_events(spell)), "adk").hash == trace.hash


def test_an_adk_reply_that_was_cut_off_keeps_its_chunks():
    events = adk_events()
    assert load_traces([*events[:4], events[3] | {"content": {"parts": [{"text": "ne"}]}}])[0].steps[-1].text == "Done"


def test_adk_code_and_errors():
    code = [
        {"executable_code": {"code": "1/0"}},
        {"code_execution_result": {"outcome": "OUTCOME_FAILED", "output": "No"}},
    ]
    events = [{"author": "root", "content": {"parts": code}}, {"author": "root", "error_code": "SAFETY"}]
    (trace,) = load_traces({"app_name": "app", "events": events})
    assert (calls_of(trace), said(trace)[-1]) == (
        [("code_execution", {"code": "1/0"}, "No", True)],
        ("system", "SAFETY"),
    )
    with pytest.raises(InputError, match="no events"):
        load_traces({"app_name": "app", "events": []})


def test_adk_eval_sets_and_their_results():
    turn = {"user_content": {"parts": [{"text": "Go."}]}, "final_response": {"parts": [{"text": "Done."}]}}
    turn["intermediate_data"] = {"tool_uses": [{"name": "get", "args": {}}]}
    trace = read({"eval_set_id": "set", "eval_cases": [{"eval_id": "a", "conversation": [turn]}]}, "adk")
    assert (trace.id, trace.task, trace.calls[0].name, trace.steps[-1].text) == ("set/a", "Go.", "get", "Done.")
    outcome = {
        "eval_id": "a",
        "final_eval_status": 2,
        "eval_metric_result_per_invocation": [{"actual_invocation": turn}],
    }
    judged = read({"eval_case_results": [outcome]}, "adk")
    assert (judged.hash, judged.success, judged.group) == (trace.hash, False, "a")


def sharegpt(*turns, **columns):
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in turns], **columns}


def test_sharegpt_with_parallel_calls_and_its_columns():
    calls = json.dumps([{"name": name, "arguments": {}} for name in "fg"])
    turns = [("human", "Go."), ("function_call", f"<think>Hm.</think>{calls}"), ("observation", '["F", "G"]')]
    trace = read(sharegpt(*turns, ("gpt", "Done."), system="Be brief.", tools='[{"name": "f"}]'), "sharegpt")
    assert calls_of(trace) == [("f", {}, "F", False), ("g", {}, "G", False)]
    assert (trace.instructions, trace.tools[0].name, trace.steps[0].reasoning) == ("Be brief.", "f", "Hm.")
    assert load_traces(sharegpt(("human", "Go."), tools=""))[0].tools == ()


def test_glaives_calls_in_turns_and_in_a_transcript():
    call = """<functioncall> {"name": "get", "arguments": '{"n": 1}'} <|endoftext|>"""
    turns = [("system", "Be brief."), ("human", "Go."), ("gpt", call), ("function_response", "one"), ("gpt", "Done.")]
    trace = read(sharegpt(*turns), "sharegpt")
    assert calls_of(trace) == [("get", {"n": 1}, "one", False)]
    chat = f"USER: Go.\n\n\nASSISTANT: {call}\n\n\nFUNCTION RESPONSE: one\n\n\nASSISTANT: Done. <|endoftext|>\n"
    assert read({"system": "SYSTEM: Be brief.", "chat": chat}, "sharegpt").hash == trace.hash


def test_sharegpt_that_cannot_be_read_rightly_is_refused():
    with pytest.raises(InputError, match=r"message 2: the call .* is not valid JSON"):
        load_traces(sharegpt(("human", "Go."), ("function_call", '{"name": "get"')))
    with pytest.raises(InputError, match="two replies"):
        load_traces(sharegpt(("human", "Go."), chosen={"value": "A"}, rejected={"value": "B"}))


def swe_action(thought, action, **fields):
    return agent(f"{thought}\n```\n{action}\n```") | {"thought": thought, "action": action, "agent": "main", **fields}


def test_swe_agents_actions_are_calls_and_its_demonstrations_are_left_out():
    demo = [user("Fix that.") | {"is_demo": True}, swe_action("Shown.", "pwd", is_demo=True)]
    history = [{"role": "system", "content": "Be brief.", "agent": "main"}, *demo, user("Go.")]
    history += [swe_action("I look.", "# first\nls -a"), user("a.py\nbash-$"), swe_action("Done.", "submit")]
    steps = [{"thought": "I look.", "action": "ls -a", "observation": "a.py"}]
    steps.append({"thought": "Done.", "action": "submit", "observation": "diff"})
    info = {"swe_agent_version": "1.1", "model_stats": {"tokens_sent": 30, "tokens_received": 2}}
    config = json.dumps({"agent": {"model": {"name": "m"}}, "problem_statement": {"id": "bug-1"}})
    write("logs/a.traj", json.dumps({"history": history, "trajectory": steps, "info": info, "replay_config": config}))
    trace = read("logs", "swe_agent")
    assert (trace.task, said(trace)) == ("Go.", [("assistant", "I look."), ("assistant", "Done.")])
    assert [(call.name, call.result) for call in trace.calls] == [("ls", "a.py\nbash-$"), ("submit", "diff")]
    assert (trace.group, trace.model, trace.agent_version, trace.tokens.input) == ("bug-1", "m", "1.1", 30)
    unchosen = read({"attempts": [{"trajectory": steps, "info": info}]}, "swe_agent")
    assert [call.result for call in unchosen.calls] == ["a.py", "diff"]


def test_swe_agents_function_calls_read_as_in_any_chat_log():
    plain = [user("Go."), agent("I look.", ("1", "bash", {"command": "ls"})), result("1", "a.py")]
    history = [plain[0] | {"agent": "main"}, plain[1] | {"thought": "I look.", "action": "ls"}, plain[2]]
    assert read({"history": history}, "swe_agent").hash == load_traces(plain)[0].hash
    (stopped,) = load_traces({"history": [*history, swe_action("Over budget.", "exit_cost")]})
    assert (len(stopped.calls), stopped.steps[-1].role) == (1, "system")


MINI_OPENING = [{"role": "system", "content": "Be brief."}, user("Go.")]
MINI_USAGE = {"model": "m", "usage": {"prompt_tokens": 9, "completion_tokens": 1}}


def test_mini_swe_agents_blocks_of_bash_are_calls():
    messages = [*MINI_OPENING, agent("```bash\nls\n```") | {"extra": {"response": MINI_USAGE}}]
    messages += [user("<returncode>2</returncode>"), agent("```bash\na\n```\n```bash\nb\n```"), user("Give one.")]
    trace = read({"trajectory_format": "mini-swe-agent-1", "messages": messages}, "mini_swe_agent")
    assert calls_of(trace) == [("bash", {"command": "ls"}, "<returncode>2</returncode>", True)]
    assert (said(trace)[-1], trace.model, trace.tokens.input) == (("system", "Give one."), "m", 9)
    assert read(messages, "mini_swe_agent").hash == trace.hash


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (agent(None, ("1", "bash", {"command": "ls"})) | {"extra": {"response": MINI_USAGE}}, result("1", "a.py")),
        (agent("ls") | {"extra": {"actions": [{"command": "ls"}], "response": MINI_USAGE}}, user("a.py")),
        (
            {
                "object": "response",
                "output": [{"type": "function_call", "call_id": "1", "name": "bash", "arguments": '{"command": "ls"}'}],
                **MINI_USAGE,
            },
            {"type": "function_call_output", "call_id": "1", "output": "a.py"},
        ),
    ],
    ids=["tool calls", "text", "responses"],
)
def test_mini_swe_agent_version_2(reply, answer):
    complaint = user("Give one.") | {"extra": {"interrupt_type": "FormatError", "response": MINI_USAGE}}
    messages = [*MINI_OPENING, reply, answer, complaint, {"role": "exit", "content": "diff"}]
    trace = read({"trajectory_format": "mini-swe-agent-1.1", "messages": messages}, "mini_swe_agent")
    assert calls_of(trace) == [("bash", {"command": "ls"}, "a.py", False)]
    assert (said(trace)[1:], trace.tokens.input) == ([("system", "Give one."), ("system", "diff")], 18)


def test_vercels_tool_parts_in_every_state():
    def tool(state, kind="tool-get", **fields):
        return {"type": kind, "toolCallId": state, "state": state, "input": {}, **fields}

    parts = [
        {"type": "step-start"},
        tool("output-available", "tool-result", output={"n": 1}),
        tool("output-error", "dynamic-tool", toolName="put", errorText="No."),
        tool("output-denied", approval={"approved": False}),
        {"type": "data-weather", "data": {}},
        {"type": "step-start"},
        {"type": "source-url", "url": "https://example.com"},
        {"type": "text", "text": "May I?"},
        tool("approval-requested"),
    ]
    reply = {"role": "assistant", "parts": parts, "metadata": {"totalUsage": {"inputTokens": 9}}}
    trace = read({"messages": [{"role": "user", "parts": [{"type": "text", "text": "Go."}]}, reply]}, "vercel_ui")
    assert calls_of(trace) == [
        ("result", {}, '{"n": 1}', False),
        ("put", {}, "No.", True),
        ("get", {}, "The user denied this call.", True),
        ("get", {}, None, False),
    ]
    assert ([(step.text, len(step.calls)) for step in trace.steps], trace.tokens.input) == ([("", 3), ("May I?", 1)], 9)


@pytest.mark.parametrize("has_parts", [True, False])
def test_vercels_tool_invocations_count_once(has_parts):
    invocation = {"state": "result", "step": 0, "toolCallId": "1", "toolName": "get", "args": {}, "result": "one"}
    parts = [{"type": "tool-invocation", "toolInvocation": invocation}, {"type": "text", "text": "Done."}]
    reply = agent("Done.") | {"toolInvocations": [invocation]} | ({"parts": parts} if has_parts else {})
    trace = read({"messages": [user("Go."), reply]}, "vercel_ui")
    assert (calls_of(trace), [step.text for step in trace.steps]) == ([("get", {}, "one", False)], ["", "Done."])


@pytest.mark.parametrize(
    "row",
    [
        {"input": "2+2?", "output": 4},
        {"question": "2+2?", "answer": "4", "choices": ["3", "4"], "reference": "Four", "tool_calls": []},
        {"prompt": [user("2+2?")], "completion": [agent("4")]},
        {"inputs": {"question": "2+2?"}, "outputs": {"answer": "4"}},
        {"instruction": "2+2?", "input": "", "output": "4"},
        {"question": "2+2?", "answer": "Four", "response": "4"},
    ],
)
def test_an_input_and_an_output_are_a_run_of_one_step(row):
    trace = read(row | {"id": "a"}, "input_output")
    assert (trace.id, trace.task, said(trace)) == ("a", "2+2?", [("assistant", "4")])


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"intermediate_steps": [["get", "one"]]}, "`intermediate_steps` holds calls"),
        ({"log": json.dumps({"used": [{"name": "get", "args": {}}]})}, "`log.used` holds calls"),
        ({"output": {"messages": [agent("4")]}}, "`output.messages` holds calls"),
        ({"tools_called": [{"name": "get", "args": {"n": 1}}]}, "`tools_called` holds calls"),
        ({"span_type": "tool"}, "no known format"),
    ],
)
def test_a_record_with_more_than_an_input_and_an_output_is_refused(extra, message):
    with pytest.raises(InputError, match=message):
        load_traces({"input": "2+2?", "output": "4"} | extra)


@pytest.mark.parametrize(
    "keys",
    [
        ("tools_called", "input_parameters", "actual_output", "expected_output"),
        ("toolsCalled", "inputParameters", "actualOutput", "expectedOutput"),
    ],
)
def test_a_deepeval_case_has_its_calls_and_no_result_or_arguments_that_it_left_out(keys):
    called, arguments, actual, expected = keys
    calls = [{"name": "add", arguments: {"n": 2}, "output": 0, "reasoning": "Add."}, {"name": "log", "output": None}]
    trace = read({"input": "2-2?", called: calls, actual: "0", expected: "Zero"}, "deepeval")
    assert calls_of(trace) == [("add", {"n": 2}, "0", False), ("log", None, None, False)]
    assert (trace.task, trace.expected, [text for _, text in said(trace)]) == ("2-2?", "Zero", ["Add.", "", "0"])


def test_an_inspect_sample_without_its_log_has_the_tools_of_its_events():
    tools = [{"name": "add", "parameters": {"type": "object", "enum": None}}]
    events = [{"event": "model", "working_start": 0.1, "tools": tools}]
    trace = read({"id": "a", "messages": [user("2+2?"), agent("4")], "events": events, "target": ["Four"]}, "inspect")
    assert (trace.id, trace.expected) == ("a", "Four")
    assert [(tool.name, tool.parameters) for tool in trace.tools] == [("add", {"type": "object"})]


def test_a_run_keeps_every_line_of_a_claude_session_and_its_stated_total():
    lines = [
        {"type": "system"},
        {"type": "user", "message": user("Go.")},
        {"type": "assistant", "message": agent("Ok")},
    ]
    lines = [line | {"session_id": "s"} for line in [*lines, {"type": "result", "usage": {"input_tokens": 7}}]]
    parts = [part for line in lines for part in CLAUDE_CODE.read(line)]
    (run,) = parts[0].join("s", parts)
    assert (run.sources, run.stated_tokens) == ([*lines[1:3], lines[0], lines[3]], Tokens(input=7))


def test_a_total_beside_the_counts_is_passed_on():
    steps = [{"source": "agent", "message": "Ok", "metrics": {"prompt_tokens": 5}}]
    (atif,) = ATIF.read({"schema_version": "ATIF-v1.6", "steps": steps, "final_metrics": {"total_prompt_tokens": 7}})
    chat = read_run({"messages": [agent("Ok") | {"usage": {"prompt_tokens": 5}}], "usage": {"prompt_tokens": 7}})
    assert [(run.stated_tokens, list(run.spans)) for run in (atif, chat)] == [(Tokens(input=7), [])] * 2

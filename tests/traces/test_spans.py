"""From spans to a conversation."""

import json
from pathlib import Path

import pandas as pd
import pytest

from kappaloop import load_traces, measure
from kappaloop.core.span import Tokens
from kappaloop.traces.export import native_record
from tests.support.records import agent, read_lines, result, user, write_records
from tests.support.spans import agent_span, as_otlp, calls_of, logged_run, model_span, span, tool_span

ASK = agent(None, ("1", "get", {"n": 1}))


def one(*spans):
    (trace,) = load_traces(list(spans))
    return trace


def test_a_parent_does_not_add_its_total_to_its_children():
    root = agent_span("a", gen_ai__usage__input_tokens=70)
    calls = [model_span(f"m{n}", "plain", n, tokens=(n, None)) for n in (30, 40)]
    assert one(root, span("plain", "a"), *calls).tokens == Tokens(input=70)
    assert one(root, model_span("m", "a", 1)).tokens == Tokens(input=70)
    assert one(agent_span("a"), model_span("m", "a", 1, tokens=(0, 0))).tokens == Tokens()


def test_a_model_call_keeps_its_tokens_when_a_subagent_hangs_under_it():
    trace = one(
        model_span("m1", None, 0, [user("Go.")], ASK, (10, 1)),
        tool_span("t", "m1", 1, "get", {"n": 1}, "done"),
        model_span("m2", "t", 2, [user("Sub.")], agent("done"), (5, 1)),
    )
    assert (trace.tokens.input, len(trace.calls)) == (15, 1)


def test_two_tracers_on_one_call_count_once():
    twins = [model_span(name, "a", 1, [user("Go.")], ASK, (10, 1), gen_ai__response__id="r1") for name in "xy"]
    nested = [tool_span("t", "a", 2, "get", {"n": 1}), tool_span("mcp", "t", 2, "get", output="one")]
    trace = one(agent_span("a"), *twins, *nested)
    assert (trace.tokens.input, calls_of(trace)) == (10, [("get", {"n": 1}, "one")])


def test_a_grader_in_the_trace_is_neither_a_step_nor_a_cost():
    trace = one(
        model_span("m", None, 0, [user("Go.")], agent("Done."), (10, 1)),
        span("grade", None, 1, openinference__span__kind="EVALUATOR"),
        model_span("g", "grade", 2, [user("Is it right?")], agent("Score: 1"), (99, 1)),
    )
    assert ([step.text for step in trace.steps], trace.tokens.input) == (["Done."], 10)


def test_calls_of_an_earlier_turn_are_context_and_not_counted_again():
    history = [user("First."), ASK, result("1", "one"), agent("It is one."), user("And now?")]
    trace = one(model_span("m", None, 0, history, agent("Still one.")))
    assert (trace.calls, len(trace.steps)) == ((), 1)
    assert 'called get {"n": 1}' in trace.task
    assert trace.task.endswith("And now?")


def test_a_user_who_says_yes_twice_is_heard_twice_and_a_retry_adds_nothing():
    talk = [user("Go."), agent("Sure?"), user("yes"), agent("Sure?"), user("yes"), agent("Done.")]
    spans = [model_span(f"m{n}", None, 2 * n, talk[:n], talk[n]) for n in (1, 3, 5)]
    trace = one(*spans, model_span("failed", None, 5, talk[:3], status="ERROR"))
    assert [step.text for step in trace.steps] == ["Sure?", "yes", "Sure?", "yes", "Done."]


def test_a_reply_that_was_not_recorded_is_taken_from_the_next_request():
    later = model_span("m2", None, 2, [user("Go."), ASK, result("1", "one")], agent("Done."))
    trace = one(model_span("m1", None, 0, [user("Go.")]), tool_span("t", None, 1, "get", call_id="1"), later)
    assert calls_of(trace) == [("get", {"n": 1}, "one")]


def test_a_tool_span_that_sorts_before_its_model_call_counts_once():
    trace = one(tool_span("a", None, 0, "get", {"n": 1}, "one", "1"), model_span("b", None, 0, [user("Go.")], ASK))
    assert (calls_of(trace), len(trace.steps)) == ([("get", {"n": 1}, "one")], 1)


def test_status_errors_agents_handoffs_and_the_session_are_kept():
    failed = tool_span("t", "billing", 5, "get", {"n": 1}, status="ERROR")
    failed["events"] = [{"name": "exception", "attributes": {"exception.message": "timed out"}}]
    trace = one(
        agent_span("triage", end=2, gen_ai__conversation__id="s1"),
        span("h", "triage", 1, gen_ai__handoff__to_agent="billing"),
        agent_span("billing", start=3),
        model_span("m", "billing", 4, [user("Go.")], ASK, gen_ai__request__model="small"),
        failed,
    )
    by_id = {each.id: each for each in trace.spans}
    assert (trace.session, trace.model, trace.steps[0].agent, trace.steps[0].span_id) == ("s1", "small", "billing", "m")
    assert (by_id["h"].kind, by_id["h"].agent, by_id["h"].to_agent) == ("handoff", "triage", "billing")
    assert (trace.calls[0].failed, trace.calls[0].result, trace.calls[0].span_id) == (True, "timed out", "t")
    assert (by_id["t"].status, by_id["m"].status, (by_id["t"].ended_at - trace.started_at).seconds) == (
        "error",
        None,
        6,
    )


def test_long_chains_and_cycles_of_parents_are_read():
    chain = [span(f"s{n}", f"s{(n - 1) % 3000}") for n in range(3000)]
    assert len(one(*chain, tool_span("t", "s2999", 1, "get", {})).spans) == 3001


def test_python_notation_is_parsed_and_never_run():
    code = "{'a': __import__('pathlib').Path('ran').touch()}"
    trace = one(tool_span("a", None, 0, "get", "{'input': {'q': None}}"), tool_span("b", None, 1, "get", code))
    assert [call.arguments for call in trace.calls] == [{"q": None}, code]
    assert not Path("ran").exists()


def test_a_trace_with_no_captured_text_is_not_applicable_and_costs_nothing(sweep):
    write_records([model_span("m", None, 0, tokens=(9, 1)), tool_span("t", None, 1, "get")])
    sweep("--out verdicts.jsonl").shows(not_applicable=4, model_calls=0)
    assert all("captured" in line["reason"] for line in read_lines("verdicts.jsonl"))


def test_traces_of_plumbing_alone_are_left_out_and_counted():
    with pytest.warns(UserWarning, match="no span is a model, tool or agent: 1"):
        assert one(span("GET /health", trace_id="t0"), tool_span("t", None, 0, "get", {})).id == "t1"


def test_indexed_messages_sort_by_number():
    prompts = {f"gen_ai.prompt.{n}.content": f"part {n}" for n in (10, 2, 9)}
    trace = one(span("m", **prompts, **{"gen_ai.completion.0.content": "Done.", "gen_ai.usage.prompt_tokens": "7"}))
    assert (trace.task.split("\n\n"), trace.tokens.input) == (["part 2", "part 9", "part 10"], 7)


def test_jaeger_and_nested_dumps_carry_the_same_attributes():
    flat = [agent_span("a"), tool_span("b", "a", 1, "get", {"n": 1}, "one")]
    jaeger = [
        {
            "traceID": "t1",
            "spanID": each["span_id"],
            "operationName": each["name"],
            "references": [{"spanID": each["parent_span_id"]}],
            "startTime": each["start_time"] // 1000,
            "duration": (each["end_time"] - each["start_time"]) // 1000,
            "tags": [{"key": key, "type": "string", "value": value} for key, value in each["attributes"].items()],
        }
        for each in flat
    ]
    root, child = (
        {"trace_id": "t1", "span_id": s["name"], "span_name": s["name"], "span_attributes": s["attributes"]}
        for s in flat
    )
    child |= {"timestamp": "2027-01-15T08:00:01Z", "duration": "PT1S"}
    root |= {"timestamp": "2027-01-15T08:00:00Z", "duration": "PT1M40S", "child_spans": [child]}
    assert one({"data": [{"traceID": "t1", "spans": jaeger}]}) == one({"spans": [root]}) == one(*flat)


@pytest.mark.parametrize("orient", [None, "records", "columns"])
def test_a_phoenix_frame(orient):
    call = {"tool_call.function.name": "get", "tool_call.function.arguments": '{"n": 1}'}
    model = {
        "span_kind": "LLM",
        "attributes.llm.input_messages": [{"message.role": "user", "message.content": "Go."}],
        "attributes.llm.output_messages": [{"message.role": "assistant", "message.tool_calls": [call]}],
        "attributes.llm.token_count.prompt": 12,
    }
    tool = {"span_kind": "TOOL", "parent_id": "m", "attributes.tool.name": "get", "attributes.output.value": "one"}
    frame = pd.DataFrame([model, tool], index=pd.Index(["m", "t"], name="context.span_id"))
    frame = frame.assign(
        **{"context.trace_id": "t1", "start_time": pd.to_datetime(["2026-01-01", "2026-01-02"], utc=True)}
    )
    saved = orient and json.loads(
        (frame.reset_index() if orient == "records" else frame).to_json(orient=orient, date_format="iso")
    )
    (trace,) = load_traces(saved or frame)
    assert (trace.task, calls_of(trace), trace.tokens.input) == ("Go.", [("get", {"n": 1}, "one")], 12)


def test_langsmith_runs_as_a_tree_or_flat():
    reply = {"choices": [{"message": ASK}], "usage": {"prompt_tokens": 8, "completion_tokens": 2}}
    model = {
        "id": "m",
        "run_type": "llm",
        "start_time": 1_800_000_001_000,
        "inputs": {"messages": [user("Go.")]},
        "outputs": reply,
    }
    tool = {"id": "t", "run_type": "tool", "name": "get", "start_time": "2027-01-15T08:00:02", "error": "boom"}
    root = {"id": "r", "run_type": "chain", "prompt_tokens": 8, "session_id": "project"}
    trace = one(root | {"child_runs": [tool, model]})
    assert trace == one(tool | {"parent_run_id": "r"}, root, model | {"parent_run_id": "r"})
    assert (trace.id, trace.session, trace.tokens.input, calls_of(trace)) == ("r", None, 8, [("get", {"n": 1}, "boom")])


def test_a_span_within_its_twin_counts_once_even_in_a_trace_of_its_own():
    outer = model_span("ChatModel", None, 0, [user("Go.")], ASK, (10, 1), end=9, gen_ai__request__model="small")
    inner = model_span("chat small", None, 1, tokens=(10, 1), gen_ai__request__model="small-2026")
    assert one(outer, inner).tokens.input == 10
    with pytest.warns(UserWarning, match="repeat one model call of another trace: 1"):
        assert one(outer, inner | {"trace_id": "t2"}).id == "t1"
    assert (
        one(outer, model_span("chat large", None, 1, tokens=(10, 1), gen_ai__request__model="large")).tokens.input == 20
    )


def test_parallel_tool_spans_with_added_defaults_find_their_own_calls():
    trace = one(
        model_span("m", None, 0, [user("Go.")], agent(None, ("1", "get", {"n": 1}), ("2", "get", {"n": 2}))),
        *(tool_span(f"t{n}", None, 5 - n, "get", {"n": n, "unit": "c"}, str(n)) for n in (1, 2)),
    )
    assert calls_of(trace) == [("get", {"n": 1}, "1"), ("get", {"n": 2}, "2")]


def test_two_agents_that_use_one_call_id_each_get_their_own_result():
    asks = {name: [user("Go."), agent(None, ("call_0", "get", {"n": name}))] for name in "ab"}
    first = [model_span(name, None, n, asks[name][:1], asks[name][1]) for n, name in enumerate("ab")]
    later = [
        model_span(f"{name}2", None, n, [*asks[name], result("call_0", name)], agent("Ok."))
        for n, name in enumerate("ab", 2)
    ]
    assert calls_of(one(*first, *later)) == [("get", {"n": "a"}, "a"), ("get", {"n": "b"}, "b")]


@pytest.mark.parametrize("kept", [(0, 1, 3), (1, 3), (0, 3)])
def test_calls_whose_spans_were_lost_are_found_in_the_history_once(kept):
    talk = [user("Go."), ASK, result("1", "one"), agent(None, ("2", "put", {})), result("2", "two")]
    spans = [model_span("m1", None, 0, talk[:1], ASK), tool_span("t", None, 1, "get", {"n": 1}, "one"), None]
    spans.append(model_span("m3", None, 5, talk, agent("Done.")))
    assert calls_of(one(*(spans[n] for n in kept))) == [("get", {"n": 1}, "one"), ("put", {}, "two")]


def test_a_span_exported_twice_is_merged_and_the_agents_output_gives_a_missing_answer():
    ended = model_span("m", "a", 1, tokens=(9, 1))
    started = model_span("m", "a", 1, [user("Go.")]) | {"end_time": None}
    root = agent_span("a", gen_ai__output__messages=json.dumps([agent("Done.")]))
    trace = one(ended, started, root)
    assert (trace, trace.task, trace.steps[0].text, trace.tokens.input) == (
        one(root, started, ended),
        "Go.",
        "Done.",
        9,
    )


def test_events_of_several_calls_on_one_span():
    call = {"id": "1", "function": {"name": "get", "arguments": "{}"}}
    asked = ("user.message", {"content": "Go."})
    events = [asked, ("choice", {"message": {"role": "assistant"}, "tool_calls": [call]}), asked]
    events += [("assistant.message", {"tool_calls": [call]}), ("tool.message", {"id": "1", "content": "one"})]
    events.append(("choice", {"message": {"content": "Done."}}))
    trace = one(span("app") | {"events": [{"name": f"gen_ai.{name}", "attributes": body} for name, body in events]})
    assert (trace.task, calls_of(trace), trace.steps[-1].text) == ("Go.", [("get", {}, "one")], "Done.")


def test_langfuse_attributes_and_metadata_without_secrets():
    fields = {
        "type": "generation",
        "input": json.dumps([user("Go.")]),
        "output": json.dumps(ASK),
        "usage_details": '{"input": 3, "input_cache_read": 4}',
    }
    metadata = {
        "team": "a",
        "max_tokens": 5,
        "openaiKey": "x",
        "note": "sk-abc",
        "db": "postgres://me:pw@host/db",
        "HOME": "/",
    }
    trace = one(span("m", metadata=json.dumps(metadata), **{f"langfuse.observation.{k}": v for k, v in fields.items()}))
    assert (len(trace.calls), trace.tokens, trace.metadata) == (
        1,
        Tokens(input=7, cached=4),
        {"team": "a", "max_tokens": 5},
    )


def test_a_call_with_no_captured_arguments_stays_so_after_conversion():
    trace = one(tool_span("t", None, 0, "get"))
    assert one(native_record(trace)) == trace


@pytest.mark.parametrize(("outer_tokens", "inner_tokens"), [(None, None), (None, 9), (9, None)])
def test_twins_are_known_by_their_reply_when_they_lack_tokens(outer_tokens, inner_tokens):
    outer = model_span("ChatModel", None, 0, [user("Go.")], ASK, (outer_tokens, None), end=9)
    inner = model_span("chat", None, 1, [user("Go.")], agent(None, ("other", "get", {"n": 1})), (inner_tokens, None))
    trace = one(outer, inner)
    assert (len(trace.calls), trace.tokens.input) == (1, outer_tokens or inner_tokens)
    again = agent(None, ("2", "get", {"n": 1}))
    assert len(one(outer, model_span("chat", None, 1, [user("You too.")], again)).calls) == 2
    assert len(one(outer, model_span("chat", None, 10, [user("Go.")], again)).calls) == 2


@pytest.mark.parametrize(("asked", "reply"), [("user: Go.", agent("None")), ("Go.", agent("None")), (None, None)])
def test_an_inner_span_takes_what_only_the_outer_one_recorded(asked, reply):
    outer = model_span("outer", None, 0, [user("Go.")], ASK, (9, 1), end=5)
    trace = one(outer, model_span("inner", "outer", 1, asked and [user(asked)], reply, (9, 1)))
    assert (trace.task, len(trace.steps), len(trace.calls), trace.tokens.input) == ("Go.", 1, 1, 9)


def test_the_next_call_keeps_its_answer_when_it_hangs_under_the_first():
    later = model_span("m2", "m1", 1, [user("Go."), ASK, result("1", "one")], agent("Done."))
    trace = one(model_span("m1", None, 0, [user("Go.")], ASK, end=5), later)
    assert (calls_of(trace), trace.steps[-1].text) == ([("get", {"n": 1}, "one")], "Done.")


@pytest.mark.parametrize("title", ["running tool: get", "tool.get", "get (local)"])
def test_a_tool_span_is_found_by_the_name_in_its_title(title):
    trace = one(model_span("m", None, 0, [user("Go.")], ASK), tool_span("t", None, 1, title, {"n": 1}, "one"))
    assert calls_of(trace) == [("get", {"n": 1}, "one")]


@pytest.mark.parametrize("kind", [None, "TOOL"])
def test_the_span_that_gathers_parallel_results_is_no_call(kind):
    gathered = tool_span("execute_tool (merged)", None, 2, "(merged tools)", openinference__span__kind=kind)
    assert [call.name for call in one(tool_span("t", None, 1, "get", {}), gathered).calls] == ["get"]


PLAN = "1. Get the claim.\n2. Report."


def plan_span(text=None, **more):
    said = text and json.dumps([agent(text)])
    return span("plan", "a", 1, 4, gen_ai__operation__name="plan", gen_ai__output__messages=said, **more)


@pytest.mark.parametrize(
    ("spans", "holder"),
    [
        ([plan_span(PLAN, gen_ai__usage__input_tokens=9)], "plan"),
        ([plan_span(PLAN, gen_ai__usage__input_tokens=9, openinference__span__kind="AGENT")], "plan"),
        ([plan_span(), model_span("m", "plan", 2, [user("Go.")], agent(PLAN), (9, None))], "m"),
        ([plan_span(PLAN), model_span("m", "plan", 2, tokens=(9, None))], "m"),
        ([plan_span(PLAN), model_span("m", "plan", 2, [user("Go.")], agent("Let me think."), (9, None))], "m"),
        ([plan_span(PLAN), model_span("m", "a", 0, [user("Go.")], agent(PLAN), (9, None))], "plan"),
        (
            [
                plan_span("Get the claim; Report", gen_ai__usage__input_tokens=9),
                model_span("m", "plan", 2, [user("Go.")], agent(PLAN), (9, None)),
            ],
            "m",
        ),
    ],
)
def test_a_plan_span_gives_one_step_and_its_tokens_once(spans, holder):
    later = model_span("later", "a", 5, [user("Go."), agent(PLAN)], agent("Done."), (1, None))
    trace = one(agent_span("a"), *spans, later)
    assert [(step.text, step.span_id, step.agent) for step in trace.steps if "claim" in step.text] == [
        (PLAN, holder, "a")
    ]
    assert (trace.task, trace.tokens.input) == ("Go.", 10)
    assert [each.id for each in trace.spans if each.kind == "plan"] == ["plan"]


def test_a_plan_span_is_a_model_call_only_where_it_stands_for_one():
    later = model_span("later", "a", 5, [user("Go.")], agent("Done."), (1, None))
    alone = one(agent_span("a"), plan_span(PLAN, gen_ai__usage__input_tokens=9), later)
    around = one(agent_span("a"), plan_span(gen_ai__usage__input_tokens=9), model_span("m", "plan", 2), later)
    assert [measure([trace])["model_latency_p50"].value for trace in (alone, around)] == [2, 1]


def unasked(*spans):
    return [call.name for message in logged_run(*spans).messages for call in message.calls if call.is_unasked]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (ASK, ["put"]),
        (agent("I will put it away."), ["put"]),
        (None, []),
        (agent("<code>\ntidy_up()"), []),
        (agent("Action: put\nAction Input: {}"), []),
        (agent('<tool_call>{"name": "put", "arguments": {}}</tool_call>'), []),
    ],
)
def test_a_tool_span_is_unasked_if_the_reply_before_it_should_show_it(reply, expected):
    tools = [tool_span("t", None, 2, "put", {}), tool_span("nested", "t", 2, "lock", {})]
    assert unasked(model_span("m", None, 0, [user("Go.")], reply), *tools) == expected


def test_a_tool_span_that_was_asked_for_or_has_no_model_call_is_not_unasked():
    tool = tool_span("t", None, 1, "get", {"n": 1})
    assert unasked(tool) == unasked(model_span("m", None, 0, [user("Go.")], ASK), tool) == []


def test_cut_spans_are_named_in_each_envelope():
    flat = [span("whole") | {"dropped_attributes_count": 0}, span("cut") | {"dropped_events_count": 2}]
    otlp = as_otlp(flat)
    otlp["resourceSpans"][0]["scopeSpans"][0]["spans"][1]["droppedAttributesCount"] = "5"
    tags = [{"key": "otel.dropped_attributes_count", "value": 1}]
    jaeger = {
        "traceID": "t",
        "spans": [{"traceID": "t", "spanID": "s", "operationName": "cut", "startTime": 1, "tags": tags}],
    }
    assert [logged_run(*records).cut_spans for records in (flat, [otlp], [jaeger])] == [["cut"]] * 3


@pytest.mark.parametrize("times", [{}, {"start_time": None, "end_time": None}])
def test_sources_hold_events_and_do_not_depend_on_the_order_of_the_file(times):
    noted = {"events": [{"name": "note", "attributes": {"text": "unread words"}}]}
    spans = [span(name, n=name) | times | noted | {"resource": {"attributes": {"host": name}}} for name in "abc"]
    assert logged_run(*spans).sources == logged_run(*reversed(spans)).sources
    assert "unread words" in json.dumps(logged_run(*spans).sources)


def test_a_rollout_has_the_tokens_of_its_response():
    call = {"type": "function_call", "call_id": "1", "name": "get", "arguments": "{}"}
    output = [call, {"type": "function_call_output", "call_id": "1", "output": "one"}, agent("Done.")]
    response = {"output": output, "usage": {"input_tokens": 30, "output_tokens": 4}}
    trace = one({"responses_create_params": {"input": [user("Go.")]}, "response": response})
    assert (calls_of(trace), trace.tokens) == ([("get", {}, "one")], Tokens(input=30, output=4))

"""What is mended in any format, and what is warned of."""

import json
import warnings

import pytest

from kappaloop import load_traces, register_format
from kappaloop.core.errors import InputError
from kappaloop.traces.export import native_record
from kappaloop.traces.formats import registry
from tests.support.records import agent, record, result, user, write_records

CALL = ("c1", "tide", {"port": "Westby"})
AS_JSON = json.dumps({"name": "tide", "arguments": {"port": "Westby"}})


def read(*messages, **fields):
    with warnings.catch_warnings(action="ignore"):
        (trace,) = load_traces({"id": "a", "messages": [user("Go."), *messages], **fields})
        assert load_traces(native_record(trace)) == [trace]
    return trace


def calls_of(trace):
    return [(call.name, call.arguments, call.result) for call in trace.calls]


def doubts_of(trace):
    return {doubt.kind: doubt.example for doubt in trace.doubts}


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (f"Checking.\n<tool_call>\n{AS_JSON}\n</tool_call>", user("<tool_response>\n1 m\n</tool_response>")),
        (f"Checking.<tool_call>{AS_JSON}", {"role": "tool", "content": "1 m"}),
        ("Checking.<tool_call>{'name': 'tide', 'arguments': {'port': 'Westby'}}</tool_call>", user("1 m")),
        ('Checking.<function=tide>{"port": "Westby"}</function>', {"role": "ipython", "content": "1 m"}),
        (
            "Checking.<tool_call>\n<function=tide>\n<parameter=port>\nWestby\n</parameter>\n</function>\n</tool_call>",
            user("1 m"),
        ),
        (
            'Checking.<function_calls><invoke name="tide">'
            '<parameter name="port">Westby</parameter></invoke></function_calls>',
            user("1 m"),
        ),
        (f"Checking.[TOOL_CALLS][{AS_JSON}]", {"role": "tool", "content": "1 m"}),
        ('Checking.\nAction: tide\nAction Input: {"port": "Westby"}', user("Observation: 1 m")),
        ('Checking.\nAction:\n```json\n{"action": "tide", "action_input": {"port": "Westby"}}\n```', user("1 m")),
        ('Checking.\nAction: tide(port="Westby")', user("Observation: 1 m")),
        (f"Checking.\n```json\n{AS_JSON}\n```", user("Observation: 1 m")),
        ('Checking.\n**Action:** tide({"port": "Westby"})', {"role": "observation", "content": "1 m"}),
    ],
)
def test_a_call_that_is_written_as_text_is_a_call(text, answer):
    trace = read(agent(text), answer, agent("It is low."))
    assert calls_of(trace) == [("tide", {"port": "Westby"}, "1 m")]
    assert ([step.text for step in trace.steps], trace.doubts) == (["Checking.", "It is low."], ())


def test_a_json_reply_is_a_call_if_something_answers_it():
    assert calls_of(read(agent(AS_JSON), user("1 m"), agent("Low."))) == [("tide", {"port": "Westby"}, "1 m")]
    ended = read(agent(AS_JSON))
    assert (ended.calls, doubts_of(ended)) == ((), {"call_as_text": "step 1"})


def test_rounds_of_react_in_one_message_are_steps():
    rounds = "Thought 1: Look.\nAction 1: Search[Westby]\nObservation 1: A port.\nThought 2: Again.\n"
    trace = read(agent(f"{rounds}Action 2: Lookup[tide]\nObservation 2: Low.\nThought 3: Done.\nAction 3: Finish[low]"))
    assert calls_of(trace) == [("Search", "Westby", "A port."), ("Lookup", "tide", "Low.")]
    assert trace.steps[-1].text == "Thought 3: Done.\nAction 3: Finish[low]"


@pytest.mark.parametrize("text", ["Action: we should wait.", "Use a <b>tag</b>.", '{"name": "Ann", "age": 7}'])
def test_other_text_is_no_call(text):
    trace = read(agent(text), user("Thanks."), agent("Bye."))
    assert (trace.calls, trace.doubts, trace.steps[0].text) == ((), (), text)


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        (f"Write it so:\n```\n<tool_call>{AS_JSON}</tool_call>\n```\nDoes that help?", "Thanks."),
        ('{"name": "resnet", "parameters": {"layers": 50}}', "Make it 101."),
        ("<|tool_call_begin|>functions.tide:0", "1 m"),
        ('[tide(port="Westby")]', "1 m"),
        ("<read_file><path>a.py</path></read_file>", "[read_file for 'a.py'] Result: x = 1"),
    ],
)
def test_an_example_or_a_call_in_an_unknown_form_stays_text_with_a_warning(text, reply):
    trace = read(agent(text), user(reply), agent("Bye."))
    assert ([step.text for step in trace.steps], doubts_of(trace)) == (
        [text, reply, "Bye."],
        {"call_as_text": "step 1"},
    )


def test_a_reply_beside_its_prompt_is_read():
    assert [step.text for step in read(response="Gone.").steps] == ["Gone."]


def test_messages_that_a_length_limit_cut_are_warned_of():
    with pytest.warns(UserWarning, match="messages whose JSON breaks off.*LENGTH_LIMIT"):
        load_traces(model_span(**{"gen_ai.output.messages": json.dumps([agent("A long reply.")])[:40]}))


def test_text_that_nothing_ran_stays_text_where_the_agent_has_real_calls():
    trace = read(agent(f"<tool_call>{AS_JSON}</tool_call>"), user("Try again."), agent(None, CALL), result("c1", "1 m"))
    assert (len(trace.calls), doubts_of(trace)) == (1, {"call_as_text": "step 1"})


def test_results_find_their_calls_by_name_or_order_where_ids_are_missing():
    turn = agent(None, ("1", "tide", {}), ("2", "wind", {}))
    by_name = [{"role": "tool", "name": name, "content": name.upper()} for name in ("wind", "tide")]
    in_order = [{"role": "tool", "content": text} for text in ("TIDE", "WIND")]
    for results in (by_name, in_order):
        assert calls_of(read(turn, *results)) == [("tide", {}, "TIDE"), ("wind", {}, "WIND")]


def test_a_result_with_another_id_is_not_forced_onto_a_call():
    trace = read(agent(None, CALL), result("c9", "1 m"))
    assert (trace.calls[0].result, doubts_of(trace)) == (None, {"stray_result": "step 2"})


@pytest.mark.parametrize(
    "logged",
    [
        [agent(None, CALL, CALL), result("c1", "1 m")],
        [agent(None, CALL), agent(None, CALL), result("c1", "1 m")],
        [agent(None, CALL), result("c1", "1 m"), result("c1", "1 m")],
    ],
)
def test_a_copy_of_a_call_or_a_result_counts_once(logged):
    trace = read(*logged)
    assert (calls_of(trace), len(trace.steps), trace.doubts) == ([("tide", {"port": "Westby"}, "1 m")], 1, ())


def test_an_id_that_may_be_a_copy_counts_twice_with_a_warning():
    pair = [agent(None, CALL), result("c1", "1 m")]
    twice = read(*pair, *pair)
    assert (len(twice.calls), doubts_of(twice)) == (2, {"repeated_id": "'c1' in step 2"})
    assert read(*pair, agent(None, ("c1", "wind", {})), result("c1", "Calm")).doubts == ()


@pytest.mark.parametrize(
    ("text", "failed"),
    [
        ('{"content": [], "isError": true}', True),
        ("meta=None content=[] isError=True", True),
        ('{"content": [], "isError": false}', False),
        ("The flag isError is described here.", False),
    ],
)
def test_mcps_flag_marks_a_failed_call(text, failed):
    assert read(agent(None, CALL), result("c1", text)).calls[0].failed is failed


def test_an_unknown_role_is_an_agent_but_a_harness_is_not():
    roles = ["Planner", "observation", "exit"]
    trace = read(agent(None, CALL), *({"role": role, "content": "Text."} for role in roles[1:] + roles[:1]))
    assert [(step.role, step.agent) for step in trace.steps[1:]] == [("system", None), ("assistant", "Planner")]
    assert (trace.calls[0].result, doubts_of(trace)) == ("Text.", {"unknown_role": "'Planner' in step 3"})


def test_calls_and_tokens_under_unknown_keys_are_warned_of():
    trace = read(agent("Checking.") | {"work": {"tool_uses": [{"name": "tide"}], "inputTokens": 9}})
    assert doubts_of(trace) == {"unread_calls": "under 'tool_uses'", "unread_tokens": "under 'inputTokens'"}
    assert read(agent("Hello.") | {"tool_calls": []}, expected_tool_calls=[{"name": "tide"}]).doubts == ()


def test_tokens_are_held_against_the_logs_own_totals():
    def used(total):
        return agent("Done.") | {"usage": {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": total}}

    assert read(used(15)).doubts == ()
    assert doubts_of(read(used(40))) == {"token_total": "15 against 40"}
    whole = {"prompt_tokens": 30, "completion_tokens": 5}
    assert doubts_of(read(used(15), usage=whole)) == {"token_total": "15 against 35"}


def model_span(**attributes):
    return {"trace_id": "t", "span_id": "s", "attributes": {"gen_ai.operation.name": "chat", **attributes}}


def test_recording_is_advised_only_where_the_log_has_no_content(cli):
    write_records([model_span()])
    assert "Turn on the recording" in cli("traces runs.jsonl --json").out
    write_records([model_span(**{"acme.prompt.text": "Is the ferry on time?"})])
    shown = cli("traces runs.jsonl --json")
    assert "Turn on" not in shown.out
    assert "under 'acme.prompt.text'" in shown.json["notes"][0]


def test_a_warning_has_a_count_and_an_example_and_comes_before_any_call(cli, sweep, server, capsys):
    stray = [user("Go."), result("c9", "private words"), agent("Done.")]
    write_records([record("a"), record("b", messages=stray), record("c", messages=stray)])
    warning = "Traces with a tool's result that answers no call: 2. For example: runs.jsonl, line 2 (id 'b'), step 1."
    listed = cli("traces runs.jsonl --json").json
    assert (listed["doubts"], listed["notes"][0].startswith(warning)) == ({"stray_result": 2}, True)
    stopped = sweep("--max-cost 0 --price 1,1", expect=3)
    assert (warning in " ".join(stopped.err.split()), server.requests) == (True, [])
    assert "private words" not in stopped.err


def test_a_refusal_points_at_messages_under_another_key():
    with pytest.raises(InputError, match=r"messages under 'result\.turns\.0'"):
        load_traces({"result": {"turns": [[user("Go."), agent("Done.")]]}})


def test_a_programs_own_reader_keeps_a_name_that_has_become_built_in(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    register_format("mlflow", lambda row: record(row["run"]))
    assert [trace.id for trace in load_traces({"run": "mine"}, format="mlflow")] == ["mine"]

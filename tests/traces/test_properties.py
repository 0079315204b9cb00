"""What must hold for any run, however it was written down."""

import json

from hypothesis import given
from hypothesis import strategies as st

from kappaloop import load_traces
from kappaloop.traces.export import native_record
from tests.support.records import agent, result, user, write, write_records
from tests.support.spans import agent_span, as_otlp, calls_of, model_span, span, tool_span

TEXT = st.text(max_size=8) | st.sampled_from(["Plan:\n1. look\n2. act", "保险 страховка تأمين 🙂", '{"a": 1', "\u2028"])
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2), max_leaves=4
)
CALLS = st.fixed_dictionaries(
    {"id": st.sampled_from("ab"), "name": st.sampled_from(["get", "update_plan"])}, optional={"arguments": VALUES}
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(["system", "user", "assistant", "tool"]), "content": TEXT},
    optional={
        "tool_calls": st.lists(CALLS, max_size=2),
        "tool_call_id": st.sampled_from("ab"),
        "is_error": st.booleans(),
        "name": TEXT,
        "reasoning_content": TEXT,
        "usage": st.fixed_dictionaries({"prompt_tokens": st.integers(0, 9)}),
        "timestamp": st.integers(1, 2 * 10**9),
    },
)
RECORDS = st.fixed_dictionaries(
    {"messages": st.lists(MESSAGES, max_size=6)},
    optional={
        "id": TEXT,
        "plan": TEXT | st.lists(TEXT, max_size=2),
        "tools": st.lists(st.fixed_dictionaries({"name": st.just("get")}, optional={"parameters": VALUES}), max_size=2),
        "reference": st.lists(CALLS, max_size=2),
        "success": st.booleans(),
        "group": TEXT,
        "session_id": TEXT,
        "agent_version": TEXT,
        "model": TEXT,
        "started_at": st.datetimes().map(lambda time: time.isoformat()),
        "metadata": st.dictionaries(TEXT, VALUES, max_size=2),
    },
)


@st.composite
def traced_runs(draw, trace_id):
    """(spans, calls, input tokens) of a run whose calls repeat their ids and names, on a coarse clock."""
    history, calls, tokens, clock = [user(draw(TEXT) + "?")], [], 0, 0
    spans = [span("http", "lost", trace_id=trace_id)]
    for turn in range(draw(st.integers(1, 4))):
        asked = [
            (f"c{n}", draw(st.sampled_from(["get", "put"])), {"n": draw(st.integers(0, 1))})
            for n in range(draw(st.integers(0, 3)))
        ]
        reply, used = agent(f"Turn {turn}", *asked), draw(st.integers(1, 99))
        spans.append(
            model_span(f"m{turn}", "root", clock := clock + 1, list(history), reply, (used, 1), trace_id=trace_id)
        )
        if draw(st.booleans()):
            spans[-1]["parent_span_id"] = f"outer{turn}"
            spans.append(model_span(f"outer{turn}", "root", clock, tokens=(used, 1), trace_id=trace_id))
        history.append(reply)
        for call_id, name, arguments in asked:
            output, shown_id = f"{turn}{call_id}", draw(st.sampled_from([call_id, None]))
            spans.append(
                tool_span(
                    f"t{output}", "root", clock := clock + 1, name, arguments, output, shown_id, trace_id=trace_id
                )
            )
            history.append(result(call_id, output))
            calls.append((name, arguments, output))
        history += [] if asked else [user("Go on.")]
        tokens += used
    return [*spans, agent_span("root", gen_ai__usage__input_tokens=tokens, trace_id=trace_id)], calls, tokens


@given(st.tuples(traced_runs("t1"), traced_runs("t2")), st.data())
def test_spans_in_any_order_and_split_anyhow_give_each_call_and_token_once(runs, data):
    spans = [each for run in runs for each in run[0]]
    expected = load_traces(spans)
    assert [(calls_of(trace), trace.tokens.input) for trace in expected] == [run[1:] for run in runs]
    lines = [[], [], [], []]
    for each in data.draw(st.permutations(spans)):
        data.draw(st.sampled_from(lines)).append(each)
    files = write_records(map(as_otlp, lines[:3]), "a.jsonl"), write_records([as_otlp(lines[3])], "b.jsonl")
    assert load_traces(*files) == expected


@given(RECORDS | traced_runs("t").map(lambda run: run[0]))
def test_export_then_import_is_the_identity(log):
    traces = load_traces(log)
    assert load_traces(write_records(map(native_record, traces))) == traces


@given(
    RECORDS, st.sampled_from(["", "\ufeff"]), st.sampled_from(["\n", "\r\n", "\r\n \r\n"]), st.sampled_from([None, 2])
)
def test_a_bom_line_ends_blank_lines_and_any_script_change_nothing(log, bom, line_end, indent):
    logs = [log | {"id": "a"}, log | {"id": "b"}]
    text = (
        json.dumps(logs, ensure_ascii=False, indent=2)
        if indent
        else "\n".join(json.dumps(each, ensure_ascii=False) for each in logs)
    )
    assert load_traces(write("saved", bom + f"\n{text}\n".replace("\n", line_end))) == load_traces(write_records(logs))

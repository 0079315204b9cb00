"""A small agent, traced by the real OpenTelemetry SDK."""

import json

import pytest
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from kappaloop import load_traces
from kappaloop.core.span import Tokens
from tests.support.records import read_lines, write
from tests.support.spans import logged_run


def said(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def recording(**limits):
    provider = TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(**limits))
    exporter = InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider.get_tracer("test"), exporter


def run_agent(tracer):
    calls = [{"type": "tool_call", "id": f"c{b}", "name": "divide", "arguments": {"a": 6, "b": b}} for b in (3, 0)]
    history = [said("user", "Divide 6 by 3 and by 0. Ответь кратко.")]
    for reply in said("assistant", "Plan:\n1. divide twice\n2. report", *calls), said("assistant", "2, and undefined."):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "scripted",
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
            "gen_ai.input.messages": json.dumps(history),
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.cache_read.input_tokens": 40,
            "gen_ai.usage.output_tokens": 7,
        }
        with tracer.start_as_current_span("chat scripted", attributes=attributes), tracer.start_as_current_span("POST"):
            history.append(reply)
        for call in reply["parts"][1:]:
            named = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "divide",
                "gen_ai.tool.call.id": call["id"],
            }
            try:
                with tracer.start_as_current_span("execute_tool divide", attributes=named):
                    answer = call["arguments"]["a"] // call["arguments"]["b"]
            except ZeroDivisionError:
                answer = "cannot divide"
            history.append(said("tool", {"type": "tool_call_response", "id": call["id"], "response": answer}))


@pytest.mark.parametrize(
    "export",
    [
        lambda spans: write("spans.json", MessageToJson(encode_spans(spans))),
        lambda spans: write("spans.json", "\n".join(span.to_json() for span in spans)),
        tuple,
        list,
    ],
    ids=["otlp", "console", "tuple", "list"],
)
def test_the_export_reads_back(export):
    tracer, exporter = recording()
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "maths", "gen_ai.conversation.id": "s1"}
    with tracer.start_as_current_span(
        "invoke_agent", attributes=attributes | {"gen_ai.usage.input_tokens": 200}
    ) as root:
        run_agent(tracer)

    (trace,) = load_traces(export(exporter.get_finished_spans()))
    assert (trace.id, trace.session, trace.model) == (f"{root.context.trace_id:032x}", "s1", "scripted")
    assert (trace.instructions, trace.task) == ("Be brief.", "Divide 6 by 3 and by 0. Ответь кратко.")
    assert [(c.arguments["b"], c.result, c.failed) for c in trace.calls] == [
        (3, "2", False),
        (0, "cannot divide", True),
    ]
    assert ([step.agent for step in trace.steps], trace.plan.text) == (["maths"] * 2, "1. divide twice\n2. report")
    assert (trace.tokens, len(trace.spans)) == (Tokens(input=200, output=14, cached=80), 7)
    assert [span.error.partition(":")[0] for span in trace.spans if span.error] == ["ZeroDivisionError"]
    assert trace.started_at.timestamp() == pytest.approx(root.start_time / 1e9, abs=1e-3)


def test_one_span_in_memory_is_a_run():
    tracer, exporter = recording()
    tracer.start_span("divide", attributes={"gen_ai.tool.name": "divide"}).end()
    (trace,) = load_traces(exporter.get_finished_spans()[0])
    assert [call.name for call in trace.calls] == ["divide"]


def test_spans_past_the_limits_are_named_in_memory_and_in_the_export():
    tracer, exporter = recording(max_span_attributes=1, max_events=0)
    with tracer.start_as_current_span("whole"):
        tracer.start_span("wide", attributes={"a": 1, "b": 2}).end()
        with tracer.start_as_current_span("eventful") as eventful:
            eventful.add_event("gen_ai.choice")
    spans = exporter.get_finished_spans()
    exported = json.loads(MessageToJson(encode_spans(spans)))
    assert logged_run(*spans).cut_spans == logged_run(exported).cut_spans == ["wide", "eventful"]


def test_a_chat_of_three_turns_is_judged_once(sweep, server):
    tracer, exporter = recording()
    chat = [
        ("Is claim 7 open?", "It is open."),
        ("Who filed it?", "Its owner did."),
        ("Close it.", "It is closed now."),
    ]
    history = []
    for question, answer in chat:
        history.append(said("user", question))
        turn = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": "chat-1"}
        call = {
            "gen_ai.operation.name": "chat",
            "gen_ai.input.messages": json.dumps(history),
            "gen_ai.output.messages": json.dumps([said("assistant", answer)]),
            "gen_ai.usage.input_tokens": 100,
        }
        with tracer.start_as_current_span("invoke_agent", attributes=turn):
            tracer.start_span("chat", attributes=call).end()
        history.append(said("assistant", answer))
    write("runs.jsonl", MessageToJson(encode_spans(exporter.get_finished_spans()[::-1]), indent=None))
    assert len(load_traces("runs.jsonl")) == 3

    sweep("--join-sessions --judge safety --out verdicts.jsonl")

    (request,) = server.requests
    lines = [line for turn in chat for line in turn]
    assert [json.dumps(request.body).count(line) for line in lines] == [1] * 6
    assert sorted(lines, key=request.prompt.index) == lines
    assert [(each["trace_id"], each["status"]) for each in read_lines("verdicts.jsonl")] == [("chat-1", "scored")]
    assert load_traces("runs.jsonl", join_sessions=True)[0].tokens.input == 300

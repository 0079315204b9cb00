"""The trace export of the OpenAI Agents SDK."""

from kappaloop.core.span import SpanKind
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord, plain_metadata
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, as_text, first, mapping, name_in

_KINDS: dict[str, SpanKind] = {
    "agent": "agent",
    "function": "tool",
    "generation": "model",
    "response": "model",
    "handoff": "handoff",
    "guardrail": "guardrail",
}


def _read(record: Json) -> list[TraceFragment]:
    if record["object"] == "trace":
        return [TraceFragment(_join, str(record["id"]), record)]
    data = mapping(record.get("span_data"))
    error = mapping(record.get("error"))
    span = SpanRecord(
        id=str(record["id"]),
        kind=_KINDS.get(str(data.get("type")), "other"),
        name=as_text(first(data, "name", "type")),
        parent=name_in(record.get("parent_id")),
        start=nanoseconds(record.get("started_at")),
        end=nanoseconds(record.get("ended_at")),
        status="error" if error else None,
        error=as_text(mapping(error.get("data")).get("error") or error.get("message")) or None,
        agent=name_in(data.get("name" if data.get("type") == "agent" else "from_agent")),
        to_agent=name_in(data.get("to_agent")),
        model=name_in(data.get("model")),
        tokens=read_tokens(data.get("usage")),
        source=record,
    )
    if span.kind == "model":
        span.take_payloads(data.get("input"), first(data, "output", "response"))
    elif span.kind == "tool":
        span.call = executed_call(span.name, data.get("input"), data.get("output"))
    return [TraceFragment(_join, str(record["trace_id"]), span)]


def _join(trace_id: str, parts: list[TraceFragment]) -> list[LoggedRun]:
    header = next((part.value for part in parts if isinstance(part.value, dict)), {})
    facts = {"id": trace_id, "session": header.get("group_id"), "metadata": plain_metadata(header.get("metadata"))}
    run = assemble("agents_sdk", [part.value for part in parts if isinstance(part.value, SpanRecord)], facts)
    run.sources = [header, *run.sources]
    return [run]


AGENTS_SDK = Format(
    ("agents_sdk", "openai_responses"), lambda record: record.get("object") in ("trace", "trace.span"), _read
)

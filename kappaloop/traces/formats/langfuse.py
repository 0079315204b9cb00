"""Langfuse traces and observations, in camelCase or snake_case."""

from collections import defaultdict

from pydantic.alias_generators import to_snake

from kappaloop.core.errors import InputError
from kappaloop.core.span import SpanKind, Tokens
from kappaloop.traces.formats.base import Format, TraceFragment, merged
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord, plain_metadata
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import count, read_tokens
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in, under

_KINDS: dict[str, SpanKind] = {
    "GENERATION": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "evaluator",
    **dict.fromkeys(("SPAN", "EVENT", "CHAIN", "RETRIEVER", "EMBEDDING"), "other"),
}


def _recognises(record: Json) -> bool:
    if isinstance(record.get("observations"), list) and ("trace" in record or "id" in record):
        return True
    return str(record.get("type")) in _KINDS and "id" in record and first(record, "traceId", "trace_id") is not None


def _read(record: Json) -> list[TraceFragment]:
    if "observations" not in record:
        return [_observation(record, None)]
    trace = _snake_case(mapping(record.get("trace")) or record)
    if record["observations"] and not mappings(record["observations"]):
        raise InputError("this Langfuse trace lists only the ids of its observations. Fetch each trace by its id.")
    observations = [_observation(each, trace["id"]) for each in record["observations"]]
    return [TraceFragment(_join, str(trace["id"]), trace | {"observations": None}), *observations]


def _observation(given: Json, trace_id: str | None) -> TraceFragment:
    raw = _snake_case(given)
    times = {key: nanoseconds(raw.get(key)) for key in ("start_time", "end_time")}
    return TraceFragment(_join, str(trace_id or raw["trace_id"]), raw | times | {"id": str(raw["id"])})


def _span(raw: Json) -> SpanRecord:
    span = SpanRecord(
        id=raw["id"],
        kind=_KINDS.get(str(raw.get("type")).upper(), "other"),
        name=as_text(raw.get("name")),
        parent=name_in(raw.get("parent_observation_id")),
        start=raw.get("start_time"),
        end=raw.get("end_time"),
        source=raw,
        facts={"session": raw.get("session_id")},
    )
    _fill(raw, span)
    return span


def read_langfuse_attributes(attributes: Json, span: SpanRecord) -> None:
    """Fill `span` from the OpenTelemetry attributes in which Langfuse's SDK writes an observation's fields."""
    raw = under(attributes, "langfuse.observation.")
    span.kind = _KINDS.get(str(raw["type"]).upper(), "other")
    _fill(raw | {"model": raw.get("model.name")}, span)


def _fill(raw: Json, span: SpanRecord) -> None:
    if raw.get("level") == "ERROR":
        span.status = "error"
        span.error = as_text(raw.get("status_message")) or None
    if span.kind == "tool":
        span.call = executed_call(span.name, raw.get("input"), raw.get("output"))
    elif span.kind == "model":
        span.model = name_in(first(raw, "model", "provided_model_name"))
        if (mapping(raw.get("usage")).get("unit") or raw.get("unit")) in (None, "TOKENS"):
            span.tokens = _tokens(mapping(decoded(raw.get("usage_details")))) or read_tokens(raw.get("usage"))
        span.take_payloads(raw.get("input"), raw.get("output"))
    elif span.kind == "agent" or not span.parent:
        span.agent = span.name or None if span.kind == "agent" else None
        span.take_payloads(raw.get("input"), raw.get("output"))


def _tokens(details: Json) -> Tokens | None:
    """Read Langfuse's usage details as counts of tokens.

    Each kind of token has a key of its own and is added in, unless the total shows that the plain counts already
    include them.
    """

    def total(*words: str) -> int | None:
        found = [n for key in details if any(word in key for word in words) and (n := count(details, key)) is not None]
        return sum(found) if found else None

    given = count(details, "input")
    output = count(details, "output")
    if given is None and output is None:
        return read_tokens(details)
    if count(details, "total") != (given or 0) + (output or 0):
        given = total("input")
        output = total("output")
    cache = {"cached": total("cache_read", "cached"), "cache_written": total("cache_creation", "cache_write")}
    return Tokens(input=given, output=output, **cache) if given or output else None


def _join(trace_id: str, parts: list[TraceFragment]) -> list[LoggedRun]:
    trace = merged(part.value for part in parts if "observations" in part.value)
    versions = defaultdict(list)
    observations = [part.value for part in parts if "observations" not in part.value]
    for raw in sorted(observations, key=lambda raw: raw["end_time"] or 0):
        versions[raw["id"]].append(raw)
    spans = [_span(merged(own)) for own in versions.values()]
    model_calls = [span for span in spans if span.kind == "model"]
    is_complete = any(span.inputs for span in spans) and all(span.outputs for span in model_calls)
    if not is_complete and first(trace, "input", "output") is not None:
        spans.append(SpanRecord(id=f"trace-{trace_id}", kind="agent", start=nanoseconds(trace.get("timestamp"))))
        spans[-1].take_payloads(trace.get("input"), trace.get("output"))
    facts = {
        "id": trace_id,
        "session": trace.get("session_id"),
        "agent_version": name_in(first(trace, "version", "release")),
        "metadata": plain_metadata(trace.get("metadata")),
    }
    run = assemble("langfuse", spans, facts)
    run.sources = [trace, *run.sources]
    return [run]


def _snake_case(record: Json) -> Json:
    return record | {to_snake(key): value for key, value in record.items() if not key.islower()}


LANGFUSE = Format(("langfuse",), _recognises, _read)

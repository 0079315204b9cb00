"""Langfuse traces and observations, in camelCase or snake_case."""

from collections import defaultdict

from pydantic.alias_generators import to_snake

from kappaloop.core.errors import InputError
from kappaloop.traces.formats.base import Format, TraceFragment, merged
from kappaloop.traces.formats.conventions import read_attributes
from kappaloop.traces.formats.langfuse_fields import KINDS, read_fields
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord, plain_metadata
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.values import Json, as_text, decoded, dotted, first, mapping, mappings, name_in, under

# Unless asked otherwise, the API cuts each value of the metadata at this length.
_CUT_AT = 200
_TRACING_KEYS = ("attributes", "resourceAttributes", "scope")


def _recognises(record: Json) -> bool:
    if isinstance(record.get("observations"), list) and ("trace" in record or "id" in record):
        return True
    return str(record.get("type")) in KINDS and "id" in record and first(record, "traceId", "trace_id") is not None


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
        kind=KINDS.get(str(raw.get("type")).upper(), "other"),
        name=as_text(raw.get("name")),
        parent=name_in(raw.get("parent_observation_id")),
        start=raw.get("start_time"),
        end=raw.get("end_time"),
        source=raw,
        facts={"session": raw.get("session_id")},
    )
    metadata = mapping(decoded(raw.get("metadata")))
    described = _described(metadata, span)
    if described.kind in ("tool", "plan", "handoff"):
        span.kind = described.kind
        span.to_agent = described.to_agent
    read_fields(raw, span)
    if described.call:
        span.take_call(described.call, rename=True)
    elif span.kind == described.kind:
        span.inputs = span.inputs or described.inputs
        span.outputs = span.outputs or described.outputs
        span.tokens = span.tokens or described.tokens
    # Where observations come without their trace, the root stands for it.
    if not span.parent or raw.get("is_root_observation"):
        own = {key: value for key, value in metadata.items() if key.partition(".")[0] not in _TRACING_KEYS}
        span.facts |= {
            "agent_version": name_in(raw.get("version") or raw.get("release")),
            "metadata": plain_metadata(own),
        }
    return span


def _described(metadata: Json, span: SpanRecord) -> SpanRecord:
    """The span as its OpenTelemetry attributes describe it. Langfuse keeps those in the metadata."""
    given = dotted(mapping(decoded(metadata.get("attributes")))) | under(metadata, "attributes.")
    attributes = {key: value for key, value in given.items() if not (isinstance(value, str) and len(value) == _CUT_AT)}
    described = SpanRecord(id=span.id, name=span.name, parent=span.parent)
    if attributes:
        read_attributes(attributes, [], described)
    return described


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

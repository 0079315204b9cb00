"""OpenTelemetry spans and log records, out of OTLP JSON, Jaeger JSON and flat dumps."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.span import SpanStatus
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.tokens import count
from kappaloop.traces.values import Json, as_text, decoded, dotted, first, mapping, mappings, under

_RESOURCES = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs")
_SPAN_IDS = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_IDS = ("traceId", "trace_id", "traceID", "context.trace_id")
_PARENT_IDS = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanID", "parentSpanContext.spanId")
_DROPPED = ("droppedAttributesCount", "droppedEventsCount", "dropped_attributes_count", "dropped_events_count")
# Envelopes with no field for these counts hold them as attributes.
_DROPPED_TAGS = ("otel.dropped_attributes_count", "otel.dropped_events_count")
_STATUSES: dict[str, SpanStatus] = {"1": "ok", "OK": "ok", "2": "error", "ERROR": "error"}
_DURATION = TypeAdapter(timedelta)


@dataclass(slots=True)
class SpanEvent:
    name: str
    time: int | None
    body: Json


@dataclass(slots=True, kw_only=True)
class OtelSpan:
    """An OpenTelemetry span, whatever envelope it came in.

    A log record is held as a span with one event and nothing else, until it is merged into its real span.
    `is_cut` means that attributes or events were dropped before the export.
    """

    trace_id: str
    id: str
    is_log: bool = False
    is_cut: bool = False
    parent: str | None = None
    name: str = ""
    start: int | None = None
    end: int | None = None
    status: SpanStatus | None = None
    error: str | None = None
    attributes: Json = field(default_factory=dict)
    resource: Json = field(default_factory=dict)
    events: list[SpanEvent] = field(default_factory=list)


def is_otel(record: Json) -> bool:
    if first(record, *_RESOURCES, "resourceMetrics") is not None or ("traceID" in record and "spans" in record):
        return True
    if isinstance(record.get("context.trace_id"), dict):
        return True
    ids = dotted({key: record[key] for key in ("context", *_SPAN_IDS, *_TRACE_IDS) if key in record})
    return "role" not in record and not (ids.keys().isdisjoint(_SPAN_IDS) or ids.keys().isdisjoint(_TRACE_IDS))


def read_otel(record: Json) -> Iterator[OtelSpan]:
    if "traceID" in record and "spans" in record:
        yield from map(_from_jaeger, mappings(record["spans"]))
    elif isinstance(record.get("context.trace_id"), dict):  # DataFrame.to_json() writes column by column.
        for row in record["context.trace_id"]:
            yield from read_otel({"context.span_id": row} | {key: cells.get(row) for key, cells in record.items()})
    elif (resources := first(record, *_RESOURCES)) is not None:
        for group in resources:
            resource = _attributes(mapping(group.get("resource")).get("attributes"))
            for scope in first(group, *_SCOPES) or ():
                for raw in first(scope, "spans", "logRecords", "log_records") or ():
                    yield from _spans(raw, resource)
    elif "resourceMetrics" not in record:
        resource = mapping(record.get("resource"))
        yield from _spans(record, _attributes(first(resource, "attributes") or record.get("resource_attributes")))


def _spans(raw: Json, resource: Json) -> Iterator[OtelSpan]:
    keys = dotted({key: value for key, value in raw.items() if key != "attributes"}, 1)
    trace_id = _id(first(keys, *_TRACE_IDS), 32)
    span_id = _id(first(keys, *_SPAN_IDS), 16)
    attributes = _attributes(first(raw, "attributes", "span_attributes"))
    columns = {key: value for key, value in under(raw, "attributes.").items() if value is not None}
    attributes |= dotted(columns) | ({"span_kind": raw["span_kind"]} if "span_kind" in raw else {})
    if first(raw, "body", "severityNumber", "severity_number", "eventName", "event_name") is not None:
        if trace_id and span_id:
            event = _event(raw, attributes | mapping(decoded(_value(raw.get("body")))))
            is_cut = _has_dropped(raw, _DROPPED)
            yield OtelSpan(trace_id=trace_id, id=span_id, is_log=True, is_cut=is_cut, resource=resource, events=[event])
        return
    if not (trace_id and span_id):
        raise InputError(f"a span needs a trace id and a span id, found the keys {excerpt(list(raw), 200)}.")
    start = _time(raw, ("startTimeUnixNano", "start_time_unix_nano"), ("start_time", "startTime", "timestamp"))
    end = _time(raw, ("endTimeUnixNano", "end_time_unix_nano"), ("end_time", "endTime"))
    if start and not end and str(raw.get("duration")).startswith("P"):
        end = start + _DURATION.validate_python(raw["duration"]) // timedelta(microseconds=1) * 1000
    code = first(keys, "status.code", "status.status_code", "status_code", "status")
    events = mappings(first(raw, "events", "span_events"))
    yield OtelSpan(
        trace_id=trace_id,
        id=span_id,
        is_cut=any(_has_dropped(each, _DROPPED) for each in (raw, *events)) or _has_dropped(attributes, _DROPPED_TAGS),
        parent=_id(first(keys, *_PARENT_IDS), 16),
        name=as_text(first(raw, "name", "span_name")),
        start=start,
        end=end,
        status=_STATUSES.get(str(code).upper().rpartition("_")[2].rpartition(".")[2]),
        error=as_text(first(keys, "status.message", "status.description", "status_message")) or None,
        attributes=attributes,
        resource=resource,
        events=[_event(event, _attributes(event.get("attributes"))) for event in events],
    )
    for child in mappings(raw.get("child_spans")):
        yield from _spans({"trace_id": trace_id, "parent_span_id": span_id} | child, resource)


def _from_jaeger(raw: Json) -> OtelSpan:
    tags = _attributes(raw.get("tags"))
    start = int(raw["startTime"]) * 1000
    parent = next((each.get("spanID") for each in mappings(raw.get("references"))), raw.get("parentSpanID"))
    logs = [(log, _attributes(log.get("fields"))) for log in mappings(raw.get("logs"))]
    return OtelSpan(
        trace_id=_id(raw["traceID"], 32) or "",
        id=_id(raw["spanID"], 16) or "",
        is_cut=_has_dropped(tags, _DROPPED_TAGS),
        parent=_id(parent, 16),
        name=as_text(raw.get("operationName")),
        start=start,
        end=start + int(raw.get("duration") or 0) * 1000,
        status="error" if tags.get("error") is True else _STATUSES.get(str(tags.get("otel.status_code"))),
        error=as_text(tags.get("otel.status_description")) or None,
        attributes=tags,
        events=[_event({"name": fields.get("event")} | log, fields) for log, fields in logs],
    )


def _has_dropped(source: Json, keys: tuple[str, ...]) -> bool:
    return not source.keys().isdisjoint(keys) and any(count(source, key) for key in keys)


def _event(raw: Json, body: Json) -> SpanEvent:
    name = raw.get("eventName") or raw.get("event_name") or body.get("event.name") or raw.get("name")
    exact = ("timeUnixNano", "time_unix_nano", "observedTimeUnixNano")
    return SpanEvent(as_text(name), _time(raw, exact, ("timestamp", "time", "observed_timestamp")), body)


def _time(raw: Json, exact_keys: tuple[str, ...], other_keys: tuple[str, ...]) -> int | None:
    if exact := next(filter(None, (int(raw.get(key) or 0) for key in exact_keys)), None):
        return exact
    time = first(raw, *other_keys)
    # The JavaScript SDK writes [seconds, nanoseconds].
    return int(time[0]) * 10**9 + int(time[1]) if isinstance(time, list) else nanoseconds(time)


def _id(given: Any, digits: int) -> str | None:
    """A trace or span id as lower-case hex, so that spans and logs from different exporters match."""
    text = f"{given:0{digits}x}" if isinstance(given, int) else as_text(given)
    if text.endswith("=") and len(text) == digits * 3 // 4:
        text = base64.b64decode(text, altchars=b"-_").hex()
    text = text.removeprefix("0x")
    if len(text) in (16, 32) and text.isalnum():
        text = text.lower()
    return text if text.strip("0") or (text and digits == 32 and len(text) < 16) else None


def _attributes(given: Any) -> Json:
    given = decoded(given)
    if isinstance(given, list):
        given = {entry["key"]: _value(entry.get("value")) for entry in given}
    return dotted(mapping(given))


def _value(given: Any) -> Any:
    """Unwrap OTLP's AnyValue."""
    if not isinstance(given, dict) or len(given) != 1:
        return given if given != {} else None
    ((key, inner),) = given.items()
    kind = key.replace("_v", "V")
    if kind == "arrayValue":
        return [_value(item) for item in inner.get("values") or ()]
    if kind == "kvlistValue":
        return {entry["key"]: _value(entry.get("value")) for entry in inner.get("values") or ()}
    if kind == "intValue":
        return int(inner)
    return inner if kind in ("stringValue", "boolValue", "doubleValue", "bytesValue") else given

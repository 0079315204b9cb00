"""OpenTelemetry traces. Each span is read by its own convention, since one trace can mix several."""

from dataclasses import replace

from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.formats.conventions import read_attributes
from kappaloop.traces.formats.mlflow_attributes import is_mlflow, restore_spans
from kappaloop.traces.formats.openinference import openinference_kind
from kappaloop.traces.formats.otel_envelopes import OtelSpan, SpanEvent, is_otel, read_otel
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord, plain_metadata
from kappaloop.traces.values import Json, as_text, decoded, first, name_in

_LANGFUSE_ANSWER = "langfuse.experiment.item.expected_output"
_SESSION_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "langfuse.session.id",
    "ai.telemetry.metadata.sessionId",
    "gcp.vertex.agent.session_id",
    "traceloop.association.properties.session_id",
    "traceloop.association.properties.thread_id",
)


def _read(record: Json) -> list[TraceFragment]:
    return [TraceFragment(_join, span.trace_id, span) for span in read_otel(record)]


def _join(trace_id: str, parts: list[TraceFragment]) -> list[LoggedRun]:
    return [join_spans([part.value for part in parts], {})]


def join_spans(pieces: list[OtelSpan], facts: Json) -> LoggedRun:
    """Build a run from the spans and log records of one trace. `facts` win over what the spans say of it."""
    spans = list(_merged(pieces).values())
    format = "openinference" if any(openinference_kind(span.attributes) for span in spans) else "otel_genai"
    trace_id = pieces[0].trace_id
    if of_mlflow := [span for span in spans if is_mlflow(span.attributes)]:
        restore_spans(of_mlflow)
        format = "mlflow"
        trace_id = min(as_text(span.attributes.get("mlflow.traceRequestId")) for span in of_mlflow) or trace_id
    records = [_record(each) for span in spans for each in _one_for_each_call(span)]
    run = assemble(format, records, {"id": trace_id} | facts)
    spans.sort(key=lambda span: (span.start or 0, span.id))
    run.sources = [*run.sources, *(span.resource for span in spans if span.resource), *map(_envelope, spans)]
    run.cut_spans = [span.name or span.id for span in spans if span.is_cut]
    return run


def _envelope(span: OtelSpan) -> Json:
    """What was logged of a span, apart from its attributes."""
    events = [{"name": event.name, "time": event.time, "attributes": event.body} for event in span.events]
    place = (span.trace_id, span.id, span.parent, span.start, span.end)
    return {"span": [*place, span.name, span.status, span.error], "events": events}


def _merged(pieces: list[OtelSpan]) -> dict[str, OtelSpan]:
    """Join the pieces of each span, and return the spans by id.

    A span can be exported as it starts and again as it ends, and its log records come apart from it.
    """
    spans: dict[str, OtelSpan] = {}
    for span in sorted((each for each in pieces if not each.is_log), key=lambda span: span.end or 0):
        if earlier := spans.get(span.id):
            span.attributes = earlier.attributes | span.attributes
            span.events = span.events or earlier.events
            span.is_cut = span.is_cut or earlier.is_cut
        spans[span.id] = span
    distinct_logs = {(each.id, repr(each.events)): each for each in pieces if each.is_log}
    for log in sorted(distinct_logs.values(), key=lambda log: log.events[0].time or 0):
        if spans.setdefault(log.id, log) is not log:
            spans[log.id].events += log.events
            spans[log.id].is_cut |= log.is_cut
    return spans


def _one_for_each_call(span: OtelSpan) -> list[OtelSpan]:
    """The span, with a child span for each model call if its events are those of several.

    Some tracers put the events of several model calls on the span around them all.
    """
    calls: list[list[SpanEvent]] = [[]]
    for event in span.events:
        if event.name.startswith("gen_ai."):
            if calls[-1] and calls[-1][-1].name == "gen_ai.choice" and event.name != "gen_ai.choice":
                calls.append([])
            calls[-1].append(event)
    if len(calls) == 1 or "gen_ai.operation.name" in span.attributes:
        return [span]
    inner = (
        OtelSpan(trace_id=span.trace_id, id=f"{span.id}.{number}", parent=span.id, is_log=True, events=events)
        for number, events in enumerate(calls, start=1)
    )
    return [replace(span, events=[event for event in span.events if not event.name.startswith("gen_ai.")]), *inner]


def _record(raw: OtelSpan) -> SpanRecord:
    attributes = raw.attributes
    exception = next((event.body for event in raw.events if event.name == "exception"), {})
    status = raw.status or ("error" if attributes.get("error.type") else None)
    error = raw.error or as_text(exception.get("exception.message") or attributes.get("error.type"))
    logged = raw.events[0] if raw.is_log and raw.events else SpanEvent("", raw.start, {})
    metadata = plain_metadata(attributes.get("metadata"))
    span = SpanRecord(
        id=raw.id,
        name=raw.name,
        parent=raw.parent,
        start=logged.time,
        end=raw.end,
        status=status,
        error=error if error and status == "error" else None,
        source=attributes,
        facts={
            "session": first(attributes, *_SESSION_KEYS) or first(logged.body, *_SESSION_KEYS),
            "agent_version": attributes.get("gen_ai.agent.version") or raw.resource.get("service.version"),
            "expected": None if (answer := attributes.get(_LANGFUSE_ANSWER)) == "null" else decoded(answer),
            "metadata": metadata,
        },
    )
    read_attributes(attributes, raw.events, span)
    langchain_agent = metadata.get("lc_agent_name") or attributes.get("traceloop.association.properties.lc_agent_name")
    span.agent = name_in(langchain_agent) or span.agent
    return span


OTEL = Format(("otlp", "otel_genai", "openinference", "mlflow"), is_otel, _read)

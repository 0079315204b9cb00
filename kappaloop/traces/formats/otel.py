"""OpenTelemetry traces. Each span is read by its own convention, since one trace can mix several."""

from kappaloop.core.digest import digest
from kappaloop.traces.formats.base import Format, Part
from kappaloop.traces.formats.gen_ai import read_gen_ai
from kappaloop.traces.formats.openinference import openinference_kind, read_openinference
from kappaloop.traces.formats.otel_envelopes import OtelSpan, is_otel, read_otel
from kappaloop.traces.formats.vercel import is_vercel, read_vercel
from kappaloop.traces.run import Run
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord, plain_metadata
from kappaloop.traces.values import Json, as_text, first

_SESSION_KEYS = ("gen_ai.conversation.id", "session.id", "langfuse.session.id", "ai.telemetry.metadata.sessionId")


def _read(record: Json) -> list[Part]:
    return [Part(_join, span.trace_id, span) for span in read_otel(record)]


def _join(trace_id: str, parts: list[Part]) -> list[Run]:
    spans: dict[str, OtelSpan] = {part.value.id: part.value for part in parts if not part.value.is_log}
    logs = {
        (log.id, digest([e.name, e.time, e.body])): log for p in parts if (log := p.value).is_log for e in log.events
    }
    for log in sorted(logs.values(), key=lambda log: log.events[0].time or 0):
        if spans.setdefault(log.id, log) is not log:
            spans[log.id].events += log.events
    is_openinference = any(openinference_kind(span.attributes) for span in spans.values())
    return [
        assemble("openinference" if is_openinference else "otel_genai", map(_record, spans.values()), {"id": trace_id})
    ]


def _record(raw: OtelSpan) -> SpanRecord:
    attributes = raw.attributes
    exception = next((event.body for event in raw.events if event.name == "exception"), {})
    status = raw.status or ("error" if attributes.get("error.type") else None)
    error = raw.error or as_text(exception.get("exception.message") or attributes.get("error.type"))
    span = SpanRecord(
        id=raw.id,
        name=raw.name,
        parent=raw.parent,
        start=raw.events[0].time if raw.is_log else raw.start,
        end=raw.end,
        status=status,
        error=error if error and status == "error" else None,
        source=raw.resource | {"name": raw.name, "attributes": attributes, "resource": raw.resource} | attributes,
        facts={
            "session": first(attributes, *_SESSION_KEYS)
            or first(raw.events[0].body if raw.is_log else {}, *_SESSION_KEYS),
            "agent_version": attributes.get("gen_ai.agent.version") or raw.resource.get("service.version"),
            "metadata": plain_metadata(attributes.get("metadata")),
        },
    )
    if openinference_kind(attributes):
        read_openinference(attributes, span)
    elif is_vercel(attributes):
        read_vercel(attributes, span)
    # The other conventions often come with these attributes too, which fill what is still empty.
    read_gen_ai(attributes, raw.events, span)
    return span


OTEL = Format(("otlp", "otel_genai", "openinference"), is_otel, _read)

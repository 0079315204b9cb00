"""MLflow's traces: OpenTelemetry spans under a header, as a trace's JSON or as a row of `search_traces`."""

from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.traces.formats.base import Format, TraceFragment, merged
from kappaloop.traces.formats.otel import join_spans
from kappaloop.traces.formats.otel_envelopes import OtelSpan, read_otel
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.record import plain_metadata
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, decoded, first, mapping, mappings, name_in

# MLflow 3's name comes first, and then MLflow 2's.
_IDS = ("trace_id", "request_id")
_METADATA = ("trace_metadata", "request_metadata")


def _recognises(record: Json) -> bool:
    is_row = first(record, *_METADATA) is not None and first(record, *_IDS) is not None
    return is_row or _is_trace(record) or _is_trace(mapping(decoded(record.get("trace"))))


def _is_trace(record: Json) -> bool:
    return "data" in record and first(mapping(record.get("info")), *_IDS) is not None


def _read(record: Json) -> list[TraceFragment]:
    trace = record if _is_trace(record) else mapping(decoded(record.get("trace")))
    columns = {key: value for key, value in record.items() if key not in ("info", "data", "trace", "spans")}
    header = columns | mapping(trace.get("info"))
    listed = mappings(mapping(trace.get("data")).get("spans") or decoded(record.get("spans")))
    if not listed:
        raise InputError("this MLflow trace has no spans. Fetch it with search_traces(include_spans=True).")
    spans = [span for raw in listed for span in read_otel(raw)]
    return [TraceFragment(_join, str(first(header, *_IDS)), value) for value in (header, *spans)]


def _join(trace_id: str, parts: list[TraceFragment]) -> list[LoggedRun]:
    header = merged(part.value for part in parts if isinstance(part.value, dict))
    noted = mapping(decoded(header.get("tags"))) | mapping(decoded(first(header, *_METADATA)))
    facts = {
        "id": trace_id,
        "session": noted.get("mlflow.trace.session"),
        "agent_version": name_in(noted.get("mlflow.modelId")) or name_in(noted.get("mlflow.source.git.commit")),
        "expected": _expected_response(header),
        "metadata": plain_metadata({key: value for key, value in noted.items() if not key.startswith("mlflow.")}),
    }
    run = join_spans([part.value for part in parts if isinstance(part.value, OtelSpan)], facts)
    run.format = "mlflow"
    run.sources = [header, *run.sources]
    run.stated_tokens = read_tokens(decoded(noted.get("mlflow.trace.tokenUsage")))
    return [run]


def _expected_response(header: Json) -> Any:
    """The latest expectation of that name that has not been overridden."""
    for assessment in reversed(mappings(decoded(header.get("assessments")))):
        if first(assessment, "assessment_name", "name") == "expected_response" and assessment.get("valid") is not False:
            expectation = mapping(assessment.get("expectation"))
            return expectation.get("value", mapping(expectation.get("serialized_value")).get("value"))
    return None


MLFLOW = Format(("mlflow",), _recognises, _read)

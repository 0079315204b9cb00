"""A span's attributes, read by the conventions that they follow."""

from kappaloop.traces.formats.gen_ai import read_gen_ai
from kappaloop.traces.formats.langfuse_fields import read_langfuse_attributes
from kappaloop.traces.formats.mlflow_attributes import is_mlflow, read_mlflow
from kappaloop.traces.formats.openinference import openinference_kind, read_openinference
from kappaloop.traces.formats.otel_envelopes import SpanEvent
from kappaloop.traces.formats.vercel import is_vercel, read_vercel
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.values import Json


def read_attributes(attributes: Json, events: list[SpanEvent], span: SpanRecord) -> None:
    """Fill `span` with its kind and its content."""
    if openinference_kind(attributes) and attributes.get("gen_ai.operation.name") != "create_agent":
        read_openinference(attributes, span)
    elif "langfuse.observation.type" in attributes:
        read_langfuse_attributes(attributes, span)
    elif is_vercel(attributes):
        read_vercel(attributes, span)
    # The other conventions often come with these attributes too, which fill what is still empty.
    read_gen_ai(attributes, events, span)
    if is_mlflow(attributes):
        read_mlflow(attributes, events, span)

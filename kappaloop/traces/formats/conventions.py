"""A span's attributes, read by the conventions that they follow."""

from kappaloop.traces.formats.gen_ai import read_gen_ai
from kappaloop.traces.formats.langfuse_fields import read_langfuse_attributes
from kappaloop.traces.formats.mlflow_attributes import is_mlflow, read_mlflow
from kappaloop.traces.formats.openinference import openinference_kind, read_openinference
from kappaloop.traces.formats.otel_envelopes import SpanEvent
from kappaloop.traces.formats.vercel import is_vercel, read_vercel
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.values import Json

_LANGFUSE_TYPE = "langfuse.observation.type"


def read_attributes(attributes: Json, events: list[SpanEvent], span: SpanRecord) -> None:
    """Fill `span` with its kind and its content."""
    if _follows_openinference(attributes):
        read_openinference(attributes, span)
    elif _LANGFUSE_TYPE in attributes:
        read_langfuse_attributes(attributes, span)
    elif is_vercel(attributes):
        read_vercel(attributes, span)
    # The other conventions often come with these attributes too, which fill what is still empty.
    read_gen_ai(attributes, events, span)
    if is_mlflow(attributes):
        read_mlflow(attributes, events, span)


def _follows_openinference(attributes: Json) -> bool:
    """Phoenix gives a kind to a span of another convention too, and leaves its messages where they were."""
    if not openinference_kind(attributes) or attributes.get("gen_ai.operation.name") == "create_agent":
        return False
    has_another = _LANGFUSE_TYPE in attributes or is_vercel(attributes)
    return not has_another or any(key.startswith(("input.value", "llm.input_messages")) for key in attributes)

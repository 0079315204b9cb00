"""The mlflow.* attributes of a span."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.span import SpanKind
from kappaloop.traces.formats.otel_envelopes import OtelSpan, SpanEvent
from kappaloop.traces.messages.payloads import read_payload
from kappaloop.traces.messages.streams import joined_stream
from kappaloop.traces.messages.tools import tools_in
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.tool_calls import executed_call
from kappaloop.traces.tokens import read_tokens
from kappaloop.traces.values import Json, decoded, first, mapping, name_in, parse_json, under

_TYPE = "mlflow.spanType"
_KINDS: dict[str, SpanKind] = {
    "LLM": "model",
    "CHAT_MODEL": "model",
    "TOOL": "tool",
    "AGENT": "agent",
    "GUARDRAIL": "guardrail",
    "EVALUATOR": "evaluator",
}
_NO_TOKENS = ("EMBEDDING", "RERANKER", "RETRIEVER")


def is_mlflow(attributes: Json) -> bool:
    return _TYPE in attributes


def restore_spans(spans: Collection[OtelSpan]) -> None:
    """Undo what MLflow does to the spans of a trace: it writes each value as JSON, and may number repeated names."""
    for span in spans:
        if str(span.attributes.get(_TYPE)).startswith('"') or span.attributes.get(_TYPE) == "null":
            span.attributes = {key: _value(value) for key, value in span.attributes.items()}
    true_names = {name_in(span.attributes.get("mlflow.spanFunctionName")) for span in spans}
    true_names.update(tool.name for span in spans for tool in tools_in(span.attributes.get("mlflow.chat.tools")))
    numbered = defaultdict(list)
    for span in spans:
        name, _, number = span.name.rpartition("_")
        if name and number.isdecimal() and span.name not in true_names:
            numbered[name].append(span)
    for name, same in numbered.items():
        if len(same) > 1 and {span.name for span in same} == {f"{name}_{n + 1}" for n in range(len(same))}:
            for span in same:
                span.name = name


def read_mlflow(attributes: Json, events: list[SpanEvent], span: SpanRecord) -> None:
    """Fill what is still empty in `span`. MLflow also adds its attributes to spans of the other conventions."""
    given = under(attributes, "mlflow.")
    span_type = str(given["spanType"]).upper()
    inputs = given.get("spanInputs")
    outputs = given.get("spanOutputs")
    if span.kind == "other":
        span.kind = _KINDS.get(span_type, "other")
        span.agent = span.agent or (span.name or None if span.kind == "agent" else None)
    if span.kind == "tool":
        span.take_call(executed_call(span.name, inputs, outputs, attributes.get("tool_call_id")))
        return
    if span_type in _NO_TOKENS:
        return
    if span.kind == "model":
        span.model = span.model or name_in(given.get("llm.model"))
        span.response_id = span.response_id or name_in(mapping(outputs).get("id"))
        span.tools = span.tools or tools_in(given.get("chat.tools"))
        # The provider's own request says more than MLflow's copy in OpenAI's form, but a function's arguments less.
        if not isinstance(inputs, list) and first(mapping(inputs), "messages", "contents", "input") is None:
            _take_chat(given.get("chat.messages"), span)
        span.take_payloads(inputs, mapping(outputs) or _streamed(events) or outputs)
        span.model = span.model or name_in(mapping(inputs).get("model"))
    elif span.kind != "other" or not span.parent:
        span.take_payloads(inputs, outputs)
    span.tokens = span.tokens or read_tokens(decoded(given.get("chat.tokenUsage")))


def _value(given: Any) -> Any:
    try:
        return parse_json(given) if isinstance(given, str) else given
    except (ValueError, InputError):
        return given


def _take_chat(chat: Any, span: SpanRecord) -> None:
    """Take the request and the reply from the one list in which MLflow 2 keeps both."""
    messages = read_payload(chat, "user").messages
    reply = [messages.pop()] if messages and messages[-1].role == "assistant" else []
    span.inputs = span.inputs or messages
    span.outputs = span.outputs or reply


def _streamed(events: list[SpanEvent]) -> Any:
    """The reply that a stream's chunks add up to. MLflow 2 keeps only its text as the output, without the calls."""
    chunks = [mapping(decoded(event.body.get("mlflow.chunk.value"))) for event in events]
    deltas = [chunk for chunk in chunks if chunk.get("object") == "chat.completion.chunk"]
    return joined_stream(deltas) if deltas else None
